//! Finds elements by their rank in the order of a sort, without sorting.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::by_dtype;
use crate::error::Result;
use crate::op::End;

/// Takes dense rows `[lanes, len]` and `u32` ranks `[lanes, count]`, and gives `[lanes, count, 2]`: the element of
/// each rank, and the next one. Ranks past the end give the last. A zero loses its sign.
pub(crate) struct Neighbours;

/// Takes dense rows, and finds the `k` elements of each that are nearest to one end, and of equal ones the first.
/// The results are `[lanes, k]` unsigned keys that are least at that end, and their positions, which rise.
pub(crate) struct Extremes(pub End);

impl End {
    /// The other end.
    fn reversed(self) -> End {
        if self == End::Largest { End::Smallest } else { End::Largest }
    }
}

impl Primitive for Neighbours {
    fn name(&self) -> &'static str {
        "selection"
    }

    unsafe fn run_on_host(&self, call: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { by_dtype!(call.call.dtype(), K => host::neighbours::<K>(call); bits) }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, call: OpenClCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(None, call) }
    }
}

impl Primitive for Extremes {
    fn name(&self) -> &'static str {
        "selection of extremes"
    }

    unsafe fn run_on_host(&self, call: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { by_dtype!(call.call.dtype(), K => host::extremes::<K>(self.0.reversed(), call); bits) }
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, call: OpenClCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(Some(self.0.reversed()), call) }
    }
}
