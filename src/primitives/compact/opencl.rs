//! Lists the positions where a running count goes up; see `compact.cl`.

use std::sync::Arc;

use crate::backend::opencl::{Context, DeviceBuffer, TemplateLaunch, kernel_file};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    counts: &DeviceBuffer,
    out: &DeviceBuffer,
) -> Result<()> {
    let launch = TemplateLaunch::new(kernel_file!("compact"))
        .input("counts", call.inputs[0].dtype, counts)
        .output("out", DType::I64, out)
        .value("total", call.len());
    // SAFETY: the caller's promise.
    unsafe { launch.run_for_each(context, call.inputs[0].layout.len()) }
}
