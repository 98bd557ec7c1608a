//! Chooses and sizes the hand-written kernels for each [`Job`].

mod correlate;
#[cfg(feature = "fft")]
mod fft;
mod product;
mod scatter;
mod sort;
mod sparse;

use std::sync::Arc;

use super::template::Epilogue;
use super::{Context, DeviceBuffer};
use crate::error::Result;
use crate::ir::{Algorithm, Job};

/// Queues a job, whose result goes through `epilogue`. On failure, nothing has been written.
///
/// # Safety
/// The job's layouts and the epilogue's accesses must stay inside their buffers, and nobody else may be
/// using the outputs, which may not be inputs of the job.
pub(crate) unsafe fn run(
    context: &Arc<Context>,
    job: &Job,
    inputs: &[&DeviceBuffer],
    epilogue: Epilogue<'_>,
) -> Result<()> {
    // Only linear jobs have more of an epilogue than this.
    let out = epilogue.buffers[0];
    // SAFETY: the caller's promise.
    unsafe {
        match job.algorithm {
            Algorithm::Check(_) => unreachable!("a check runs no kernel"),
            Algorithm::Scatter { adds } => scatter::scatter(context, job, adds, inputs, out),
            Algorithm::Compact => scatter::compact(context, job, inputs[0], out),
            Algorithm::Sort { indices } => sort::sort(context, job, indices, inputs[0], out),
            Algorithm::Search { right } => sort::search(context, job, right, inputs, out),
            #[cfg(feature = "fft")]
            Algorithm::Fft { len, inverse } => fft::run(context, job, len, inverse, inputs[0], out),
            Algorithm::Product => product::run(context, job, inputs, epilogue),
            Algorithm::Correlate { before } => correlate::run(context, job, before, inputs, epilogue),
            Algorithm::SparseProduct => sparse::run(context, job, inputs, epilogue),
        }
    }
}
