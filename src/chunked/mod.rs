//! Arrays beyond one device: streamed from files, spread over several devices, or over the ranks of an MPI job.
//!
//! A [`Chunked`] array is cut along its first axis into chunks that are ordinary arrays. A [`Cluster`] says where they
//! run.
//!
//! ```
//! use ndfuse::chunked::{Chunked, Cluster};
//! use ndfuse::prelude::*;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("huge.npy");
//! # array![[1.0f32, 0.0], [3.0, 4.0]].save_npy(&path)?;
//! let cluster = Cluster::local(&[Device::best()])?.memory_limit(256 << 20);
//! let x = Chunked::<f32>::open_npy(&cluster, &path)?; // reads the header only
//! let centred = &x - &x.mean_axis(0)?; // lazy, and fused within each chunk
//! let covariance = centred.t_dot(&centred)? / x.shape()[0] as f32;
//! assert_eq!(covariance, array![[1.0, 2.0], [2.0, 4.0]]);
//! # Ok::<(), ndfuse::Error>(())
//! ```

mod array;
mod cluster;
mod halos;
mod keep;
mod lazy;
#[cfg(feature = "mpi")]
mod mpi;
mod npy;
mod operators;
mod pass;
mod pipeline;
mod ranks;
mod reduce;
mod stage;
mod tree;
#[cfg(feature = "zarr")]
mod zarr;

pub use array::Chunked;
pub use cluster::Cluster;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result, checked};
use crate::graph::View;

/// Positions along the first axis.
type RowRange = Range<usize>;

/// Runs code that may be a user's. A panic must become an error here, or other threads and ranks would wait for ever.
fn guarded<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(|| checked(work))).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Panic { message: text.unwrap_or("no message").to_owned() })
    })
}

/// The `wanted` rows of an array, given a `view` of its rows from `start` on.
fn cut(view: &View, start: usize, wanted: &RowRange) -> View {
    view.with(view.layout.narrowed(0, wanted.start - start, wanted.len()))
}

/// The rows that two ranges share, if any.
fn common(a: &RowRange, b: &RowRange) -> Option<RowRange> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}
