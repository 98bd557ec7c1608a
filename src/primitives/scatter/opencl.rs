//! Writes to places that the data chooses; see `scatter.cl`.

use std::sync::Arc;

use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, TemplateLaunch};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::primitives::sort::opencl::RadixSort;

/// From this many values for each element on, a work-item that fetched them alone would mostly wait.
const MIN_STAGED: usize = 512;
/// How many each member of a group then fetches at a time.
const STAGED_PER_ITEM: usize = 4;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    adds: bool,
    inputs: &[&DeviceBuffer],
    out: &DeviceBuffer,
) -> Result<()> {
    let ([indices, values], &[outer, len, inner]) =
        ([1, 2].map(|index| &call.inputs[index].layout), call.shape())
    else {
        unreachable!("the array has three axes")
    };
    let (count, index_type) = (indices.len(), call.inputs[1].dtype);
    let slots = if adds { count.min(len) } else { count };
    // Unsigned sums wrap, and what is only moved needs no type but its size.
    let is_bits = call.dtype().is_integer() || !(adds || call.dtype().is_complex());
    let dtype = if is_bits { call.dtype().unsigned() } else { call.dtype() };
    let (elements, is_uniform) = (outer * slots * inner, values.strides[1] == 0);
    let group = context.limits.group.min(128);
    let staged = STAGED_PER_ITEM * group;
    // With more elements than this, work-items fill the device, and neighbours fetch neighbouring values.
    let is_staged = adds
        && !is_uniform
        && count / slots >= MIN_STAGED
        && elements <= 64 * context.limits.compute_units
        && staged * dtype.size() <= context.limits.usable_local_bytes();
    let launch = TemplateLaunch::new(kernel_file!("scatter"))
        .define_type("T", dtype)
        .define("ADDS", adds)
        .define("STAGED", if is_staged { staged } else { 0 })
        .input("values", dtype, inputs[2])
        .output("out", dtype, out)
        .value("values_offset", values.offset)
        .value("COUNT", count)
        .size("LANE", len)
        .divisor("SLOTS", slots)
        .divisor("INNER", inner)
        .size("VALUES_STEP0", values.strides[0])
        .size("VALUES_STEP1", values.strides[1])
        .size("VALUES_STEP2", values.strides[2]);
    if !adds {
        let winners = DeviceBuffer::allocate(context, len, size_of::<u32>())?;
        let launch = launch
            .input("targets", index_type, inputs[1])
            .output("winners", DType::U32, &winners)
            .value("targets_offset", indices.offset);
        // SAFETY: the caller's promise; there is a winner for each row.
        let run =
            |(phase, items)| unsafe { launch.clone().value("phase", phase).run_for_each(context, items) };
        return [count, count, elements].into_iter().enumerate().try_for_each(run);
    }
    let targets = DeviceBuffer::allocate(context, count, index_type.size())?;
    let sources = DeviceBuffer::allocate(context, if is_uniform { 1 } else { count }, size_of::<i64>())?;
    let sort = RadixSort {
        dtype: index_type,
        input: (inputs[1], indices.offset),
        shape: [1, count],
        bytes: (len - 1).max(1).ilog2() as usize / 8 + 1,
        elements: Some(&targets),
        indices: (!is_uniform).then_some(&sources),
    };
    let launch = launch.input("targets", index_type, &targets).input("sources", DType::I64, &sources);
    // SAFETY: the caller's promise; the other buffers have just been sized.
    unsafe {
        sort.run(context)?;
        if is_staged { launch.run(context, elements, group) } else { launch.run_for_each(context, elements) }
    }
}
