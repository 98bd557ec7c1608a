//! Searches.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::by_dtype;
use crate::error::Result;

/// Finds where each value would be inserted into a sorted vector, as `i64` or `u32`. The inputs are the vector and the
/// values, both dense.
pub(crate) struct Search {
    /// Whether a value goes after the elements that equal it.
    pub right: bool,
}

impl Primitive for Search {
    fn name(&self) -> &'static str {
        "search"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            by_dtype!(call.inputs[0].dtype, K => host::run::<K>(call, self.right, inputs, outputs[0]); bits)
        }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, self.right, inputs, outputs.buffers[0]) }
    }
}
