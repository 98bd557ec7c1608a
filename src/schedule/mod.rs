//! Cuts the pending graph into steps, and caches the resulting schedule.
//!
//! A [`Schedule`](step::Schedule) depends on a graph's structure. The graph's *numbers*, which are its lengths,
//! strides, offsets and scalars, are parameters. So later iterations of a loop only look the schedule up and
//! [bind](step::Schedule::bind) it.

mod cache;
mod domain;
mod fusion;
mod guards;
mod key;
mod planner;
mod state;
mod step;

pub(crate) use cache::scheduled;
pub(crate) use key::{Goal, is_overused};
pub(crate) use step::{BoundKernel, Scheduled, Step};

#[cfg(all(test, feature = "opencl"))]
pub(crate) use cache::PLANNED;

/// The most operations and inputs in one kernel, whose buffers then fit the 1,024 bytes of arguments that every
/// OpenCL device takes.
pub(crate) const MAX_WEIGHT: usize = 120;
