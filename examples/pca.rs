//! Principal components of a table whose rows are samples.
//!
//!     cargo run --release --features linalg --example pca -- [table.npy [components]]
//!
//! It says how much of the variance each component explains, and saves each sample's scores in `pca.npy`. Without a
//! file, it makes a table with three hidden factors.

mod common;

use std::error::Error;

use ndfuse::Rng;
use ndfuse::linalg::{Svd, svd};
use ndfuse::prelude::*;

fn made_up() -> NdArray<f64> {
    let mut rng = Rng::seed(1);
    let factors = rng.normal((2000, 3), 0.0, 1.0) * array![5.0, 3.0, 2.0];
    factors.dot(&rng.normal((3, 40), 0.0, 1.0)) + rng.normal((2000, 40), 10.0, 1.0)
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let table = arguments.next().map_or_else(|| Ok(made_up()), NdArray::load_npy_as)?;
    let wanted = arguments
        .next()
        .map_or(Ok(10), |text| text.parse())
        .map_err(|_| "the components must be a whole number")?;
    let &[samples @ (2..), features @ (1..)] = table.shape() else {
        return Err(format!(
            "the table has shape {:?}, but needs two axes and at least two rows",
            table.shape()
        )
        .into());
    };

    let device = Device::best();
    let table = table.to_device(&device)?;
    let Svd { u, s, .. } = svd(&(&table - table.mean_axis(0)))?;
    let count = s.len().min(wanted);
    let shares = s.powi(2) / s.powi(2).sum();

    println!("{samples} samples of {features} features, on {device}\ncomponent  deviation  share  so far");
    let deviations = &s / (samples as f64 - 1.0).sqrt();
    for (k, ((deviation, share), so_far)) in
        deviations.iter()?.zip(shares.iter()?).zip(shares.cumsum(0).iter()?).take(count).enumerate()
    {
        println!("{:>9}  {deviation:>9.3}  {:>4.1}%  {:>5.1}%", k + 1, 100.0 * share, 100.0 * so_far);
    }
    (u * s).slice(s![.., ..count]).save_npy("pca.npy")?;
    println!("saved the scores in pca.npy");
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::report(run())
}
