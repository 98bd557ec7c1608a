//! Cuts the pending graph into steps, and remembers how.
//!
//! A [`Schedule`](step::Schedule) depends on a graph's structure. Its lengths, offsets and scalars are parameters, so the second
//! step of a loop only finds the schedule and [binds](step::Schedule::bind) it.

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
