//! Binary searches; see `search.cl`.

use std::sync::Arc;

use crate::backend::opencl::{Context, DeviceBuffer, kernel_file};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::primitives::order::ordering;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    right: bool,
    inputs: &[&DeviceBuffer],
    out: &DeviceBuffer,
) -> Result<()> {
    let (dtype, sorted) = (call.inputs[0].dtype, &call.inputs[0].layout);
    let launch = ordering(kernel_file!("order", "search"), dtype)
        .define("RIGHT", right)
        .input("x", dtype.unsigned(), inputs[0])
        .input("values", dtype.unsigned(), inputs[1])
        .output("out", DType::I64, out)
        .value("x_offset", sorted.offset)
        .value("values_offset", call.inputs[1].layout.offset)
        .value("LANE", sorted.len());
    // SAFETY: the caller's promise.
    unsafe { launch.run_for_each(context, call.len()) }
}
