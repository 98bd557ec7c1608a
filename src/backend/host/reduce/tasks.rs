//! Cuts folds and scans into tasks and blocks.
//!
//! A block's vectors run either along lanes or across rows, whichever memory does. How lanes are cut
//! depends on the kernel alone, so results have the same bits at any number of threads.

use smallvec::SmallVec;

use super::columns;
use super::combiner::Combiner;
use super::native::Native;
use super::stages::Staged;
use super::states::Banks;
use super::worker::{BLOCK, RUN, SPREAD_BYTES, Unit, Worker};
use crate::backend::host::interp::lookahead::{Lookahead, ahead};
use crate::backend::host::interp::machine::Machine;
use crate::backend::host::interp::map::task_len;
use crate::backend::host::interp::program::Program;
use crate::backend::host::interp::walk::{SharedWalks, Walk, Walks};
use crate::backend::host::memory::scratch::Scratch;
use crate::backend::host::runtime::parallel::{self, piece};
use crate::backend::host::simd::chunks::CHUNK;
use crate::backend::host::simd::non_temporal;
use crate::error::Result;
use crate::ir::{Access, Function, Kernel, Mode, SHORT_LANE};
use crate::op::Op;

/// The longest lane that is kept in the cache between a fold and the work after it.
pub(crate) const LONGEST_HELD_LANE: usize = 1 << 15;
/// The pieces in which a native loop takes a long lane.
pub(crate) const NATIVE_BLOCK: usize = 4 * BLOCK;
pub(crate) const NATIVE_SEGMENT: usize = RUN * NATIVE_BLOCK;
/// Fewer rows than this make poor vectors.
pub(crate) const MIN_ACROSS: usize = 32;
/// Lanes that are taken side by side are never cut shorter than this.
pub(crate) const MIN_ACROSS_SEGMENT: usize = 256;

fn is_across(kernel: &Kernel) -> bool {
    // A native loop takes all but the shortest lanes in turn more quickly than they can be gathered.
    let most = if is_native(kernel) && !kernel.is_scan() { SHORT_LANE / 2 } else { SHORT_LANE };
    kernel.rows() >= MIN_ACROSS
        && (kernel.runs_across() || kernel.lane_len() <= most)
        && !kernel.holds_lanes()
}

fn is_native(kernel: &Kernel) -> bool {
    kernel.code.folds.iter().all(|fold| Native::of(&fold.combine).is_some())
}

/// The length of the segments that `kernel`'s lanes should be cut into, if they should.
pub(crate) fn segment(kernel: &Kernel) -> Option<usize> {
    let (rows, lane) = (kernel.rows(), kernel.lane_len());
    let segment = if kernel.holds_lanes() {
        lane
    } else if !is_across(kernel) {
        if kernel.is_scan() || is_native(kernel) { NATIVE_SEGMENT } else { RUN * BLOCK }
    } else {
        // Enough tasks for many cores, each long enough that its partial states count for little. A scan
        // reads everything twice once it is cut, and adds up rounding errors while it is not.
        let (tasks, longest) = if kernel.is_scan() { (4, 4096) } else { (64, usize::MAX) };
        let per_task =
            (lane.saturating_mul(rows.div_ceil(BLOCK)) / tasks).max(task_len(kernel) / rows.min(BLOCK));
        per_task.clamp(MIN_ACROSS_SEGMENT, longest).next_power_of_two()
    };
    (segment < lane).then_some(segment)
}

/// # Safety
/// As for [`crate::backend::host::run`].
pub(crate) unsafe fn run(kernel: &Kernel, buffers: &[*mut u8]) -> Result<()> {
    let staged = Staged::new(kernel);
    let cuts: Vec<_> =
        staged.stages.iter().flat_map(|stage| [stage.per_row.start, stage.per_element.start]).collect();
    let program = Program::new(&staged.code, staged.kept.iter().copied(), &cuts);
    let compile = |function: &Function| Program::new(&function.code, function.results.iter().copied(), &[]);
    let combiners: Vec<_> = staged.folds.iter().map(|fold| compile(&fold.combine)).collect();
    // With no temporaries to keep in the cache, longer blocks only save overhead.
    let is_summed = !kernel.holds_lanes() && kernel.lane_len() > 8 * BLOCK && ends_in_sum(&staged, &program);
    let block = if is_summed {
        8 * BLOCK
    } else if is_native(kernel)
        && !staged.stages.iter().any(|stage| program.has_loops(stage.per_element.clone()))
    {
        NATIVE_BLOCK
    } else {
        BLOCK
    };
    let (rows, lane, segment, across) =
        (kernel.rows(), kernel.lane_len(), kernel.segment_len(), is_across(kernel));
    let mut walks: Walks =
        kernel.accesses.iter().map(|access| walk(kernel, access, buffers, across)).collect();
    // SAFETY: the caller's promise; the copies outlive the walks' last use.
    let _copies = unsafe { Walk::lengthen_all(&mut walks, kernel) };
    let may_follow_rows = block == NATIVE_BLOCK && !kernel.is_scan() && !kernel.holds_lanes();
    let row = may_follow_rows.then(|| sliced_row(kernel, &walks)).flatten().unwrap_or(usize::MAX);
    let is_uncut = kernel.segments() == 1;
    // Each position costs a few calls per fold, so wide vectors win even where they leave the first-level cache.
    let width = 2 * program.block_len().min(BLOCK);
    let (block_rows, capacity) = match lane {
        _ if across => (width.min(rows.next_multiple_of(CHUNK)), width),
        _ if lane <= block && is_uncut => (if row == lane { 1 } else { block / lane }, block),
        _ if kernel.holds_lanes() => (1, lane),
        _ => (1, if kernel.is_scan() { 4 * BLOCK } else { block }),
    };
    let blocks = rows.div_ceil(block_rows);
    let units = blocks * kernel.segments();
    // Rows that lie between each other go to one task, which then finds all but the first in the cache.
    let least = if !across && kernel.runs_across() { blocks } else { 1 };
    let per_task = match kernel.len() < 2 * task_len(kernel) {
        true => units,
        false => (task_len(kernel) / (block_rows.min(rows) * segment)).max(least),
    };
    // A scan's own loop writes its output faster than a copy that bypasses the cache would.
    if !kernel.is_scan() {
        Walk::bypass_all(&mut walks, kernel, buffers);
    }
    let walks = SharedWalks(walks);

    parallel::try_share(units.div_ceil(per_task), &|tasks| {
        // Each row of a block may be padded with one more state.
        let banks = Banks::new(&staged.folds, capacity + block_rows, bank_count(kernel, across, capacity))?;
        let mut machine = Machine::new(&program, capacity)?;
        if kernel.len() > 2 * task_len(kernel) {
            machine.lookahead =
                Lookahead::new(if across { rows } else { ahead(capacity, is_summed) }, program.streams());
        }
        let combiners = staged.folds.iter().zip(&combiners).map(|(fold, program)| {
            let mut combiner = Combiner::new(&fold.combine, program, capacity, &banks)?;
            combiner.commutative = fold.commutative;
            combiner.moments = (fold.is_moments && lane > SHORT_LANE)
                .then(|| columns::moments(staged.code.dtype(fold.inputs[1])));
            Ok(combiner)
        });
        let spreads = staged.stages.iter().map(|stage| stage.spreads.len()).sum::<usize>();
        let (combiners, spread) = (
            combiners.collect::<Result<_>>()?,
            Scratch::new(if block_rows > 1 && !across { spreads * SPREAD_BYTES } else { 0 })?,
        );
        let mut worker =
            Worker { staged: &staged, machine, combiners, walks: walks.get(), spread, rows, lane, is_summed };
        for unit in tasks.flat_map(|task| piece(task, per_task, units)) {
            let (block, number) = (piece(unit % blocks, block_rows, rows), unit / blocks);
            let unit = Unit {
                index: number * rows + block.start..number * rows + block.end,
                rows: block,
                positions: piece(number, segment, lane),
            };
            // SAFETY: the caller's promise; units are disjoint, and each fits the capacity or is cut to.
            unsafe {
                match across {
                    true => worker.across(&unit),
                    false if lane <= capacity && is_uncut => worker.whole_lanes(&unit, block_rows == 1),
                    false => worker.long_lane(&unit, capacity, row),
                }
            }
        }
        non_temporal::finish();
        Ok(())
    })
}

/// The most vectors of states that a [`Worker`] holds at a time.
fn bank_count(kernel: &Kernel, across: bool, capacity: usize) -> usize {
    /// What a step of a tree works with; a scan's way back up takes the most.
    const TEMPORARY: usize = 8;
    /// A fold's total so far, and its run or columns that are under way.
    const PER_FOLD: usize = 2;
    let levels = |len: usize| len.next_power_of_two().ilog2() as usize;
    let for_trees = match (kernel.is_scan(), across) {
        // Finished runs wait to be combined pairwise, one for each level.
        (false, true) => 1 + levels(kernel.segment_len().div_ceil(RUN)),
        // Each level of a scan keeps its even states, its odd ones and their pairs.
        (true, false) => 3 * levels(capacity.min(kernel.segment_len())),
        _ => 0,
    };
    TEMPORARY + kernel.code.folds.len() * (PER_FOLD + for_trees)
}

/// The length of an input's rows, if they are long and lie apart. A block that keeps to one is read in place.
fn sliced_row(kernel: &Kernel, walks: &[Walk]) -> Option<usize> {
    let inputs = kernel.accesses.iter().zip(walks).filter(|(access, _)| kernel.is_per_element(access));
    let runs = inputs.map(|(_, walk)| walk.run());
    runs.filter(|&(len, stride)| stride == 1 && (BLOCK / 2..kernel.len()).contains(&len))
        .map(|run| run.0)
        .min()
}

/// Whether the only fold adds up the result of a chain, which can then do that as it goes.
fn ends_in_sum(staged: &Staged, program: &Program) -> bool {
    let [fold] = &staged.folds[..] else { return false };
    let is_sum = fold.inputs.len() == 1 && matches!(fold.combine.partwise(), Some((Op::Add, _)));
    let end = staged.stages[0].per_element.end;
    is_sum && fold.mode == Mode::Total && fold.inputs[0].index() + 1 == end && program.is_one_chain()
}

/// Per-row accesses are walked by segment and row; the others by row and position, or the reverse.
fn walk(kernel: &Kernel, access: &Access, buffers: &[*mut u8], across: bool) -> Walk {
    let axes: SmallVec<[_; 6]> = kernel.shape.iter().copied().zip(access.strides.iter().copied()).collect();
    let (rows, lane) = axes.split_at(kernel.row_rank());
    let segments = [(kernel.segments(), access.segment_stride)];
    let order = match (kernel.is_per_element(access), across) {
        (false, _) => [&segments, rows],
        (true, true) => [lane, rows],
        (true, false) => [rows, lane],
    };
    Walk::of(kernel, access, buffers, order.into_iter().flatten().copied())
}
