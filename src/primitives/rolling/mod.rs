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
//! Nothing is ever subtracted, as it would be from a running sum, so an element affects only the windows that it is in.

mod host;
#[cfg(feature = "opencl")]
mod opencl;

#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::error::Result;
use crate::op::Aggregate;

/// The length of a chunk, which is short enough that its prefixes and suffixes fit in registers.
pub(crate) const CHUNK_LEN: usize = 16;

/// Reduces each window along the middle axis of a dense `[outer, len, inner]`. The windows' width follows from the
/// result's length, and is at least [`CHUNK_LEN`]. If it is at least twice that, a second dense input holds, for each
/// chunk, the reduction of the whole chunks in the middle of its windows. The elements of a sum must not be halves.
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
