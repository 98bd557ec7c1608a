//! Fourier transforms.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::by_dtype;
use crate::error::Result;

/// Fourier transforms of length `len`, along the middle axis of a dense `[outer, len, inner]`. If the input or the
/// result is real, the other holds only the first half of the spectrum.
pub(crate) struct Fft {
    pub len: usize,
    pub inverse: bool,
}

impl Primitive for Fft {
    fn name(&self) -> &'static str {
        "Fourier transform"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            by_dtype!(call.dtype().part(), T => host::run::<T>(call, self.len, self.inverse, inputs[0], outputs[0]); [F32 f32, F64 f64])
        }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, self.len, self.inverse, inputs[0], outputs.buffers[0]) }
    }
}
