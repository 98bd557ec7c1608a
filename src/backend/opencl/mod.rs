//! Runs kernels on an OpenCL device.
//!
//! A kernel is given a `Schedule`, which says how work-items divide it. The two together are the key
//! of a memoized program, whose source is rendered only when the key is new.

mod buffer;
mod compile;
mod context;
mod discover;
mod disk_cache;
mod foreign;
mod indexing;
pub(crate) mod jobs;
mod program;
mod render;
mod render_lanes;
mod scalar;
mod schedule;
mod schedule_lanes;
mod schedule_tile;
mod snippet;
mod state;
mod template;
mod transfer;

pub(crate) use buffer::DeviceBuffer;
pub(crate) use context::Context;
pub(crate) use discover::{Limits, discovered};
pub(crate) use foreign::property;
pub(crate) use program::Program;
pub(crate) use template::Epilogue;
