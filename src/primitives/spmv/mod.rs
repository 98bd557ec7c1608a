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

/// The product of a sparse matrix and a dense one. The former is four whole arrays: where each block of rows
/// starts, where each row's entries start (both with an end after the last), their columns and their values.
///
/// A row of more than [`SPARSE_BLOCK`] entries is a block by itself, and is not added up. Its result is
/// row `start / SPARSE_BLOCK` of a sixth input, which is whole, or zero if there is none.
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
