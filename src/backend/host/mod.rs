//! Runs kernels on the processor.
//!
//! A kernel is interpreted a block of elements at a time: each instruction is one vectorised loop
//! over the block, temporaries stay in the first-level cache, and blocks are spread over rayon.

mod direct;
mod interp;
mod memory;
mod reduce;
pub(crate) mod runtime;
pub(crate) mod simd;

pub(crate) use direct::{Direct, Elements};
#[cfg(feature = "opencl")]
pub(crate) use memory::buffer::prefault;
pub(crate) use memory::buffer::{HostBuffer, release_cached_memory, stats};
#[cfg(any(feature = "fft", feature = "gemm", feature = "image", feature = "zarr"))]
pub(crate) use memory::vecs::ensure_room;
#[cfg(feature = "csv")]
pub(crate) use memory::vecs::reserve_exact;
pub(crate) use memory::vecs::{filled_vec, reserve, try_collect, try_push, uninitialised_vec};
pub(crate) use reduce::tasks::{LONGEST_HELD_ROW, segment};

use crate::error::Result;
use crate::ir::FusedKernel;
use crate::memory::Counters;

pub(crate) const NAME: &str = "host";

pub(crate) static COUNTERS: Counters = Counters::new();

/// Runs `kernel` over the memory that starts at each of `buffers`. If this fails for lack of working memory, no input
/// has been overwritten.
///
/// # Safety
/// Every access must stay inside its buffer, and nothing else may use the memory that is stored to. From the first
/// position that a load reaches to the last, memory must be initialised, and written by nobody else.
pub(crate) unsafe fn run(kernel: &FusedKernel, buffers: &[*mut u8]) -> Result<()> {
    COUNTERS.launches.add(1);
    // A later piece may fail after an earlier one has been written, so a kernel that overwrites an input is not cut.
    let pieces = kernel.peeled().filter(|_| !interp::map::overwrites_input(kernel, buffers));
    pieces.as_deref().unwrap_or(std::slice::from_ref(kernel)).iter().try_for_each(|kernel| {
        let paired = kernel.with_pairs();
        let kernel = paired.as_ref().unwrap_or(kernel);
        // SAFETY: the caller's promise.
        unsafe {
            if kernel.reduced_rank > 0 {
                reduce::tasks::run(kernel, buffers)
            } else {
                interp::map::run(kernel, buffers)
            }
        }
    })
}
