//! Sparse products.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

use super::ring::by_ring;
#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::error::Result;

/// The most entries, and the most rows, in one block of a sparse matrix.
pub(crate) const SPARSE_BLOCK: usize = 1000;

/// The product of a sparse matrix and a dense one, which is the fifth input. The first four inputs are the sparse
/// matrix: the first row of each block, the first entry of each row, the entries' columns, and their values. The first
/// two lists have an extra element that marks the end. Each of the four covers its whole buffer.
///
/// A row of more than [`SPARSE_BLOCK`] entries is a block by itself, and is not summed here. If `start` is its first
/// entry, its result is row `start / SPARSE_BLOCK` of a sixth input, which also covers its whole buffer. Without that
/// input, the result is zero.
pub(crate) struct Spmv;

impl Primitive for Spmv {
    fn name(&self) -> &'static str {
        "sparse product"
    }

    fn adds_up(&self) -> bool {
        true
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { by_ring!(call.dtype(), T => host::run::<T>(call, inputs, outputs[0].cast())) };
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, inputs, outputs) }
    }
}
