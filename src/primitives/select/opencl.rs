//! Radix selection; see `select.cl`.

use crate::backend::opencl::{DeviceBuffer, kernel_file};
use crate::device::OpenClCall;
use crate::dtype::DType;
use crate::error::Result;
use crate::op::End;
use crate::primitives::order::ordering_towards;

/// Elements per work-item in a tile.
const ITEMS: usize = 8;
/// Up to this length, one group handles a whole lane more quickly than a launch for each digit would.
const MAX_WHOLE: usize = 1 << 16;
/// The shortest strip that is worth a group.
const MIN_STRIP: usize = 1 << 14;

/// With `rising_to`, runs [`Extremes`](super::Extremes): the keys grow towards that end, and the smallest are kept.
/// Without it, runs [`Neighbours`](super::Neighbours).
///
/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    rising_to: Option<End>,
    OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
) -> Result<()> {
    let (dtype, rows, limits) = (call.inputs[0].dtype, &call.inputs[0].layout, &context.limits);
    let (per_lane, ranks) = if rising_to.is_some() { (1, 1) } else { (call.shape()[1], 2usize) };
    let (jobs, len, raw, passes) = (rows.shape[0] * per_lane, rows.shape[1], dtype.unsigned(), dtype.size());
    let strip = if len <= MAX_WHOLE {
        len
    } else {
        len.div_ceil((4 * limits.compute_units / jobs).max(1)).max(MIN_STRIP)
    };
    let strips = len.div_ceil(strip);
    // Each group size needs a program of its own, so only a few sizes are used.
    let group = limits.group().min(match strip {
        ..=2048 => 64,
        _ if strips == 1 && jobs <= limits.compute_units => 1024,
        _ if strip <= MIN_STRIP => 256,
        _ => 512,
    });

    let scratch =
        |len: usize| DeviceBuffer::allocate(context, if strips > 1 { len } else { 0 }, size_of::<u32>());
    let (counts, tallies) = (scratch(jobs * passes * ranks * 256)?, scratch(2 * jobs * strips)?);
    let launch = ordering_towards(
        kernel_file!("order", "group_scan", "select"),
        dtype,
        rising_to.unwrap_or(End::Largest),
    )
    .define("RANKS", ranks)
    .define("ITEMS", ITEMS)
    .define("WHOLE", strips == 1)
    .input("x", raw, inputs[0])
    .output("counts", DType::U32, &counts)
    .output("out", raw, outputs.buffers[0])
    .value("x_offset", rows.offset)
    .size("LANE", len)
    .size("STRIP", strip)
    .divisor("STRIPS", strips)
    .divisor("PER_LANE", per_lane);
    let (launch, last_stage) = match call.inputs.get(1) {
        Some(ranks) => {
            let launch =
                launch.input("ranks", DType::U32, inputs[1]).value("ranks_offset", ranks.layout.offset);
            (
                launch
                    .size("RANKS_STEP0", ranks.layout.strides[0])
                    .size("RANKS_STEP1", ranks.layout.strides[1]),
                passes + 1,
            )
        }
        None => {
            let launch = launch.output("positions", DType::I64, outputs.buffers[1]).output(
                "tallies",
                DType::U32,
                &tallies,
            );
            (launch.value("K", call.shape()[1]), passes + 2)
        }
    };
    let mut stages = if strips == 1 { last_stage } else { 0 }..=last_stage;
    // SAFETY: the caller's promise; the other buffers have just been sized.
    stages.try_for_each(|stage| unsafe {
        launch.clone().value("stage", stage).run(context, jobs * strips, group)
    })
}
