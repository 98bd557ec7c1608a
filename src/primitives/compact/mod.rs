//! Compactions.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::by_dtype;
use crate::error::Result;

/// The positions of some elements, from a whole, unsigned running count of them.
pub(crate) struct Compact;

impl Primitive for Compact {
    fn name(&self) -> &'static str {
        "compaction"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            by_dtype!(call.inputs[0].dtype, P => host::run::<P>(call, inputs[0].cast(), outputs[0].cast()); [U32 u32, U64 u64])
        };
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, inputs[0], outputs.buffers[0]) }
    }
}
