//! Sorts; see `sort_rank.cl`, `sort_radix.cl` and `sort_warps.cl`.

use std::sync::Arc;

use crate::backend::opencl::{Context, DeviceBuffer, KernelFile, Limits, kernel_file};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::primitives::order::ordering;

/// Up to this length, comparing every pair is quicker than sorting by digits.
const MAX_RANKED: usize = 96;
/// Elements per work-item in a tile of `sort_radix.cl`, and in a step of `sort_digits.cl`.
const ITEMS: usize = 15;
/// The smallest group for `sort_warps.cl`, which has a work-item for each value of a byte.
const MIN_VOTING_GROUP: usize = 256;
/// The work-items of `sort_warps.cl` that a compute unit has registers for.
const VOTING_ITEMS: usize = 1024;

/// The kernel that moves the elements, and the size of its tiles.
struct SortTiling {
    file: KernelFile,
    group: usize,
    /// Elements per work-item.
    items: usize,
    /// How many groups one compute unit runs at a time.
    resident: usize,
    /// Whether a lane is sorted in one launch, rather than in one pass for each byte.
    is_whole: bool,
}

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
    fn tiling(&self, limits: &Limits) -> SortTiling {
        let ([lanes, lane], has_indices) = (self.shape, usize::from(self.indices.is_some()));
        // The largest group whose local memory fits, leaving 2 KiB for the tables of byte values.
        let fitting =
            |bytes: usize, per_item: usize| limits.group().min(1 << ((bytes - 2100) / per_item).ilog2());
        let most =
            fitting(limits.local_bytes.min(48 << 10), ITEMS * (self.dtype.size() + 2 * has_indices) + 44)
                .min(256);
        let is_whole = lane <= most * ITEMS;

        // Large tiles give long runs to write, but a work-item keeps its elements in registers.
        let bytes = self.dtype.size() + 4 * has_indices;
        let items = if bytes <= 4 { 12 } else { 8 };
        let voting = fitting(limits.most_local_bytes(), items * bytes + 16);
        if !is_whole && limits.nvidia_generation >= 7 && voting >= MIN_VOTING_GROUP {
            let group = (1 << (lane / items).max(1).ilog2()).clamp(MIN_VOTING_GROUP, voting);
            let file = kernel_file!("order", "sort_strips", "sort_warps");
            return SortTiling { file, group, items, resident: VOTING_ITEMS / group, is_whole };
        }
        // Each smaller group size needs another program, which pays only if there are many lanes.
        let least = if lanes > limits.compute_units { 16 } else { most };
        let group = lane.div_ceil(ITEMS).next_power_of_two().max(least).min(most);
        let file = kernel_file!("order", "group_scan", "sort_strips", "sort_radix");
        SortTiling { file, group, items: ITEMS, resident: 2, is_whole }
    }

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

        let SortTiling { file, group, items, resident, is_whole } = self.tiling(limits);
        let strip =
            lane.div_ceil((resident * limits.compute_units / lanes).max(1)).next_multiple_of(group * items);
        let (strips, passes) = (lane.div_ceil(strip), if is_whole { 1 } else { self.bits.div_ceil(8) });
        let counts = DeviceBuffer::allocate(context, if is_whole { 0 } else { lanes * strips * 256 }, 4)?;
        let sized = |file| {
            ordering(file, self.dtype).size("LANE", lane).size("STRIP", strip).divisor("STRIPS", strips)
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
            let mut launch = reading(file)
                .define("ITEMS", items)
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
                    let counting = reading(kernel_file!("order", "sort_strips", "sort_digits"))
                        .define("ITEMS", ITEMS)
                        .output("counts", DType::U32, &counts);
                    counting.run(context, lanes * strips, limits.group().min(512).max(group))?;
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
