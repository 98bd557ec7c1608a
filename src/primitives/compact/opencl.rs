//! Counts and lists a mask's true elements; see `compact.cl`.

use super::block_len;
use crate::backend::opencl::{TemplateLaunch, kernel_file};
use crate::device::OpenClCall;
use crate::dtype::DType;
use crate::error::Result;

/// Counts the true elements in each block, or lists their positions if those counts are given as a second input.
///
/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>) -> Result<()> {
    let (mask, counts) = (&call.inputs[0].layout, inputs.get(1));
    let launch = TemplateLaunch::new(kernel_file!("group_scan", "compact"))
        .define("COUNTS", counts.is_none())
        .input("mask", DType::Bool, inputs[0])
        .output("out", call.dtype(), outputs.buffers[0])
        .value("mask_offset", mask.offset)
        .value("LEN", mask.len())
        .value("BLOCK", block_len(mask.len()))
        .value("total", call.len());
    let launch = counts.into_iter().fold(launch, |launch, counts| launch.input("counts", DType::U64, counts));
    // SAFETY: the caller's promise.
    unsafe {
        launch.run(context, mask.len().div_ceil(block_len(mask.len())), context.limits.group().min(256))
    }
}
