//! Mirrors an image, shades it by its first row, and saves the result, all in one kernel.
//!
//!     cargo run --release --example quickstart [input.npy [output.npy]]
//!
//! The input is any two-dimensional array with values from 0 to 255. Without one, a built-in pattern
//! is used. With `--features image` the input may be a picture, and the result is also saved as one.

mod common;

use std::process::ExitCode;

use ndfuse::prelude::*;

fn run(input: Option<String>, output: &str) -> ndfuse::Result<()> {
    let device = Device::try_best()?;
    println!("device: {device}");

    let image = match input {
        Some(path) => common::load_matrix(&path)?,
        None => NdArray::from_shape_fn((512, 512), |(i, j)| ((i ^ j) % 256) as f32),
    };
    let x = image.to_device(&device)? / 255.0;
    let y = (1.0 - (x.flip(1) * x.row(0)).powi(2)).sqrt();

    let before = device.stats().launches;
    y.save_npy(output)?;
    let kernels = device.stats().launches - before;
    println!("{y:.4}");
    println!("saved {:?} to {output}; kernels run: {kernels}", y.shape());
    #[cfg(feature = "image")]
    {
        let picture = std::path::Path::new(output).with_extension("png");
        y.save_image(&picture)?;
        println!("saved {}", picture.display());
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let (input, output) = (args.next(), args.next().unwrap_or("quickstart.npy".into()));
    // `checked` turns a file of the wrong shape into an error instead of a panic.
    match ndfuse::checked(|| run(input, &output)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
