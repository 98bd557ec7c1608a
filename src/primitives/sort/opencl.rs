//! Sorts; see `sort_rank.cl` and `sort_radix.cl`.

use std::sync::Arc;

use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::primitives::order::ordering;

/// Up to this length, comparing every pair is quicker than sorting by digits.
const MAX_RANKED: usize = 96;
/// Elements per work-item in a tile.
const ITEMS: usize = 15;

/// A stable sort of dense lanes, which writes the sorted `elements`, their `indices`, or both.
pub(crate) struct RadixSort<'a> {
    pub dtype: DType,
    pub input: (&'a DeviceBuffer, usize),
    pub shape: [usize; 2],
    /// How many low bits of the keys can differ.
    pub bits: usize,
    pub elements: Option<&'a DeviceBuffer>,
    pub indices: Option<&'a DeviceBuffer>,
    /// A 32-bit word for each element, which is written to `indices` instead of the element's index.
    pub payload: Option<&'a DeviceBuffer>,
}

impl RadixSort<'_> {
    /// # Safety
    /// The buffers must not overlap, and must each hold as many elements as the shape. The indices are `i64`, or 32-bit
    /// words with a payload. A payload needs both `elements` and `indices`.
    pub unsafe fn run(&self, context: &Arc<Context>) -> Result<()> {
        let (limits, [lanes, lane], raw) = (&context.limits, self.shape, self.dtype.unsigned());
        let len = lanes * lane;
        if let (..=MAX_RANKED, [Some(out), None] | [None, Some(out)]) = (lane, [self.elements, self.indices])
        {
            let launch = ordering(kernel_file!("order", "sort_rank"), self.dtype)
                .define("INDICES", self.indices.is_some())
                .input("x", raw, self.input.0)
                .output("out", if self.indices.is_some() { DType::I64 } else { raw }, out)
                .value("x_offset", self.input.1)
                .divisor("LANE", lane);
            // SAFETY: the caller's promise.
            return unsafe { launch.run_for_each(context, len) };
        }

        let item_bytes = ITEMS * (raw.size() + 2 * usize::from(self.indices.is_some())) + 44;
        let most = limits
            .group()
            .min(256)
            .min(1 << ((limits.local_bytes.min(48 << 10) - 2100) / item_bytes).ilog2());
        // Each smaller group size needs another program, which pays only if there are many lanes.
        let least = if lanes > limits.compute_units { 16 } else { most };
        let (group, is_whole) =
            (lane.div_ceil(ITEMS).next_power_of_two().max(least).min(most), lane <= most * ITEMS);
        let strip = lane.div_ceil((2 * limits.compute_units / lanes).max(1)).next_multiple_of(group * ITEMS);
        let (strips, passes) = (lane.div_ceil(strip), if is_whole { 1 } else { self.bits.div_ceil(8) });
        let counts = DeviceBuffer::allocate(context, if is_whole { 0 } else { lanes * strips * 256 }, 4)?;
        let sized = |file| {
            ordering(file, self.dtype)
                .define("ITEMS", ITEMS)
                .size("LANE", lane)
                .size("STRIP", strip)
                .divisor("STRIPS", strips)
        };

        let (mut keys, mut indices): (Option<DeviceBuffer>, Option<DeviceBuffer>) = (None, None);
        for pass in 0..passes {
            let is_last = pass + 1 == passes;
            let spare = |is_needed: bool, size| {
                (is_needed && !is_last).then(|| DeviceBuffer::allocate(context, len, size)).transpose()
            };
            let (next_keys, next_indices) = (spare(true, raw.size())?, spare(self.indices.is_some(), 4)?);
            let (x, offset) = keys.as_ref().map_or(self.input, |keys| (keys, 0));
            let reading =
                |file| sized(file).input("x", raw, x).value("x_offset", offset).value("shift", 8 * pass);
            let carried = indices.as_ref().or(self.payload);
            let (out, out_indices) =
                (next_keys.as_ref().or(self.elements), next_indices.as_ref().or(self.indices));
            let mut launch = reading(kernel_file!("order", "group_scan", "sort_radix"))
                .input("counts", DType::U32, &counts)
                .value("end_bit", if is_whole { self.bits } else { self.bits.min(8 * pass + 8) })
                .define("WHOLE", is_whole)
                .define("INDICES", self.indices.is_some())
                .define("IS_FIRST", carried.is_none())
                .define("KEEPS_KEYS", out.is_some());
            launch =
                carried.iter().fold(launch, |launch, indices| launch.input("indices", DType::U32, indices));
            launch = out.iter().fold(launch, |launch, out| launch.output("out", raw, out));
            let index_type = if is_last && self.payload.is_none() { DType::I64 } else { DType::U32 };
            launch =
                out_indices.iter().fold(launch, |launch, out| launch.output("out_indices", index_type, out));
            // SAFETY: the caller's promise; the other buffers have just been sized.
            unsafe {
                if !is_whole {
                    let counting =
                        reading(kernel_file!("order", "sort_digits")).output("counts", DType::U32, &counts);
                    counting.run(context, lanes * strips, limits.group().min(512))?;
                }
                launch.run(context, lanes * strips, group)?;
            }
            (keys, indices) = (next_keys, next_indices);
        }
        Ok(())
    }
}

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    indices: bool,
    x: &DeviceBuffer,
    out: &DeviceBuffer,
) -> Result<()> {
    let (dtype, input, shape) =
        (call.inputs[0].dtype, (x, call.inputs[0].layout.offset), [call.shape()[0], call.shape()[1]]);
    let (elements, indices) = if indices { (None, Some(out)) } else { (Some(out), None) };
    // SAFETY: the caller's promise.
    unsafe {
        RadixSort { dtype, input, shape, bits: 8 * dtype.size(), elements, indices, payload: None }
            .run(context)
    }
}
