//! Writes to places that the data chooses; see `scatter.cl`.

use std::sync::Arc;

use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, TemplateLaunch};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::primitives::sort::opencl::RadixSort;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    adds: bool,
    inputs: &[&DeviceBuffer],
    out: &DeviceBuffer,
) -> Result<()> {
    let [base, indices, values] = [0, 1, 2].map(|index| &call.inputs[index].layout);
    let (count, index_type) = (indices.len(), call.inputs[1].dtype);
    let targets = DeviceBuffer::allocate(context, count, index_type.size())?;
    let sources = DeviceBuffer::allocate(context, count, size_of::<i64>())?;
    let sort = RadixSort {
        dtype: index_type,
        input: (inputs[1], indices.offset),
        shape: [1, count],
        bytes: (call.shape()[1] - 1).max(1).ilog2() as usize / 8 + 1,
        elements: Some(&targets),
        indices: Some(&sources),
    };
    // Unsigned sums wrap.
    let dtype = if call.dtype().is_integer() { call.dtype().unsigned() } else { call.dtype() };
    let launch = TemplateLaunch::new(kernel_file!("scatter"))
        .define_type("T", dtype)
        .define("ADDS", adds)
        .input("base", dtype, inputs[0])
        .input("targets", index_type, &targets)
        .input("sources", DType::I64, &sources)
        .input("values", dtype, inputs[2])
        .output("out", dtype, out)
        .value("base_offset", base.offset)
        .value("values_offset", values.offset)
        .value("COUNT", count)
        .divisor("LANE", call.shape()[1])
        .divisor("INNER", call.shape()[2])
        .size("VALUES_STEP0", values.strides[0])
        .size("VALUES_STEP1", values.strides[1])
        .size("VALUES_STEP2", values.strides[2]);
    // SAFETY: the caller's promise; the other buffers have just been sized.
    unsafe { sort.run(context).and_then(|()| launch.run_for_each(context, call.len())) }
}
