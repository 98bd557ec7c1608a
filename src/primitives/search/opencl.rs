//! Binary searches; see `search.cl`.

use std::sync::Arc;

use crate::backend::opencl::{Context, DeviceBuffer, kernel_file};
use crate::device::Invocation;
use crate::error::Result;
use crate::primitives::order::ordering;

/// Each step of a search waits for the previous one's load, so a work-item interleaves this many searches.
const ABREAST: usize = 4;
/// The local memory for keys, which leaves room for many groups at a time.
const TABLE_BYTES: usize = 16 << 10;
const MIN_STAGED: usize = 1 << 20;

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
    let (limits, len) = (&context.limits, call.len());
    // Each group copies the keys to local memory, which pays only if there are many values to search for.
    let room = limits.usable_local_bytes().min(TABLE_BYTES) / dtype.size();
    let is_staged = limits.is_gpu && sorted.len() < room && len >= MIN_STAGED;
    let group = limits.group().min(256);
    let strip =
        if is_staged { len.div_ceil(8 * limits.compute_units) } else { 1 }.next_multiple_of(group * ABREAST);
    let launch = ordering(kernel_file!("order", "search"), dtype)
        .define("RIGHT", right)
        .define("ITEMS", ABREAST)
        .define("STAGED", if is_staged { room } else { 0 })
        .input("x", dtype.unsigned(), inputs[0])
        .input("values", dtype.unsigned(), inputs[1])
        .output("out", call.dtype(), out)
        .value("x_offset", sorted.offset)
        .value("values_offset", call.inputs[1].layout.offset)
        .value("LANE", sorted.len())
        .value("STRIP", strip)
        .value("LEN", len);
    // SAFETY: the caller's promise.
    unsafe { launch.run(context, len.div_ceil(strip), group) }
}
