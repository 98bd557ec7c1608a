//! Builds programs, and keeps them in memory and on disk.

mod background;
pub(crate) mod batch;
mod build;
pub(crate) mod disk_cache;
mod hopper;
pub(crate) mod memo;
mod private_folder;
mod verdicts;
