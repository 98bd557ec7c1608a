//! Finds the true elements of a mask: first how many there are, which sizes the result, and then where.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::by_dtype;
use crate::error::Result;

/// The length of the blocks that a mask of `len` elements is cut into. There are at most 1,024 blocks.
pub(crate) fn block_len(len: usize) -> usize {
    len.div_ceil(1024).next_multiple_of(4096).max(4096)
}

/// How many elements are true in each block of a dense mask, as `u64`.
pub(crate) struct Count;

/// The positions of the true elements of a dense mask, as integers of 32 or 64 bits. The second input is the mask's
/// [`Count`].
pub(crate) struct Compact;

impl Primitive for Count {
    fn name(&self) -> &'static str {
        "count"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { host::count(call, inputs, outputs[0].cast()) };
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, call: OpenClCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(call) }
    }
}

impl Primitive for Compact {
    fn name(&self) -> &'static str {
        "compaction"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            by_dtype!(call.dtype().unsigned(), P => host::compact::<P>(call, inputs, outputs[0].cast()); [U32 u32, U64 u64])
        };
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, call: OpenClCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(call) }
    }
}
