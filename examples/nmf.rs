//! Factorises a matrix of square pictures, one per row, and saves a picture of the parts that it finds.
//!
//!     cargo run --release --features image --example nmf [pictures.npy [rank]]

mod common;

use indicatif::ProgressBar;
use ndfuse::Rng;
use ndfuse::prelude::*;
use ndfuse::solvers::{NmfOptions, nmf};

const UPDATES: usize = 500;

/// Pictures of 8 x 8, each a few horizontal and vertical bars.
fn bars() -> NdArray<f32> {
    let parts =
        NdArray::from_shape_fn((16, 64), |(bar, pixel)| f32::from(bar == pixel / 8 || bar == 8 + pixel % 8));
    Rng::seed(1).uniform((2000, 16), 0.0, 1.0).less(0.2).cast().dot(&parts)
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let pictures =
        args.next().map_or_else(|| Ok(bars()), NdArray::load_npy_as)?.to_device(&Device::try_best()?)?;
    let rank = args.next().map_or(Ok(16), |arg| arg.parse())?;

    let bar = ProgressBar::new(UPDATES as u64);
    let options =
        NmfOptions::default().max_iterations(UPDATES).progress(move |done, _| bar.set_position(done as u64));
    let found = nmf(&pictures, rank, &options)?;
    drop(options);
    println!(
        "relative error {:.4} after {} updates on {}",
        found.relative_error,
        found.iterations,
        pictures.device()
    );

    // The parts are drawn side by side if they are square pictures, and otherwise as rows. Each pixel becomes 8 x 8.
    let side = found.h.ncols().isqrt();
    let levels = &found.h / found.h.max_axis(1).insert_axis(1);
    let sheet = match levels.reshape((rank, side, side)) {
        Ok(parts) => parts.swapped_axes(0, 1).reshape((side, rank * side))?,
        Err(_) => levels,
    };
    let (rows, cols) = (sheet.nrows(), sheet.ncols());
    let enlarged =
        sheet.reshape((rows, 1, cols, 1))?.broadcast((rows, 8, cols, 8))?.reshape((8 * rows, 8 * cols))?;
    common::show(&enlarged, "nmf")?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::report(run())
}
