//! The bounds check of an array of indices.

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{Bounds, HostCall, Primitive};
use crate::error::Result;

/// Takes one `u64`, which is zero or the bits of an index that is out of range. The result is a dummy byte. If an index
/// is out of range, reading anything computed from that byte fails.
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

    /// Queues nothing. `Device::invoke` has attached the check to the result, and the verdict stays on the device until
    /// that is read.
    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, _: OpenClCall<'_>) -> Result<()> {
        Ok(())
    }
}
