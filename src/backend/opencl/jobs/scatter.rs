//! Writes to places that the data chooses; see `scatter.cl` and `compact.cl`.

use std::sync::Arc;

use super::sort::Sort;
use crate::backend::opencl::codegen::files::File;
use crate::backend::opencl::template::TemplateLaunch;
use crate::backend::opencl::{Context, DeviceBuffer};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Job;

/// # Safety
/// As for [`super::run`].
pub(crate) unsafe fn scatter(
    context: &Arc<Context>,
    job: &Job,
    adds: bool,
    inputs: &[&DeviceBuffer],
    out: &DeviceBuffer,
) -> Result<()> {
    let [base, indices, values] = [0, 1, 2].map(|index| &job.inputs[index].layout);
    let (count, index_type) = (indices.len(), job.inputs[1].dtype);
    let targets = DeviceBuffer::allocate(context, count, index_type.size())?;
    let sources = DeviceBuffer::allocate(context, count, size_of::<i64>())?;
    let sort = Sort {
        dtype: index_type,
        input: (inputs[1], indices.offset),
        shape: [1, count],
        bytes: (job.shape[1] - 1).max(1).ilog2() as usize / 8 + 1,
        elements: Some(&targets),
        indices: Some(&sources),
    };
    // Unsigned sums wrap.
    let dtype = if job.dtype.is_integer() { job.dtype.unsigned() } else { job.dtype };
    let launch = TemplateLaunch::new(File::Scatter)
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
        .divisor("LANE", job.shape[1])
        .divisor("INNER", job.shape[2])
        .size("VALUES_STEP0", values.strides[0])
        .size("VALUES_STEP1", values.strides[1])
        .size("VALUES_STEP2", values.strides[2]);
    // SAFETY: the caller's promise; the other buffers have just been sized.
    unsafe { sort.run(context).and_then(|()| launch.run_for_each(context, job.len())) }
}

/// # Safety
/// As for [`super::run`].
pub(crate) unsafe fn compact(
    context: &Arc<Context>,
    job: &Job,
    counts: &DeviceBuffer,
    out: &DeviceBuffer,
) -> Result<()> {
    let launch = TemplateLaunch::new(File::Compact)
        .input("counts", job.inputs[0].dtype, counts)
        .output("out", DType::I64, out)
        .value("total", job.len());
    // SAFETY: the caller's promise.
    unsafe { launch.run_for_each(context, job.inputs[0].layout.len()) }
}
