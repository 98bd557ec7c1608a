//! Cuts folds and scans into tasks and blocks.
//!
//! A block's vectors run either along lanes or across rows, whichever memory does. How lanes are cut
//! depends on the shape and strides alone, so results have the same bits at any number of threads.

use std::ops::Range;

use smallvec::SmallVec;

use super::chain::RING;
use super::columns;
use super::combiner::{Banks, Combiner, States};
use super::lookahead::{Lookahead, ahead};
use super::loops::{CHUNK, Source};
use super::machine::{Machine, Program, Scratch};
use super::map::task_len;
use super::moves::{self, Rect};
use super::native::Native;
use super::parallel::{self, piece};
use super::stages::{Stage, Staged};
use super::walk::{SharedWalks, Walk, Walks};
use crate::kernel::{Access, Fold, Function, Kernel, Kind, Mode, SHORT_LANE, Store};
use crate::op::Op;

/// The longest lane that is kept in the cache between a fold and the work after it.
pub(crate) const LONGEST_HELD_LANE: usize = 1 << 15;
/// Elements per block, and blocks or rows that are combined one after the other.
const BLOCK: usize = 1024;
const RUN: usize = 16;
/// Fewer rows than this make poor vectors.
const MIN_ACROSS: usize = 32;

fn is_across(kernel: &Kernel) -> bool {
    kernel.rows() >= MIN_ACROSS
        && (kernel.runs_across() || kernel.lane_len() <= SHORT_LANE)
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
        RUN * BLOCK * if kernel.is_scan() || is_native(kernel) { 4 } else { 1 }
    } else {
        // Enough tasks for many cores, each long enough that its partial states count for little. A scan
        // reads everything twice once it is cut, and adds up rounding errors while it is not.
        let (tasks, longest) = if kernel.is_scan() { (4, 4096) } else { (64, usize::MAX) };
        let per_task =
            (lane.saturating_mul(rows.div_ceil(BLOCK)) / tasks).max(task_len(kernel) / rows.min(BLOCK));
        per_task.clamp(256, longest).next_power_of_two()
    };
    (segment < lane).then_some(segment)
}

/// # Safety
/// As for [`super::run`].
pub(super) unsafe fn run(kernel: &Kernel, buffers: &[*mut u8]) {
    let staged = Staged::new(kernel);
    let cuts: Vec<_> =
        staged.stages.iter().flat_map(|stage| [stage.per_row.start, stage.per_element.start]).collect();
    let program = Program::new(&staged.code, staged.kept.iter().copied(), &cuts);
    let compile = |function: &Function| Program::new(&function.code, function.results.iter().copied(), &[]);
    let combiners: Vec<_> = staged.folds.iter().map(|fold| compile(&fold.combine)).collect();
    // With no temporaries to keep in the cache, longer blocks only save overhead.
    let is_summed = !kernel.holds_lanes() && kernel.lane_len() > 4 * BLOCK && ends_in_sum(&staged, &program);
    let block = if is_native(kernel) && (!program.has_loops() || is_summed) { 4 * BLOCK } else { BLOCK };
    let (rows, lane, segment, across) =
        (kernel.rows(), kernel.lane_len(), kernel.segment_len(), is_across(kernel));
    let is_uncut = kernel.segments() == 1;
    // Each position costs a few calls per fold, so wide vectors win even where they leave the first-level cache.
    let width = 2 * program.block_len().min(BLOCK);
    let (block_rows, capacity) = match lane {
        _ if across => (width.min(rows.next_multiple_of(CHUNK)), width),
        _ if lane <= block && is_uncut => (block / lane, block),
        _ if kernel.holds_lanes() => (1, lane),
        _ => (1, if kernel.is_scan() { 4 * BLOCK } else { block }),
    };
    let blocks = rows.div_ceil(block_rows);
    let units = blocks * kernel.segments();
    // Rows that lie between each other go to one task, which then finds all but the first in the cache.
    let least = if !across && kernel.runs_across() { blocks } else { 1 };
    let per_task = (task_len(kernel) / (block_rows.min(rows) * segment)).max(least);
    let walks =
        SharedWalks(kernel.accesses.iter().map(|access| walk(kernel, access, buffers, across)).collect());

    parallel::share(units.div_ceil(per_task), &|tasks| {
        let banks = Banks::new(capacity);
        let mut machine = Machine::new(&program, capacity);
        if kernel.len() > 2 * task_len(kernel) {
            machine.lookahead =
                Lookahead::new(if across { rows } else { ahead(capacity, is_summed) }, program.streams());
        }
        let combiners = staged.folds.iter().zip(&combiners).map(|(fold, program)| {
            let mut combiner = Combiner::new(&fold.combine, program, capacity, &banks);
            combiner.commutative = fold.commutative;
            combiner.moments = (fold.is_moments && lane > SHORT_LANE)
                .then(|| columns::moments(staged.code.dtype(fold.inputs[1])));
            combiner
        });
        let spreads = staged.stages.iter().map(|stage| stage.spreads.len()).sum::<usize>();
        let (combiners, spread) = (
            combiners.collect(),
            Scratch::new(if block_rows > 1 && !across { spreads * SPREAD_BYTES } else { 0 }),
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
                    false => worker.long_lane(&unit, capacity),
                }
            }
        }
    });
}

/// Whether the only fold adds up the result of a chain, which can then do that as it goes.
fn ends_in_sum(staged: &Staged, program: &Program) -> bool {
    let [fold] = &staged.folds[..] else { return false };
    let is_sum =
        matches!(fold.combine.code.instrs[..], [_, _, last] if matches!(last.kind, Kind::Apply(Op::Add, _)));
    let end = staged.stages[0].per_element.end;
    is_sum && fold.mode == Mode::Total && fold.inputs[0].index() + 1 == end && program.is_one_chain()
}

const SPREAD_BYTES: usize = 4 * BLOCK * 16;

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

/// One segment of a block of rows.
struct Unit {
    rows: Range<usize>,
    positions: Range<usize>,
    /// Its range in the walks of per-row accesses.
    index: Range<usize>,
}

/// All methods have the conditions of [`Machine::run_and_store`] for their unit.
struct Worker<'a> {
    staged: &'a Staged,
    machine: Machine<'a>,
    combiners: Vec<Combiner<'a>>,
    walks: Walks,
    /// Room for per-row values repeated along their lanes.
    spread: Scratch,
    rows: usize,
    lane: usize,
    /// See [`ends_in_sum`].
    is_summed: bool,
}

#[allow(clippy::missing_safety_doc)]
impl<'a> Worker<'a> {
    fn states(&self, parts: &[crate::kernel::Value]) -> States<'static> {
        States::borrowed(parts.iter().map(|&part| self.machine.get(part)))
    }

    fn publish(&mut self, fold: usize, states: &States<'_>) {
        self.staged.results[fold]
            .iter()
            .for_each(|&(value, part)| self.machine.set(value, states.parts[part]));
    }

    /// Runs a stage's per-row code. Its results serve elements as they are, unless they vary by row.
    unsafe fn run_rows(&mut self, stage: &Stage, unit: &Unit) {
        // SAFETY: the caller's promise.
        unsafe { self.machine.run(stage.per_row.clone(), &self.walks, unit.index.clone(), None) };
        stage.spreads.iter().for_each(|&(row, elements)| self.machine.set(elements, self.machine.get(row)));
        for &fold in &stage.folds {
            self.combiners[fold].identity = self.states(&self.staged.folds[fold].identity);
        }
    }

    unsafe fn run_elements(&mut self, stage: &Stage, range: &Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { self.machine.run(stage.per_element.clone(), &self.walks, range.clone(), None) }
    }

    unsafe fn store(&self, stores: &[Store], range: &Range<usize>) {
        // SAFETY: the caller's promise.
        stores.iter().for_each(|store| unsafe {
            self.walks[store.access].write(range.clone(), self.machine.get(store.value))
        });
    }

    unsafe fn finish_elements(&mut self, stage: &Stage, range: &Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe {
            self.machine.run_and_store(
                stage.per_element.clone(),
                &self.staged.element_stores,
                &self.walks,
                range.clone(),
            )
        }
    }

    /// Finishes a scan's elements from its states.
    unsafe fn store_scanned(&mut self, states: &States<'_>, range: &Range<usize>) {
        self.publish(0, states);
        // SAFETY: the caller's promise.
        unsafe { self.finish_elements(&self.staged.stages[1], range) }
    }

    /// Finishes rows from the totals of their folds.
    unsafe fn store_totals(&mut self, totals: &[States<'_>], unit: &Unit) {
        totals.iter().enumerate().for_each(|(fold, total)| self.publish(fold, total));
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&self.staged.stages[1], unit);
            self.store(&self.staged.row_stores, &unit.index);
        }
    }

    /// Some rows' whole lanes as one block, which stays at hand through all stages.
    unsafe fn whole_lanes(&mut self, unit: &Unit, is_alone: bool) {
        let (staged, rows, lane) = (self.staged, unit.rows.len(), self.lane);
        let range = unit.rows.start * lane..unit.rows.end * lane;
        let mut results: SmallVec<[States<'a>; 4]> = SmallVec::new();
        let mut spare = self.spread.start;
        self.machine.lookahead.aim(&self.walks, &range);
        // SAFETY: the caller's promise; there is room to spread each value when rows share a block.
        unsafe {
            for stage in &staged.stages {
                self.run_rows(stage, unit);
                for &(row, elements) in &stage.spreads {
                    let (source, size) = (self.machine.get(row), staged.code.dtype(row).size());
                    if source.step > 0 {
                        let rect = Rect {
                            start: source.start.cast_mut(),
                            rows,
                            cols: lane,
                            row_stride: 1,
                            col_stride: 0,
                        };
                        moves::gather(&rect, size, spare);
                        self.machine.set(elements, Source { start: spare, step: CHUNK * size });
                        spare = spare.add(SPREAD_BYTES);
                    }
                }
                if stage.folds.is_empty() {
                    // Rows first, as the last store is the one that may overwrite an input.
                    self.store(&staged.row_stores, &unit.index);
                    return self.finish_elements(stage, &range);
                }
                self.run_elements(stage, &range);
                for &number in &stage.folds {
                    let fold = &staged.folds[number];
                    let (inputs, start) = (self.states(&fold.inputs), self.states(&fold.start));
                    let combiner = &mut self.combiners[number];
                    let result = match fold.mode {
                        Mode::Total
                            if lane <= SHORT_LANE
                                && (combiner.native.is_none() || inputs.parts[0].step == 0) =>
                        {
                            combiner.fold_in_turn(&inputs, rows, lane)
                        }
                        Mode::Total => combiner.fold(&inputs, rows, lane, is_alone),
                        mode => {
                            let [scanned, _] =
                                combiner.scan(&inputs, rows, lane, &start, mode == Mode::Through);
                            scanned
                        }
                    };
                    let result = if rows == 1 && fold.mode == Mode::Total {
                        combiner.pick(&result, 0, [1, 1], [0, 0])
                    } else {
                        result
                    };
                    self.publish(number, &result);
                    results.push(result);
                }
            }
        }
    }

    /// One segment of one row, a block at a time.
    unsafe fn long_lane(&mut self, unit: &Unit, block: usize) {
        let (staged, first) = (self.staged, unit.rows.start * self.lane);
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&staged.stages[0], unit);
            let mut totals: Vec<States<'a>> =
                staged.folds.iter().map(|fold| self.states(&fold.start)).collect();
            // Where order is free, blocks or their totals are set side by side, and folded once at the end.
            let mut columns: Vec<Option<States<'a>>> = totals.iter().map(|_| None).collect();
            let mut widths: SmallVec<[usize; 4]> = SmallVec::from_elem(0, totals.len());
            for start in unit.positions.clone().step_by(block) {
                let range = first + start..first + unit.positions.end.min(start + block);
                self.machine.lookahead.aim(&self.walks, &range);
                self.machine.sums = self.is_summed && range.len() == block;
                self.run_elements(&staged.stages[0], &range);
                for (number, fold) in staged.folds.iter().enumerate() {
                    let (inputs, combiner) = (self.states(&fold.inputs), &mut self.combiners[number]);
                    if fold.mode != Mode::Total {
                        let (through, store) = (fold.mode == Mode::Through, staged.element_stores[0]);
                        let output = self.walks[store.access]
                            .dense(&range)
                            .filter(|_| staged.results[0][0].0 == store.value);
                        let native = through
                            .then(|| combiner.scan_natively(&inputs, 1, range.len(), &totals[number], output))
                            .flatten();
                        let [scanned, end] = native.unwrap_or_else(|| {
                            combiner.scan(&inputs, 1, range.len(), &totals[number], through)
                        });
                        totals[number] = end;
                        self.store_scanned(&scanned, &range);
                    } else if combiner.native.is_some() && inputs.parts[0].step > 0 {
                        let len = if self.machine.has_summed() { RING * CHUNK } else { range.len() };
                        combiner.fold_into(&inputs, len, &mut columns[number], widths[number]);
                        widths[number] += 1;
                    } else if fold.commutative && range.len() == block && combiner.native.is_none() {
                        columns[number] = Some(combiner.extend(
                            columns[number].as_ref(),
                            &inputs,
                            block,
                            &mut self.machine.lookahead,
                        ));
                        widths[number] = block;
                    } else {
                        let total = combiner.fold(&inputs, 1, range.len(), true);
                        totals[number] = combiner.join(&totals[number], &total, 1);
                    }
                }
            }
            for (((total, columns), width), combiner) in
                totals.iter_mut().zip(columns).zip(widths).zip(&mut self.combiners)
            {
                if let Some(columns) = columns.map(|columns| combiner.close(columns, width)) {
                    let folded = combiner.fold(&columns, 1, width, true);
                    *total = combiner.join(&folded, total, 1);
                }
            }
            self.machine.sums = false;
            if !staged.row_stores.is_empty() {
                self.store_totals(&totals, unit);
            }
        }
    }

    /// Where the position's elements of the unit's rows are in the walks.
    fn at_position(&self, unit: &Unit, position: usize) -> Range<usize> {
        position * self.rows + unit.rows.start..position * self.rows + unit.rows.end
    }

    /// Each fold's states for a run of positions in one loop, if all take their elements as they lie.
    unsafe fn run_in_place(&self, unit: &Unit, positions: Range<usize>) -> Option<SmallVec<[States<'a>; 2]>> {
        let in_place = |(fold, combiner): (&Fold, &Combiner<'a>)| {
            let element = self.staged.code.instrs[fold.inputs[combiner.column_input()?].index()];
            let Kind::Load(access) = element.kind else { return None };
            let (walk, step) = (&self.walks[access as usize], CHUNK * element.dtype.size());
            let row = |position| Some(Source { start: walk.dense(&self.at_position(unit, position))?, step });
            positions.clone().map(row).collect::<Option<SmallVec<[Source; RUN]>>>()
        };
        let rows: SmallVec<[_; 2]> =
            self.staged.folds.iter().zip(&self.combiners).map(in_place).collect::<Option<_>>()?;
        // SAFETY: the caller's promise.
        let fold = |(rows, combiner): (&SmallVec<_>, &Combiner<'a>)| unsafe {
            combiner.fold_columns(None, rows, unit.rows.len(), true)
        };
        Some(rows.iter().zip(&self.combiners).map(fold).collect())
    }

    /// Each fold's states after some positions, which a scan also stores.
    unsafe fn run_across(&mut self, unit: &Unit, positions: Range<usize>) -> SmallVec<[States<'a>; 2]> {
        let (staged, len) = (self.staged, unit.rows.len());
        let start = |fold: &Fold| (fold.mode != Mode::Total).then(|| self.states(&fold.start));
        let mut runs: SmallVec<[Option<States<'a>>; 2]> = staged.folds.iter().map(start).collect();
        // SAFETY: the caller's promise.
        unsafe {
            for position in positions {
                let range = self.at_position(unit, position);
                self.machine.lookahead.aim(&self.walks, &range);
                self.run_elements(&staged.stages[0], &range);
                for (number, (fold, run)) in staged.folds.iter().zip(&mut runs).enumerate() {
                    let inputs = self.states(&fold.inputs);
                    let after = self.combiners[number].extend(
                        run.as_ref(),
                        &inputs,
                        len,
                        &mut self.machine.lookahead,
                    );
                    if fold.mode != Mode::Total {
                        self.store_scanned(
                            run.as_ref().filter(|_| fold.mode == Mode::Before).unwrap_or(&after),
                            &range,
                        );
                    }
                    *run = Some(after);
                }
            }
            runs.into_iter()
                .flatten()
                .zip(&mut self.combiners)
                .map(|(run, combiner)| combiner.close(run, len))
                .collect()
        }
    }

    /// One segment of a block of rows, a position at a time.
    unsafe fn across(&mut self, unit: &Unit) {
        let (staged, end) = (self.staged, unit.positions.end);
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&staged.stages[0], unit);
            if staged.row_stores.is_empty() {
                return drop(self.run_across(unit, unit.positions.clone()));
            }
            // Finished runs wait here to be combined pairwise, like the bits of a counter.
            let mut waiting: Vec<Vec<States<'a>>> = staged.folds.iter().map(|_| Vec::new()).collect();
            for (done, first) in (1usize..).zip(unit.positions.clone().step_by(RUN)) {
                let positions = first..end.min(first + RUN);
                let runs = self
                    .run_in_place(unit, positions.clone())
                    .unwrap_or_else(|| self.run_across(unit, positions));
                for ((mut run, waiting), combiner) in
                    runs.into_iter().zip(&mut waiting).zip(&mut self.combiners)
                {
                    let carries =
                        if first + RUN >= end { waiting.len() } else { done.trailing_zeros() as usize };
                    for earlier in waiting.drain(waiting.len() - carries..).rev() {
                        run = combiner.join(&earlier, &run, unit.rows.len());
                    }
                    waiting.push(run);
                }
            }
            self.store_totals(&waiting.into_iter().flatten().collect::<Vec<_>>(), unit);
        }
    }
}
