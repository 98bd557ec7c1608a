//! Sliding windows; see `rolling.cl`.

use super::CHUNK_LEN;
use crate::backend::opencl::{TemplateLaunch, kernel_file, sum_type};
use crate::device::OpenClCall;
use crate::error::Result;
use crate::op::Aggregate;
use crate::primitives::order::ordering_towards;

/// With more columns than this, the accesses of neighbouring work-items coalesce without a pass through local memory.
const MAX_STAGED: usize = 8;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    aggregate: Aggregate,
    OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
) -> Result<()> {
    let (dtype, x, limits) = (call.dtype(), &call.inputs[0].layout, &context.limits);
    let [outer, windows, inner] = [0, 1, 2].map(|axis| call.shape()[axis]);
    let (launch, element) = match aggregate {
        Aggregate::Sum => (
            TemplateLaunch::new(kernel_file!("arithmetic", "rolling")).arithmetic(dtype).emitting(outputs, 1),
            dtype,
        ),
        Aggregate::Extreme(end) => {
            let launch = ordering_towards(kernel_file!("order", "rolling"), dtype, end);
            (launch.output("out", dtype.unsigned(), outputs.buffers[0]), dtype.unsigned())
        }
    };
    let fitting = limits.usable_local_bytes() / ((CHUNK_LEN + 1) * sum_type(dtype).size());
    let group = limits.group().min(128).min(1 << fitting.max(1).ilog2());
    let staged = if limits.is_gpu && inner <= MAX_STAGED.min(group) { inner } else { 0 };
    let (chunks, whole_chunks) = (windows.div_ceil(CHUNK_LEN), call.inputs.get(1));
    let launch = launch
        .define("CHUNK", CHUNK_LEN)
        .define("STAGED", staged)
        .input("x", element, inputs[0])
        .input("whole_chunks", element, inputs[inputs.len() - 1])
        .value("x_offset", x.offset)
        .value("whole_offset", whole_chunks.map_or(0, |whole| whole.layout.offset))
        .value("WHOLE_LANE", whole_chunks.map_or(0, |whole| whole.layout.shape[1]))
        .size("LANE", x.shape[1])
        .size("WINDOWS", windows)
        .size("ALL_CHUNKS", outer * chunks)
        .divisor("CHUNKS", chunks)
        .divisor("INNER", inner);
    let per_group = group - group % staged.max(1);
    // SAFETY: the caller's promise.
    unsafe { launch.run(context, (outer * chunks * inner).div_ceil(per_group), group) }
}
