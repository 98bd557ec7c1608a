//! Heat spreading through a plate, written the obvious way: no `eval` in the loop.
//!
//!     cargo run --release --features image --example heat [side [steps]]

mod common;

use std::time::Instant;

use ndfuse::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1).map(|arg| arg.parse::<usize>());
    let (n, steps) = (args.next().unwrap_or(Ok(256))?.max(8), args.next().unwrap_or(Ok(10_000))?);
    let device = Device::try_best()?;
    let started = Instant::now();

    // The top and bottom edges stay cold, and a heater keeps part of the left edge hot.
    let mut u = NdArray::<f32>::zeros((n, n)).to_device(&device)?;
    u.slice_mut(s![n / 4..3 * n / 4, 0]).fill(1.0);
    for _ in 0..steps {
        let around = u.slice(s![..-2, 1..-1])
            + u.slice(s![2.., 1..-1])
            + u.slice(s![1..-1, ..-2])
            + u.slice(s![1..-1, 2..]);
        let next = 0.2 * (around + u.slice(s![1..-1, 1..-1]));
        u.slice_mut(s![1..-1, 1..-1]).assign(next);

        // The right edge is insulated: no heat crosses it.
        let inner = u.column(-2);
        u.slice_mut(s![.., -1]).assign(inner);
    }

    common::show(&u, "heat")?;
    let stats = device.stats();
    println!("{steps} steps of {n} x {n} on {device} in {:.2?}", started.elapsed());
    println!("temperature at the centre: {:.4}", u.get([n / 2, n / 2])?);
    println!(
        "{} programs, {} KiB at the peak",
        stats.programs_built + stats.programs_loaded,
        stats.bytes_peak / 1024
    );
    Ok(())
}
