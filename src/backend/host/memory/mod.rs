//! Host memory: for arrays, for working, and in `Vec`s that can fail to grow.

pub(crate) mod buffer;
pub(crate) mod scratch;
pub(crate) mod vecs;
