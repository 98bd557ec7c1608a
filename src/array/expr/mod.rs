//! Elementwise operations: methods, operators, closures and OpenCL C.

pub(crate) mod close;
mod elementwise;
pub(crate) mod map;
pub(crate) mod opencl_code;
pub(crate) mod operators;
