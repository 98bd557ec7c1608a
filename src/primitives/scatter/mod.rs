//! Scatters.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

use super::ring::by_ring;
#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::{DType, by_dtype};
use crate::error::Result;

/// Puts values `[outer, indices, inner]` into an array `[outer, len, inner]` that covers its whole buffer. The inputs
/// are that array, unsigned indices below `len`, and the values.
pub(crate) struct Scatter {
    /// Whether values are added to the elements instead of replacing them.
    pub adds: bool,
}

impl Primitive for Scatter {
    fn name(&self) -> &'static str {
        "scatter"
    }

    fn overwrites(&self) -> Option<usize> {
        Some(0)
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        let dtype = if call.dtype().is_half() || call.dtype() == DType::Bool {
            call.dtype().unsigned()
        } else {
            call.dtype()
        };
        // SAFETY: the caller's promise.
        unsafe {
            by_dtype!(call.inputs[1].dtype, P => by_ring!(dtype, T => host::run::<T, P>(call, self.adds, inputs, outputs[0].cast())); [U32 u32, U64 u64])
        };
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, self.adds, inputs, outputs.buffers[0]) }
    }
}
