//! The check of an array of indices.

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{Bounds, HostCall, Primitive};
use crate::error::Result;

/// Takes one `u64`, which is zero or the bits of an index that is out of range. The result is a byte that means
/// nothing, but whatever is computed from it fails in that case.
pub(crate) struct Check(pub Bounds);

impl Primitive for Check {
    fn name(&self) -> &'static str {
        "check of indices"
    }

    fn checks(&self) -> Option<&Bounds> {
        Some(&self.0)
    }

    unsafe fn run_on_host(&self, HostCall { inputs, outputs, .. }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            outputs[0].write(0);
            self.0.judge(inputs[0].cast::<u64>().read())
        }
    }

    /// The verdict stays on the device until the result is read.
    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, _: OpenClCall<'_>) -> Result<()> {
        Ok(())
    }
}
