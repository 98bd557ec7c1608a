//! Chooses and sizes the hand-written kernels for each [`Job`].

mod correlate;
mod product;
mod sparse;

use std::sync::Arc;

use super::template::Epilogue;
use super::{Context, DeviceBuffer};
use crate::error::Result;
use crate::kernel::{Algorithm, Job};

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
    // SAFETY: the caller's promise.
    unsafe {
        match job.algorithm {
            Algorithm::Product => product::run(context, job, inputs, epilogue),
            Algorithm::Correlate { before } => correlate::run(context, job, before, inputs, epilogue),
            Algorithm::SparseProduct => sparse::run(context, job, inputs, epilogue),
        }
    }
}
