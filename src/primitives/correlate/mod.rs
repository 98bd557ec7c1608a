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
/// An optional third input is an estimate of the result, in the type that the sums are computed in. A tile whose
/// estimates are all finite uses them instead of summing.
pub(crate) struct Correlate {
    /// For the result at index `i`, the mask starts at index `i - before` of the input.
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
