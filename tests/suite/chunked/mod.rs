//! Chunked arrays in one process. `tests/mpi.rs` has those of several.

mod costs;
mod files;
mod random;
mod values;

use ndfuse::chunked::{Chunked, Cluster};
use ndfuse::{Device, Element, NdArray};

use crate::files::{Scratch, assert_refused};
use crate::support::*;

fn host() -> Cluster {
    Cluster::local(&[Device::host()]).unwrap()
}

/// Each device alone, and all together.
fn clusters() -> Vec<Cluster> {
    let all = devices();
    all.chunks(1)
        .chain((all.len() > 1).then_some(&all[..]))
        .map(|some| Cluster::local(some).unwrap())
        .collect()
}

fn chunked<T: Element>(cluster: &Cluster, array: &NdArray<T>, rows: usize) -> Chunked<T> {
    Chunked::from_array(cluster, array).unwrap().with_chunk_rows(rows)
}
