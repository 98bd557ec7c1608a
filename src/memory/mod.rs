//! What every back end keeps about its memory: counters and a pool of free buffers.

mod pool;
mod stats;

pub(crate) use pool::{Pool, size_class};
pub use stats::Stats;
pub(crate) use stats::{Allocated, Counters};
