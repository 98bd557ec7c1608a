//! Runs kernels on the processor.
//!
//! A kernel is interpreted a block of elements at a time: each instruction is one vectorised loop
//! over the block, temporaries stay in the first-level cache, and blocks are spread over rayon.

mod buffer;
mod bypass;
mod cast;
mod chain;
mod columns;
mod combiner;
mod complex;
mod dense_fold;
mod immediate;
pub(crate) mod jobs;
mod lanes;
mod lookahead;
mod loops;
mod machine;
mod map;
mod moves;
mod native;
pub(crate) mod parallel;
mod philox;
mod program;
mod scratch;
pub(crate) mod simd;
mod stages;
mod states;
mod transpose;
mod vecs;
mod walk;
mod worker;

#[cfg(feature = "opencl")]
pub(crate) use buffer::prefault;
pub(crate) use buffer::{HostBuffer, release_cached_memory, stats};
pub(crate) use dense_fold::DenseFold;
pub(crate) use immediate::{Elements, Immediate};
pub(crate) use lanes::{LONGEST_HELD_LANE, segment};
#[cfg(any(feature = "fft", feature = "gemm"))]
pub(crate) use vecs::ensure_room;
pub(crate) use vecs::{filled_vec, reserve, try_collect, try_push, uninitialised_vec};

use crate::error::Result;
use crate::kernel::Kernel;
use crate::memory::Counters;

pub(crate) const NAME: &str = "host";

pub(crate) static COUNTERS: Counters = Counters::new();

/// Runs `kernel` over the memory that starts at each of `buffers`. If there is no working memory for it,
/// nothing has been written.
///
/// # Safety
/// Every access must stay inside its buffer, and nothing else may use what is stored to. From the first
/// position that a load reaches to the last, memory must be initialised, and written by nobody else.
pub(crate) unsafe fn run(kernel: &Kernel, buffers: &[*mut u8]) -> Result<()> {
    COUNTERS.launches.add(1);
    let paired = kernel.with_pairs();
    let kernel = paired.as_ref().unwrap_or(kernel);
    // SAFETY: the caller's promise.
    unsafe { if kernel.lane_rank > 0 { lanes::run(kernel, buffers) } else { map::run(kernel, buffers) } }
}
