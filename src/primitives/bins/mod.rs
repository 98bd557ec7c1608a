//! Sums and extremes by label, in bins that each thread or work-group keeps for itself.

mod host;
#[cfg(feature = "opencl")]
pub(super) mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::error::Result;
use crate::op::Aggregate;

/// The most distinct labels. It leaves one `u32` value free, to mark elements that belong to no bin.
pub(crate) const MAX_GROUPS: usize = u32::MAX as usize & isize::MAX as usize;

/// Combines values `[outer, len, inner]` into `[outer, groups, inner]`. The first input is `len` dense `u16` or `u32`
/// labels; a label of `groups` or more belongs to no bin. The second input is the values, which must be real, and for a
/// sum must not be halves. Without it, the result counts the labels, as `i64`.
pub(crate) struct Bins(pub Aggregate);

impl Primitive for Bins {
    fn name(&self) -> &'static str {
        "reduction by label"
    }

    unsafe fn run_on_host(&self, call: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { host::run(self.0, call) }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        let (labels, values) = ((&call.inputs[0], inputs[0]), call.inputs.get(1).zip(inputs.get(1).copied()));
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, self.0, labels, values, (&call.results[0], outputs.buffers[0])) }
    }
}
