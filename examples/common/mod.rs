//! What several examples share.
#![allow(dead_code)]

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::process::ExitCode;

use ndfuse::prelude::*;

/// Saves a matrix of numbers from 0 to 1 as a PNG, shaded from black through red and yellow to white.
pub fn save_png(levels: &NdArray<f32>, path: &str) -> Result<(), Box<dyn Error>> {
    let channels = (levels.insert_axis(2) * 3.0 - array![0.0, 1.0, 2.0]) * 255.0;
    let pixels = channels.round().cast::<u8>().to_vec()?;
    let mut encoder =
        png::Encoder::new(BufWriter::new(File::create(path)?), levels.ncols() as u32, levels.nrows() as u32);
    encoder.set_color(png::ColorType::Rgb);
    Ok(encoder.write_header()?.write_image_data(&pixels)?)
}

/// Ends a program, printing its error in words.
pub fn report(result: Result<(), impl std::fmt::Display>) -> ExitCode {
    result.map_or_else(|error| (eprintln!("{error}"), ExitCode::FAILURE).1, |()| ExitCode::SUCCESS)
}
