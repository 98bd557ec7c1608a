//! Cuts reductions and scans into tasks and blocks.
//!
//! A block's vectors run either along rows or across rows, whichever follows the order in memory. How rows are cut
//! depends on the kernel alone, so results have the same bits at any number of threads.

use smallvec::SmallVec;

use super::combiner::Combiner;
use super::locate::Locator;
use super::moments::MomentLoops;
use super::native::Native;
use super::stages::Staged;
use super::states::Banks;
use super::worker::{BLOCK, RUN, SPREAD_BYTES, Unit, Worker};
use crate::backend::host::interp::lookahead::{Lookahead, ahead};
use crate::backend::host::interp::machine::Machine;
use crate::backend::host::interp::map::task_len;
use crate::backend::host::interp::program::HostProgram;
use crate::backend::host::interp::walk::{SharedWalks, Walk, Walks};
use crate::backend::host::memory::scratch::Scratch;
use crate::backend::host::runtime::parallel::{self, piece};
use crate::backend::host::simd::chunks::CHUNK;
use crate::backend::host::simd::non_temporal;
use crate::error::Result;
use crate::ir::{Access, Function, FusedKernel, ReductionMode, SHORT_AXIS, Shortcut};
use crate::op::Op;

/// The longest row that is kept in the cache between a reduction and the work after it.
pub(crate) const LONGEST_HELD_ROW: usize = 1 << 15;
/// The lengths of the blocks and of the segments in which a native loop takes a long row.
pub(crate) const NATIVE_BLOCK: usize = 4 * BLOCK;
pub(crate) const NATIVE_SEGMENT: usize = RUN * NATIVE_BLOCK;
/// Vectors across rows are used only if they have at least this many lanes, since shorter ones are inefficient.
pub(crate) const MIN_ACROSS: usize = 32;
/// The longest vector across rows. It decides the order of sums, so it is the same for all code and processors.
const MAX_LANES: usize = 2 * BLOCK;
/// With more rows than this, one position of each already makes a long vector.
const MAX_ABREAST: usize = BLOCK / 2;
/// The position of an extreme has a dedicated loop along a row, but none across rows. So with fewer rows than this,
/// gathering each row is quicker.
const MIN_LOCATED_ABREAST: usize = 12;
/// With fewer elements than this, a few rows are gathered in less time than it takes to combine their lanes.
const MIN_ABREAST_LEN: usize = 8 * BLOCK;
/// Rows that are taken side by side are never cut shorter than this.
pub(crate) const MIN_ACROSS_SEGMENT: usize = 256;
/// How many tasks to aim for when cutting rows that are taken side by side. A scan aims for few, since it reads
/// everything twice once it is cut.
const ACROSS_TASKS: usize = 64;
const ACROSS_SCAN_TASKS: usize = 4;
/// The longest segment of a scan across rows, since rounding errors add up along a segment. A few rows, whose
/// total is carried only once for each vector, get segments of [`NATIVE_SEGMENT`] elements in all.
const MAX_ACROSS_SCAN_SEGMENT: usize = 4096;
/// The block of a chain that adds up its own results. It keeps no temporaries in the cache, so it can use long blocks,
/// which have less overhead.
const SUMMED_BLOCK: usize = 8 * BLOCK;

/// How many positions of each row go into one vector; see `across`. Each lane of a full segment gets at least [`RUN`]
/// elements, which pays for combining the lanes.
fn abreast(kernel: &FusedKernel) -> usize {
    let fewest = if locates(kernel) { MIN_LOCATED_ABREAST } else { 2 };
    let suits = (fewest..=MAX_ABREAST).contains(&kernel.rows())
        && (kernel.rows() >= MIN_ACROSS || kernel.len() >= MIN_ABREAST_LEN)
        && kernel.runs_across()
        && (kernel.is_commutative() || is_running_sum(kernel));
    let fitting = (MAX_LANES / kernel.rows()).min(kernel.segment_len() / RUN);
    if suits { 1 << fitting.max(1).ilog2() } else { 1 }
}

fn is_across(kernel: &FusedKernel) -> bool {
    // A native loop reduces rows one by one more quickly than they can be gathered, unless they are very short.
    let most = if is_native(kernel) && !kernel.is_scan() { SHORT_AXIS / 2 } else { SHORT_AXIS };
    kernel.rows() * abreast(kernel) >= MIN_ACROSS
        && (kernel.runs_across() || kernel.axis_len() <= most)
        && !kernel.holds_rows()
}

fn is_native(kernel: &FusedKernel) -> bool {
    kernel.code.reductions.iter().all(|reduction| Native::of(&reduction.combine).is_some())
}

fn is_running_sum(kernel: &FusedKernel) -> bool {
    let [reduction] = &kernel.code.reductions[..] else { return false };
    reduction.mode == ReductionMode::Inclusive
        && Native::of(&reduction.combine).is_some_and(|native| native.scans.is_some())
}

fn locates(kernel: &FusedKernel) -> bool {
    kernel.code.reductions.iter().all(|reduction| matches!(reduction.shortcut, Some(Shortcut::Position(_))))
}

/// The length of the segments that `kernel`'s rows should be cut into, if they should.
pub(crate) fn segment(kernel: &FusedKernel) -> Option<usize> {
    let (rows, axis_len) = (kernel.rows(), kernel.axis_len());
    let segment = if kernel.holds_rows() {
        axis_len
    } else if !is_across(kernel) {
        if kernel.is_scan() || is_native(kernel) || locates(kernel) { NATIVE_SEGMENT } else { RUN * BLOCK }
    } else {
        // Make enough tasks for many cores, each long enough that combining its partial states costs little.
        let (tasks, longest) = if kernel.is_scan() {
            (ACROSS_SCAN_TASKS, MAX_ACROSS_SCAN_SEGMENT.max(NATIVE_SEGMENT / rows))
        } else {
            (ACROSS_TASKS, usize::MAX)
        };
        let per_task =
            (axis_len.saturating_mul(rows.div_ceil(BLOCK)) / tasks).max(task_len(kernel) / rows.min(BLOCK));
        per_task.clamp(MIN_ACROSS_SEGMENT, longest).next_power_of_two()
    };
    (segment < axis_len).then_some(segment)
}

/// # Safety
/// As for [`crate::backend::host::run`].
pub(crate) unsafe fn run(kernel: &FusedKernel, buffers: &[*mut u8]) -> Result<()> {
    let staged = Staged::new(kernel);
    let cuts: Vec<_> =
        staged.stages.iter().flat_map(|stage| [stage.per_row.start, stage.per_element.start]).collect();
    let program = HostProgram::new(&staged.code, staged.kept.iter().copied(), &cuts);
    let compile =
        |function: &Function| HostProgram::new(&function.code, function.results.iter().copied(), &[]);
    let combiners: Vec<_> = staged.reductions.iter().map(|reduction| compile(&reduction.combine)).collect();
    let is_summed =
        !kernel.holds_rows() && kernel.axis_len() > SUMMED_BLOCK && ends_in_sum(&staged, &program);
    // A row of up to `NATIVE_BLOCK` elements is taken whole, as `Direct` takes it, so that the two give the same bits.
    let fits_one_block = !kernel.is_scan() && (BLOCK + 1..=NATIVE_BLOCK).contains(&kernel.axis_len());
    let block = if is_summed {
        SUMMED_BLOCK
    } else if (is_native(kernel) || locates(kernel))
        && (fits_one_block || !staged.stages.iter().any(|stage| program.has_loops(stage.per_element.clone())))
    {
        NATIVE_BLOCK
    } else {
        BLOCK
    };
    let (rows, axis_len, segment, across) =
        (kernel.rows(), kernel.axis_len(), kernel.segment_len(), is_across(kernel));
    let mut walks: Walks =
        kernel.accesses.iter().map(|access| walk(kernel, access, buffers, across)).collect();
    // SAFETY: the caller's promise; the copies outlive the walks' last use.
    let _copies = unsafe { Walk::lengthen_all(&mut walks, kernel) };
    let may_follow_rows = block == NATIVE_BLOCK && !kernel.is_scan() && !kernel.holds_rows();
    let row = may_follow_rows.then(|| sliced_row(kernel, &walks)).flatten().unwrap_or(usize::MAX);
    let is_uncut = kernel.segments() == 1;
    let abreast = if across { abreast(kernel) } else { 1 };
    // Each vector costs a few calls per reduction, so wide ones win even where they overflow the first-level cache.
    let width = if abreast > 1 { MAX_LANES } else { MAX_LANES.min(2 * program.block_len()) };
    let (block_rows, capacity) = match axis_len {
        _ if across => (width.min(rows.next_multiple_of(CHUNK)), width),
        _ if axis_len <= block && is_uncut => (if row == axis_len { 1 } else { block / axis_len }, block),
        _ if kernel.holds_rows() => (1, axis_len),
        _ => (1, if kernel.is_scan() { 4 * BLOCK } else { block }),
    };
    let blocks = rows.div_ceil(block_rows);
    let units = blocks * kernel.segments();
    // Rows that are interleaved in memory go to one task, which then finds all but the first in the cache.
    let least = if !across && kernel.runs_across() { blocks } else { 1 };
    let per_task = match kernel.len() < 2 * task_len(kernel) {
        true => units,
        false => (task_len(kernel) / (block_rows.min(rows) * segment)).max(least),
    };
    // A scan's own loop writes its output faster than a copy that bypasses the cache would.
    if !kernel.is_scan() {
        Walk::stream_all(&mut walks, kernel, buffers);
    }
    let walks = SharedWalks(walks);

    parallel::try_share(units.div_ceil(per_task), &|tasks| {
        // Each row of a block may be padded with one more state.
        let banks =
            Banks::new(&staged.reductions, capacity + block_rows, bank_count(kernel, across, capacity))?;
        let mut machine = Machine::new(&program, capacity)?;
        if kernel.len() > 2 * task_len(kernel) {
            machine.lookahead = Lookahead::new(
                if across { rows * abreast } else { ahead(capacity, is_summed) },
                program.streams(),
            );
        }
        let combiners = staged.reductions.iter().zip(&combiners).map(|(reduction, program)| {
            let mut combiner = Combiner::new(&reduction.combine, program, capacity, &banks)?;
            combiner.commutative = reduction.commutative;
            let part = |part: usize| staged.code.dtype(reduction.inputs[part]);
            match reduction.shortcut.filter(|_| axis_len > SHORT_AXIS) {
                Some(Shortcut::Moments) => combiner.moments = Some(MomentLoops::of(part(1))),
                Some(Shortcut::Position(end)) => combiner.locator = Locator::of(end, [part(0), part(1)]),
                None => {}
            }
            Ok(combiner)
        });
        let spreads = staged.stages.iter().map(|stage| stage.spreads.len()).sum::<usize>();
        let (combiners, spread) = (
            combiners.collect::<Result<_>>()?,
            Scratch::new(if (block_rows > 1 && !across) || abreast > 1 {
                spreads * SPREAD_BYTES
            } else {
                0
            })?,
        );
        let mut worker = Worker {
            staged: &staged,
            machine,
            combiners,
            walks: walks.get(),
            spread,
            rows,
            axis_len,
            is_summed,
        };
        for unit in tasks.flat_map(|task| piece(task, per_task, units)) {
            let (block, number) = (piece(unit % blocks, block_rows, rows), unit / blocks);
            let unit = Unit {
                index: number * rows + block.start..number * rows + block.end,
                rows: block,
                positions: piece(number, segment, axis_len),
            };
            // SAFETY: the caller's promise; units are disjoint, and each fits the capacity or is cut into blocks that
            // do.
            unsafe {
                match across {
                    true => worker.across(&unit, abreast),
                    false if axis_len <= capacity && is_uncut => worker.whole_rows(&unit, block_rows == 1),
                    false => worker.long_row(&unit, capacity, row),
                }
            }
        }
        non_temporal::finish();
        Ok(())
    })
}

/// The most vectors of states that a [`Worker`] holds at a time.
fn bank_count(kernel: &FusedKernel, across: bool, capacity: usize) -> usize {
    /// The temporaries of one step of a tree. A scan needs the most, as it returns from its recursion.
    const TEMPORARY: usize = 8;
    /// One for a reduction's total so far, and one for its unfinished run or columns.
    const PER_REDUCTION: usize = 2;
    let levels = |len: usize| len.next_power_of_two().ilog2() as usize;
    let for_trees = match (kernel.is_scan(), across) {
        // Finished runs wait to be combined pairwise, one for each level.
        (false, true) => 1 + levels(kernel.segment_len().div_ceil(RUN)),
        // Each level of a scan keeps its even states, its odd ones and their pairs.
        (true, false) => 3 * levels(capacity.min(kernel.segment_len())),
        _ => 0,
    };
    TEMPORARY + kernel.code.reductions.len() * (PER_REDUCTION + for_trees)
}

/// The length of an input's dense runs, if they are long and lie apart, as the rows of a slice do. A block that stays
/// within one run is read in place.
fn sliced_row(kernel: &FusedKernel, walks: &[Walk]) -> Option<usize> {
    let inputs = kernel
        .accesses
        .iter()
        .zip(walks)
        .filter(|(access, walk)| walk.has_buffer && kernel.is_per_element(access));
    let runs = inputs.map(|(_, walk)| walk.run());
    runs.filter(|&(len, stride)| stride == 1 && (BLOCK / 2..kernel.len()).contains(&len))
        .map(|run| run.0)
        .min()
}

/// Whether the only reduction adds up the result of a chain, so that the chain can accumulate the sum itself.
fn ends_in_sum(staged: &Staged, program: &HostProgram) -> bool {
    let [reduction] = &staged.reductions[..] else { return false };
    let is_sum = reduction.inputs.len() == 1 && matches!(reduction.combine.partwise(), Some((Op::Add, _)));
    let end = staged.stages[0].per_element.end;
    is_sum
        && reduction.mode == ReductionMode::Total
        && reduction.inputs[0].index() + 1 == end
        && program.is_one_chain()
}

/// Per-row accesses are walked by segment and then row. The others are walked by row and then position, or by position
/// and then row if vectors run `across` rows.
fn walk(kernel: &FusedKernel, access: &Access, buffers: &[*mut u8], across: bool) -> Walk {
    let axes: SmallVec<[_; 6]> = kernel.shape.iter().copied().zip(access.strides.iter().copied()).collect();
    let (rows, axis_len) = axes.split_at(kernel.row_rank());
    let segments = [(kernel.segments(), access.segment_stride)];
    let order = match (kernel.is_per_element(access), across) {
        (false, _) => [&segments, rows],
        (true, true) => [axis_len, rows],
        (true, false) => [rows, axis_len],
    };
    Walk::of(kernel, access, buffers, order.into_iter().flatten().copied())
}
