//! Sparse products; see `spmv.cl`.

use std::sync::Arc;

use super::SPARSE_BLOCK;
use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, Epilogue, TemplateLaunch};
use crate::device::Invocation;
use crate::error::Result;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    inputs: &[&DeviceBuffer],
    epilogue: Epilogue<'_>,
) -> Result<()> {
    let (x, group, is_vector) =
        (&call.inputs[4].layout, context.limits.group().min(256), call.shape()[1] == 1);
    let names = ["blocks", "starts", "columns", "values", "x", "totals"];
    let launch = (names.into_iter().zip(&call.inputs).zip(inputs))
        .fold(TemplateLaunch::new(kernel_file!("arithmetic", "spmv")), |launch, ((name, input), buffer)| {
            launch.input(name, input.dtype, buffer)
        })
        .arithmetic(call.dtype())
        .define("BLOCK", SPARSE_BLOCK)
        .define("IS_VECTOR", is_vector)
        .define("HAS_TOTALS", inputs.len() == names.len())
        .value("x_offset", x.offset)
        .size("X_ROW_STEP", x.strides[0])
        .size("X_COL_STEP", x.strides[1])
        .value("ROWS", call.shape()[0])
        .divisor("COLS", call.shape()[1])
        .emitting(epilogue, 1);
    let groups = if is_vector { call.inputs[0].layout.len() - 1 } else { call.len().div_ceil(group) };
    // SAFETY: the caller's promise; a sparse matrix's indices were checked when it was made.
    unsafe { launch.run(context, groups, group) }
}
