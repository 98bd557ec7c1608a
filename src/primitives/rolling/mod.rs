//! Sums and extremes of sliding windows, at a cost that does not depend on their width.
//!
//! The windows that start in one chunk of an axis differ only at their ends. Each is a suffix of that chunk, a middle
//! that all share, and a prefix of the chunk one width later:
//!
//! ```text
//! | first chunk |  whole chunks  | rest | later chunk |
//!       |<--------------- window --------------->|
//! ```
//!
//! Nothing is ever taken away again, so an element affects only the windows that it is in.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::error::Result;
use crate::op::Aggregate;

/// A chunk's prefixes and suffixes fit in registers.
pub(crate) const CHUNK_LEN: usize = 16;

/// Combines each window along the middle axis of a dense `[outer, len, inner]`; the result's length says how wide
/// they are, which is at least [`CHUNK_LEN`]. From twice that on there is a second dense input, with what each
/// chunk's whole chunks come to. Sums are not of halves.
pub(crate) struct Windows(pub Aggregate);

impl Primitive for Windows {
    fn name(&self) -> &'static str {
        "rolling window"
    }

    fn adds_up(&self) -> bool {
        self.0 == Aggregate::Sum
    }

    unsafe fn run_on_host(&self, call: HostCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { host::run(self.0, call) };
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, call: OpenClCall<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(self.0, call) }
    }
}
