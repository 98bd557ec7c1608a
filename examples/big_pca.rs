//! Principal components of a table that need not fit in memory, whose rows are samples.
//!
//!     cargo run --release --features linalg,zarr --example big_pca -- [table.npy or table.zarr [components]]
//!
//! Built with the feature `mpi` as well, it also runs under `mpirun`, where each rank reads its own part of the table.
//! It saves each sample's scores in `big_pca.npy`. Without a file, it makes up a table with three hidden factors.

mod common;

use std::error::Error;

use indicatif::ProgressBar;
use ndfuse::Rng;
use ndfuse::chunked::{Chunked, Cluster};
use ndfuse::linalg::{Eigh, eigh};
use ndfuse::prelude::*;

fn made_up(cluster: &Cluster) -> ndfuse::Result<Chunked<f32>> {
    let mixing = Rng::seed(0).normal((3, 64), 0.0, 1.0) * array![[5.0], [3.0], [2.0]];
    Chunked::from_fn(cluster, (2_000_000, 64), move |rows| {
        let mut rng = Rng::seed(1 + rows.start as u64);
        Ok(rng.normal((rows.len(), 3), 0.0, 1.0).dot(&mixing) + rng.normal((rows.len(), 64), 10.0, 1.0))
    })
}

/// The table as `f32`, from a file of any of the usual types.
fn open(cluster: &Cluster, path: &str) -> ndfuse::Result<Chunked<f32>> {
    fn open_as<T: ndfuse::Element>(cluster: &Cluster, path: &str) -> ndfuse::Result<Chunked<f32>> {
        #[cfg(feature = "zarr")]
        if std::path::Path::new(path).is_dir() {
            return Ok(Chunked::<T>::open_zarr(cluster, path)?.cast());
        }
        Ok(Chunked::<T>::open_npy(cluster, path)?.cast())
    }
    match open_as::<f32>(cluster, path) {
        Err(ndfuse::Error::DTypeMismatch { found: ndfuse::DType::F64, .. }) => open_as::<f64>(cluster, path),
        Err(ndfuse::Error::DTypeMismatch { found: ndfuse::DType::U8, .. }) => open_as::<u8>(cluster, path),
        other => other,
    }
}

fn run(cluster: Cluster) -> Result<(), Box<dyn Error>> {
    let is_first = cluster.rank() == 0;
    let bar = if is_first { ProgressBar::no_length() } else { ProgressBar::hidden() };
    let shown = bar.clone();
    let cluster = cluster.memory_limit(256 << 20).progress(move |done, total| {
        shown.set_length(total as u64);
        shown.set_position(done as u64);
    });
    let mut arguments = std::env::args().skip(1);
    let table = arguments.next().map_or_else(|| made_up(&cluster), |path| open(&cluster, &path))?;
    let wanted = arguments
        .next()
        .map_or(Ok(5), |text| text.parse())
        .map_err(|_| "the components must be a whole number")?;
    let &[samples @ (2..), features @ (1..)] = table.shape() else {
        return Err(format!(
            "the table has shape {:?}, but needs two axes and at least two rows",
            table.shape()
        )
        .into());
    };

    // Each of the mean, the covariance and the scores is one pass over the file.
    let centred = &table - table.mean_axis(0)?;
    let Eigh { values, vectors, .. } = eigh(&(centred.t_dot(&centred)? / (samples - 1) as f32))?;
    let count = features.min(wanted);
    centred.dot(&vectors.flip(1).slice(s![.., ..count])).save_npy("big_pca.npy")?;
    bar.finish_and_clear();

    if is_first {
        println!(
            "{samples} samples of {features} features; ranks: {}\ncomponent  deviation  share",
            cluster.size()
        );
        let total = values.sum().item()?;
        for (k, variance) in values.iter()?.rev().take(count).enumerate() {
            println!("{:>9}  {:>9.3}  {:>4.1}%", k + 1, variance.max(0.0).sqrt(), 100.0 * variance / total);
        }
        println!("saved the scores in big_pca.npy");
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    #[cfg(feature = "mpi")]
    let (universe, _) =
        ndfuse::mpi::initialize_with_threading(ndfuse::mpi::Threading::Funneled).expect("MPI starts once");
    #[cfg(feature = "mpi")]
    let cluster = Cluster::mpi(&universe.world(), &Device::best());
    #[cfg(not(feature = "mpi"))]
    let cluster = Cluster::local(&[Device::best()]);
    common::report(cluster.map_err(Box::from).and_then(run))
}
