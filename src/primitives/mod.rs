//! Work that is not a function of each index, and so has kernels written by hand.
//!
//! Each is a folder with an implementation of [`Primitive`](crate::device::Primitive), a host part and an OpenCL
//! part. Nothing outside its folder knows more of it than that trait says.

pub(crate) mod bins;
pub(crate) mod check;
pub(crate) mod compact;
pub(crate) mod correlate;
#[cfg(feature = "fft")]
pub(crate) mod fft;
mod flags;
pub(crate) mod matmul;
mod order;
mod ring;
pub(crate) mod rolling;
pub(crate) mod scatter;
pub(crate) mod search;
pub(crate) mod select;
pub(crate) mod sort;
pub(crate) mod spmv;
mod strided;
