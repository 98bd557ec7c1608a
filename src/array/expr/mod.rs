//! Elementwise operations: methods, operators, closures and OpenCL C.

pub(crate) mod elementwise;
pub(crate) mod map;
pub(crate) mod opencl_code;
pub(crate) mod operators;
