//! Inputs and checksums that the Python peers compute in the same way; see `common.py`.

use ndfuse::{Float, NdArray, Result};

/// Numbers in [0, 1).
pub fn noise(shape: &[usize], seed: u64) -> NdArray<f64> {
    let values = (0..shape.iter().product::<usize>() as u64).map(|i| {
        let z = (i + (seed << 40)).wrapping_mul(0x9E3779B97F4A7C15);
        let z = (z ^ (z >> 31)).wrapping_mul(0xBF58476D1CE4E5B9);
        (z >> 11) as f64 / (1u64 << 53) as f64
    });
    NdArray::from_shape_vec(shape, values.collect()).unwrap()
}

/// A sum that depends on where each element is.
pub fn checksum<T: Float>(array: &NdArray<T>) -> Result<f64> {
    let sizes = array.iter()?.map(|v| v.to_f64().unwrap().abs());
    Ok(sizes.enumerate().map(|(i, v)| v * (1 + i % 7) as f64).sum())
}

/// The command line, without the flag that `cargo bench` adds.
pub fn arguments() -> Vec<String> {
    std::env::args().skip(1).filter(|arg| arg != "--bench").collect()
}
