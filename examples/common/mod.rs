//! What several examples share.
#![allow(dead_code)]

use std::process::ExitCode;

use ndfuse::prelude::*;

/// Loads a matrix from a .npy file or, with the feature `image`, a picture as grey levels from 0 to 255.
pub fn load_matrix(path: &str) -> ndfuse::Result<NdArray<f32>> {
    #[cfg(feature = "image")]
    if !path.to_lowercase().ends_with(".npy") {
        let picture = NdArray::<f32>::load_image(path)?;
        let colours = if picture.shape()[2] < 3 { 1 } else { 3 };
        return Ok(picture.slice(s![.., .., ..colours]).mean_axis(2) * 255.0);
    }
    NdArray::load_npy_as(path)
}

/// Saves a matrix as a picture if the feature `image` is on, and otherwise as a .npy file.
pub fn show(matrix: &NdArray<f32>, name: &str) -> ndfuse::Result<()> {
    #[cfg(feature = "image")]
    return matrix.save_heatmap(format!("{name}.png")).map(|()| println!("saved {name}.png"));
    #[cfg(not(feature = "image"))]
    matrix
        .save_npy(format!("{name}.npy"))
        .map(|()| println!("saved {name}.npy; --features image gives a picture"))
}

/// Turns a result into an exit code, and prints any error's message.
pub fn report(result: Result<(), impl std::fmt::Display>) -> ExitCode {
    result.map_or_else(|error| (eprintln!("{error}"), ExitCode::FAILURE).1, |()| ExitCode::SUCCESS)
}
