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

/// Takes dense rows `[lanes, len]` and `u32` ranks `[lanes, count]`, and gives `[lanes, count, 2]`: the element of each
/// rank, and the next one in sorted order. A rank past the end gives the last element. A zero loses its sign.
pub(crate) struct Neighbours;

/// Takes dense rows, and finds the `k` largest or smallest elements of each. Among equal elements the earliest are
/// taken. There are two results of shape `[lanes, k]`: unsigned keys, which are smaller for more extreme elements, and
/// the elements' positions, in ascending order.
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
