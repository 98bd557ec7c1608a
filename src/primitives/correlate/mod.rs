//! Correlations.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

use super::ring::by_ring;
#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::error::Result;

/// The correlation of an input with a mask, of three axes each. The input is zero outside its bounds.
///
/// A third input is an estimate of the result, in the type of its sums. Each tile of it that is all finite is taken as it is.
pub(crate) struct Correlate {
    /// The element of the result at `i` starts from the input's at `i - before`.
    pub before: [usize; 3],
}

impl Primitive for Correlate {
    fn name(&self) -> &'static str {
        "correlation"
    }

    fn adds_up(&self) -> bool {
        true
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { by_ring!(call.dtype(), T => host::run::<T>(call, self.before, inputs, outputs[0].cast())) }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, self.before, inputs, outputs) }
    }
}
