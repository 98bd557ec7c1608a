//! Sorts.

mod host;
#[cfg(feature = "opencl")]
pub(super) mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::by_dtype;
use crate::error::Result;

/// The most elements in a sorted row.
pub(crate) const MAX_SORTED: usize = u32::MAX as usize & isize::MAX as usize;

/// A stable sort of dense rows.
pub(crate) struct Sort {
    /// Whether the result has the indices of the elements instead of the elements.
    pub indices: bool,
}

impl Primitive for Sort {
    fn name(&self) -> &'static str {
        "sort"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            by_dtype!(call.inputs[0].dtype, K => host::run::<K>(call, self.indices, inputs[0], outputs[0]); bits)
        }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, self.indices, inputs[0], outputs.buffers[0]) }
    }
}
