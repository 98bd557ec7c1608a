//! Sums and extremes by label; see `bins.cl`.

use std::sync::Arc;

use crate::backend::opencl::{Context, DeviceBuffer, Limits, kernel_file};
use crate::device::Tensor;
use crate::dtype::DType;
use crate::error::Result;
use crate::op::{Aggregate, End};
use crate::primitives::order::ordering_towards;

/// Values per work-item that are loaded before any is added.
const ITEMS: usize = 8;
/// The most copies of each bin in local memory. With this many, no two work-items of a warp contend for one.
const MAX_COPIES: usize = 32;
/// A table takes at least this much local memory, so that there are few programs, and room for copies.
const MIN_TABLE_BYTES: usize = 32 << 10;
/// The most ranges that the bins are cut into. The values are read once per range, so beyond this, global atomics are
/// quicker.
const MAX_RANGES: usize = 10;
/// A group must have this many values for each of its slots, to repay clearing and flushing them.
const MIN_VALUES_PER_SLOT: usize = 4;

/// How the groups of one pass keep bins in local memory.
struct BinTable {
    slots: usize,
    /// How many ranges the bins are cut into so that each fits; `None` if the slots are a cache instead.
    ranges: Option<usize>,
    groups_per_unit: usize,
}

impl BinTable {
    /// `words` is the size of a slot, not counting a cache's tag. The bins are cut into ranges only if `is_vector`,
    /// since only a vector of values is cheap enough to read several times.
    fn new(limits: &Limits, [bins, values]: [usize; 2], words: usize, is_vector: bool) -> BinTable {
        let (least, most) = (MIN_TABLE_BYTES.min(limits.usable_local_bytes()), limits.most_local_bytes());
        let repaid = values / limits.compute_units / MIN_VALUES_PER_SLOT;
        let bytes = (4 * words).saturating_mul(bins.min(repaid)).next_power_of_two().clamp(least, most);
        let slots = bytes / (4 * words);
        match bins.div_ceil(slots) {
            ranges if ranges == 1 || (is_vector && ranges <= MAX_RANGES) => BinTable {
                slots,
                ranges: Some(ranges),
                groups_per_unit: if bytes == least { 4 } else { (most / bytes).min(2) },
            },
            _ => {
                BinTable { slots: 1 << (least / (4 * (words + 1))).ilog2(), ranges: None, groups_per_unit: 4 }
            }
        }
    }
}

type Stored<'a> = (&'a Tensor, &'a DeviceBuffer);

/// Combines `values` by label, or counts the labels if there are no values.
///
/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(crate) unsafe fn run(
    context: &Arc<Context>,
    aggregate: Aggregate,
    (labels, label_buffer): Stored<'_>,
    values: Option<Stored<'_>>,
    (result, out): Stored<'_>,
) -> Result<()> {
    let (limits, dtype, bins) = (&context.limits, result.dtype, result.layout.len());
    let [outer, groups, inner] = [0, 1, 2].map(|axis| result.layout.shape[axis]);
    let element_words = dtype.size().div_ceil(4);
    // The passes over the values, each with how many words of a bin it works on.
    let (kind, end, passes): (_, _, &[(&str, usize)]) = match aggregate {
        Aggregate::Sum if dtype.is_integer() => ("WRAPPING_SUM", End::Largest, &[("REST", element_words)]),
        Aggregate::Sum => ("FLOAT_SUM", End::Largest, &[("PEAK", 1), ("REST", element_words + 2)]),
        Aggregate::Extreme(end) => ("EXTREME", end, &[("PEAK", 1), ("REST", 1)][..element_words]),
    };
    let planes = 1 + passes[passes.len() - 1].1;
    let words = DeviceBuffer::allocate(context, planes.saturating_mul(bins), size_of::<u32>())?;
    let launch = |pass: &'static str, words_in_pass: usize| {
        ordering_towards(kernel_file!("order", "bins"), dtype, end)
            .define_text("KIND", kind)
            .define_text("PASS", pass)
            .define("WORDS", words_in_pass)
            .define("FRACTION_BITS", if dtype == DType::F64 { 52usize } else { 23 })
            .output("planes", DType::U32, &words)
            .value("BINS", bins)
    };

    let count = labels.layout.len();
    let (len, is_vector) = (outer * count * inner, outer * inner == 1);
    let strides = values.map_or([0; 3], |values| [0, 1, 2].map(|axis| values.0.layout.strides[axis]));
    // SAFETY: the caller's promise; there are words for each bin.
    unsafe {
        launch("CLEAR", planes - 1).run_for_each(context, planes * bins)?;
        for &(pass, words_in_pass) in passes {
            // A group's count fits in one word. A pass that follows `PEAK` needs one more word per slot, for the bin's
            // peak.
            let local_words = if values.is_none() { 1 } else { words_in_pass };
            let keeps_peak = pass == "REST" && passes.len() > 1;
            let table = BinTable::new(limits, [bins, len], local_words + usize::from(keeps_peak), is_vector);
            let (ranges, group) = (
                table.ranges.unwrap_or(1),
                limits.group().min(if table.groups_per_unit > 2 { 512 } else { 1024 }),
            );
            let strips = (table.groups_per_unit * limits.compute_units / ranges).max(1);
            let strip = len.div_ceil(strips).min(1 << 30).next_multiple_of(group * ITEMS);
            let launch = launch(pass, words_in_pass)
                .define("ITEMS", ITEMS)
                .define("SLOTS", table.slots)
                .define("LOCAL_WORDS", local_words)
                .define("CACHES", table.ranges.is_none())
                .define("COUNTS", values.is_none())
                .define("IS_VECTOR", is_vector)
                .divisor("RANGES", ranges)
                .input("labels", labels.dtype, label_buffer)
                .value("labels_offset", labels.layout.offset)
                .value("values_offset", values.map_or(0, |values| values.0.layout.offset))
                .value("GROUPS", groups)
                .value("STRIP", strip)
                .value("COPY_BITS", (table.slots / bins).clamp(1, MAX_COPIES).ilog2() as usize)
                .work("LEN", len)
                .divisor("COUNT", count)
                .divisor("INNER", inner)
                .size("VALUES_STEP0", strides[0])
                .size("VALUES_STEP1", strides[1])
                .size("VALUES_STEP2", strides[2]);
            let launch = values
                .into_iter()
                .fold(launch, |launch, values| launch.input("values", dtype.unsigned(), values.1));
            launch.run(context, len.div_ceil(strip) * ranges, group)?;
        }
        launch("FINISH", planes - 1).output("out", dtype.unsigned(), out).run_for_each(context, bins)
    }
}
