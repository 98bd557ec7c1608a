//! Threads.

pub(crate) mod parallel;
