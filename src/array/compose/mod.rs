//! Operations that are composed of views, gathers and primitives.

pub(crate) mod calculus;
pub(crate) mod correlate;
pub(crate) mod diagonals;
pub(crate) mod einsum;
pub(crate) mod filter;
pub(crate) mod gather;
pub(crate) mod join;
pub(crate) mod lanes;
#[cfg(feature = "fft")]
mod overlap_save;
pub(crate) mod pad;
pub(crate) mod product;
pub(crate) mod repeat;
pub(crate) mod scatter;
pub(crate) mod sort;
pub(crate) mod top_k;
#[cfg(feature = "fft")]
pub(crate) mod transform;
mod uncopied;
pub(crate) mod vectors;
