//! Sparse products; see `sparse.cl`.

use std::sync::Arc;

use crate::backend::opencl::codegen::files::File;
use crate::backend::opencl::template::{Epilogue, TemplateLaunch};
use crate::backend::opencl::{Context, DeviceBuffer};
use crate::error::Result;
use crate::ir::{Job, SPARSE_BLOCK};

/// # Safety
/// As for [`super::run`].
pub(crate) unsafe fn run(
    context: &Arc<Context>,
    job: &Job,
    inputs: &[&DeviceBuffer],
    epilogue: Epilogue<'_>,
) -> Result<()> {
    let (x, group, is_vector) = (&job.inputs[4].layout, context.limits.group.min(256), job.shape[1] == 1);
    let names = ["blocks", "starts", "columns", "values", "x", "totals"];
    let launch = (names.into_iter().zip(&job.inputs).zip(inputs))
        .fold(TemplateLaunch::new(File::Sparse), |launch, ((name, input), buffer)| {
            launch.input(name, input.dtype, buffer)
        })
        .arithmetic(job.dtype)
        .define("BLOCK", SPARSE_BLOCK)
        .define("IS_VECTOR", is_vector)
        .define("HAS_TOTALS", inputs.len() == names.len())
        .value("x_offset", x.offset)
        .size("X_ROW_STEP", x.strides[0])
        .size("X_COL_STEP", x.strides[1])
        .value("ROWS", job.shape[0])
        .divisor("COLS", job.shape[1])
        .emitting(epilogue, 1);
    let groups = if is_vector { job.inputs[0].layout.len() - 1 } else { job.len().div_ceil(group) };
    // SAFETY: the caller's promise; a sparse matrix's indices were checked when it was made.
    unsafe { launch.run(context, groups, group) }
}
