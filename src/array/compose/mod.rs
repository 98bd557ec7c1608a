//! Operations that are composed of views, gathers and primitives.

pub(crate) mod correlate;
pub(crate) mod diagonals;
pub(crate) mod einsum;
pub(crate) mod filter;
pub(crate) mod gather;
pub(crate) mod join;
pub(crate) mod product;
pub(crate) mod scatter;
pub(crate) mod sort;
