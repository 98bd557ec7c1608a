//! Sums and extremes by label, in bins that each thread or work-group keeps for itself.

mod host;
#[cfg(feature = "opencl")]
pub(super) mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::error::Result;
use crate::op::Aggregate;

/// The most groups there can be, which leaves one `u32` label for what belongs to none.
pub(crate) const MAX_GROUPS: usize = u32::MAX as usize & isize::MAX as usize;

/// Combines values `[outer, len, inner]` into `[outer, groups, inner]`. The inputs are `len` dense `u16` or `u32`
/// labels, and the real values, which for a sum are not halves. A label past the last group belongs to none.
/// Without values, it counts the labels, as `i64`.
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
