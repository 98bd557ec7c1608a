//! The two ways to run a kernel.

pub(crate) mod host;
#[cfg(feature = "opencl")]
pub(crate) mod opencl;
