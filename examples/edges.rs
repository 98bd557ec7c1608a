//! Finds the edges in a picture with the Sobel masks, and saves a picture of them.
//!
//!     cargo run --release --features image --example edges [picture.jpg or picture.npy]

mod common;

use ndfuse::Mode;
use ndfuse::prelude::*;

fn rings() -> NdArray<f32> {
    let axis = NdArray::<f32>::linspace(-1.0, 1.0, 768);
    ((axis.insert_axis(1).hypot(&axis) * 20.0).sin() + (&axis * 9.0).cos()).greater(0.3).cast()
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let picture = std::env::args().nth(1).map_or_else(|| Ok(rings()), |path| common::load_matrix(&path))?;
    let picture = picture.to_device(&Device::try_best()?)?;
    let sobel = array![[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]];
    let [across, down] = ndfuse::checked(|| {
        Ok::<_, ndfuse::Error>([&sobel, &sobel.t()].map(|mask| picture.correlate(mask, Mode::Same)))
    })?;
    common::show(&across.hypot(down), "edges")?;
    let total = across.abs().cast::<f64>().sum().item()?;
    println!("computed on {}; the horizontal gradient totals {total}", picture.device());
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::report(run())
}
