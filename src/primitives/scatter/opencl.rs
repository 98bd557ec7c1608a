//! Scatters, which write to positions that an array of indices gives; see `scatter.cl`.

use std::sync::Arc;

use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, TemplateLaunch};
use crate::device::{Invocation, Tensor};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;
use crate::op::Aggregate;
use crate::primitives::bins::{self, MAX_GROUPS};
use crate::primitives::sort::opencl::RadixSort;

/// From this many values per output element on, a single work-item would mostly wait for its loads, so a whole group
/// loads them.
const MIN_STAGED: usize = 512;
/// The values that each work-item of such a group loads at a time.
const STAGED_PER_ITEM: usize = 4;
/// With more output elements than this per compute unit, one work-item per element fills the device, and their loads
/// coalesce.
const MAX_STAGED_PER_UNIT: usize = 64;
/// Up to this many elements per work-item, a single group runs all three phases in less time than two more launches
/// take.
const MAX_ALONE_PER_ITEM: usize = 16;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    adds: bool,
    inputs: &[&DeviceBuffer],
    out: &DeviceBuffer,
) -> Result<()> {
    let (values, len, count) = (&call.inputs[2].layout, call.shape()[1], call.inputs[1].layout.len());
    let slots = if adds { count.min(len) } else { count };
    // Integers are added as unsigned, so that they wrap. Elements that are only moved need just a type of the right
    // size.
    let is_bits = call.dtype().is_integer() || !(adds || call.dtype().is_complex());
    let dtype = if is_bits { call.dtype().unsigned() } else { call.dtype() };
    let launch = TemplateLaunch::new(kernel_file!("scatter"))
        .define_type("T", dtype)
        .define("ADDS", adds)
        .output("out", dtype, out)
        .value("values_offset", values.offset)
        .value("COUNT", count)
        .size("LANE", len)
        .divisor("SLOTS", slots)
        .divisor("INNER", call.shape()[2])
        .size("VALUES_STEP0", values.strides[0])
        .size("VALUES_STEP1", values.strides[1])
        .size("VALUES_STEP2", values.strides[2]);
    let scatter = Scattering { context, call, inputs, dtype, slots, elements: call.len() / len * slots };
    // SAFETY: the caller's promise.
    unsafe { if adds { scatter.add(launch) } else { scatter.replace(launch) } }
}

/// The arguments of one scatter. Its unsafe methods have the same safety conditions as [`run`].
struct Scattering<'a> {
    context: &'a Arc<Context>,
    call: &'a Invocation,
    inputs: &'a [&'a DeviceBuffer],
    dtype: DType,
    slots: usize,
    /// The number of elements in all slots together; see `scatter.cl`.
    elements: usize,
}

#[allow(clippy::missing_safety_doc)]
impl Scattering<'_> {
    unsafe fn replace(&self, launch: TemplateLaunch<'_>) -> Result<()> {
        let (indices, group) = (&self.call.inputs[1], self.context.limits.group().min(512));
        let winners = DeviceBuffer::allocate(self.context, self.call.shape()[1], size_of::<u32>())?;
        let launch = launch
            .input("values", self.dtype, self.inputs[2])
            .input("targets", indices.dtype, self.inputs[1])
            .output("winners", DType::U32, &winners)
            .value("targets_offset", indices.layout.offset)
            .work("LEN", self.elements);
        let run = |first: usize, last: usize, groups: usize| {
            let launch = launch.clone().value("first_phase", first).value("last_phase", last);
            // SAFETY: the caller's promise; there is a winner for each row.
            unsafe { launch.run(self.context, groups, group) }
        };
        if self.elements <= MAX_ALONE_PER_ITEM * group {
            return run(0, 2, 1);
        }
        let items = [self.slots, self.slots, self.elements];
        (0..3).try_for_each(|phase| run(phase, phase, items[phase].div_ceil(group)))
    }

    unsafe fn add(&self, launch: TemplateLaunch<'_>) -> Result<()> {
        let Scattering { context, call, inputs, dtype, slots, elements } = *self;
        let ([indices, values], len) = ([1, 2].map(|index| &call.inputs[index]), call.shape()[1]);
        let (count, is_uniform) = (indices.layout.len(), values.layout.strides[1] == 0);
        if is_uniform && len <= count && len <= MAX_GROUPS {
            // The order of equal values cannot affect a sum, so counting the indices is enough, and no sort is needed.
            let max_exact = match dtype {
                DType::F32 => 1 << f32::MANTISSA_DIGITS,
                DType::F64 => 1 << f64::MANTISSA_DIGITS,
                _ => 0,
            };
            let counts = DeviceBuffer::allocate(context, len, size_of::<u32>())?;
            let result = Tensor { dtype: DType::U32, layout: Layout::standard(&[1, len, 1]) };
            let launch = launch
                .define_text("ORDER", "COUNTED")
                .define_bits("MAX_EXACT", max_exact)
                .define("STAGED", false)
                .input("values", dtype, inputs[2]);
            // SAFETY: the caller's promise; there is a count for each row.
            return unsafe {
                bins::opencl::run(context, Aggregate::Sum, (indices, inputs[1]), None, (&result, &counts))?;
                launch.input("counts", DType::U32, &counts).run_for_each(context, elements)
            };
        }
        // Values of four bytes are sorted along with their indices, which saves gathering them afterwards.
        let is_carried = dtype.size() == 4 && values.layout.is_whole(count) && count > 1;
        let source_size = if is_carried { dtype.size() } else { size_of::<i64>() };
        let targets = DeviceBuffer::allocate(context, count, indices.dtype.size())?;
        let sources = DeviceBuffer::allocate(context, if is_uniform { 1 } else { count }, source_size)?;
        let sort = RadixSort {
            dtype: indices.dtype,
            input: (inputs[1], indices.layout.offset),
            shape: [1, count],
            bits: (len - 1).max(1).ilog2() as usize + 1,
            elements: Some(&targets),
            indices: (!is_uniform).then_some(&sources),
            payload: is_carried.then_some(inputs[2]),
        };
        let launch = match is_carried {
            true => launch.define_text("ORDER", "CARRIED").input("values", dtype, &sources),
            false => launch.define_text("ORDER", "LISTED").input("values", dtype, inputs[2]).input(
                "sources",
                DType::I64,
                &sources,
            ),
        };
        let group = context.limits.group().min(128);
        let staged = STAGED_PER_ITEM * group;
        let is_staged = !is_uniform
            && count / slots >= MIN_STAGED
            && elements <= MAX_STAGED_PER_UNIT * context.limits.compute_units
            && staged * dtype.size() <= context.limits.usable_local_bytes();
        let launch = launch.define("STAGED", if is_staged { staged } else { 0 }).input(
            "targets",
            indices.dtype,
            &targets,
        );
        // SAFETY: the caller's promise; the other buffers have just been sized.
        unsafe {
            sort.run(context)?;
            if is_staged {
                launch.run(context, elements, group)
            } else {
                launch.run_for_each(context, elements)
            }
        }
    }
}
