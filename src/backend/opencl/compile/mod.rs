//! Builds programs, and keeps them in memory and on disk.

pub(crate) mod build;
pub(crate) mod disk_cache;
pub(crate) mod memo;
