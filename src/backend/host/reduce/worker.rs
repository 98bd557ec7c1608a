//! Carries out one thread's share of reductions and scans.

use std::ops::Range;

use smallvec::SmallVec;

use super::combiner::Combiner;
use super::stages::{Stage, Staged};
use super::states::States;
use crate::backend::host::interp::machine::Machine;
use crate::backend::host::interp::walk::{Walk, Walks};
use crate::backend::host::memory::scratch::Scratch;
use crate::backend::host::simd::chain::RING;
use crate::backend::host::simd::chunks::{CHUNK, Source};
use crate::backend::host::simd::moves::{self, Rect};
use crate::ir::{Kind, Reduction, ReductionMode, SHORT_AXIS, Store, Value};
use crate::op::Op;

/// Elements per block, and blocks or rows that are combined one after the other.
pub(crate) const BLOCK: usize = 1024;
pub(crate) const RUN: usize = 16;
/// Room for one per-row value, repeated along the rows of a block.
pub(super) const SPREAD_BYTES: usize = 4 * BLOCK * 16;

/// One segment of a block of rows.
pub(super) struct Unit {
    pub rows: Range<usize>,
    pub positions: Range<usize>,
    /// Its range in the walks of per-row accesses.
    pub index: Range<usize>,
}

/// All methods have the conditions of [`Machine::run_and_store`] for their unit.
pub(super) struct Worker<'a> {
    pub staged: &'a Staged,
    pub machine: Machine<'a>,
    pub combiners: Vec<Combiner<'a>>,
    pub walks: Walks,
    /// Room for per-row values repeated along their rows.
    pub spread: Scratch,
    pub rows: usize,
    pub axis_len: usize,
    /// Whether the only reduction adds up the result of a chain.
    pub is_summed: bool,
}

#[allow(clippy::missing_safety_doc)]
impl<'a> Worker<'a> {
    fn states(&self, parts: &[crate::ir::Value]) -> States<'static> {
        States::borrowed(parts.iter().map(|&part| self.machine.get(part)))
    }

    fn publish(&mut self, reduction: usize, states: &States<'_>) {
        self.staged.results[reduction]
            .iter()
            .for_each(|&(value, part)| self.machine.set(value, states.parts[part]));
    }

    /// Runs a stage's per-row code. Its results serve elements as they are, unless they vary by row.
    unsafe fn run_rows(&mut self, stage: &Stage, unit: &Unit) {
        // SAFETY: the caller's promise.
        unsafe { self.machine.run(stage.per_row.clone(), &self.walks, unit.index.clone(), None) };
        stage.spreads.iter().for_each(|&(row, elements)| self.machine.set(elements, self.machine.get(row)));
        for &reduction in &stage.reductions {
            self.combiners[reduction].identity = self.states(&self.staged.reductions[reduction].identity);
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

    /// Finishes rows from the totals of their reductions.
    unsafe fn store_totals(&mut self, totals: &[States<'_>], unit: &Unit) {
        totals.iter().enumerate().for_each(|(reduction, total)| self.publish(reduction, total));
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&self.staged.stages[1], unit);
            self.store(&self.staged.row_stores, &unit.index);
        }
    }

    /// Some rows' whole rows as one block, which stays at hand through all stages.
    pub unsafe fn whole_rows(&mut self, unit: &Unit, is_alone: bool) {
        let (staged, rows, axis_len) = (self.staged, unit.rows.len(), self.axis_len);
        let range = unit.rows.start * axis_len..unit.rows.end * axis_len;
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
                            cols: axis_len,
                            row_stride: 1,
                            col_stride: 0,
                        };
                        moves::gather(&rect, size, spare);
                        self.machine.set(elements, Source { start: spare, step: CHUNK * size });
                        spare = spare.add(SPREAD_BYTES);
                    }
                }
                if stage.reductions.is_empty() {
                    // Rows first, as the last store is the one that may overwrite an input.
                    self.store(&staged.row_stores, &unit.index);
                    return self.finish_elements(stage, &range);
                }
                self.run_elements(stage, &range);
                for &number in &stage.reductions {
                    let reduction = &staged.reductions[number];
                    let (inputs, start) = (self.states(&reduction.inputs), self.states(&reduction.start));
                    let combiner = &mut self.combiners[number];
                    let result = match reduction.mode {
                        ReductionMode::Total
                            if axis_len <= SHORT_AXIS && combiner.native_for(&inputs).is_none() =>
                        {
                            combiner.reduce_in_turn(&inputs, rows, axis_len)
                        }
                        ReductionMode::Total => combiner.reduce_elements(&inputs, rows, axis_len, is_alone),
                        mode => {
                            let [scanned, _] = combiner.scan(
                                &inputs,
                                rows,
                                axis_len,
                                &start,
                                mode == ReductionMode::Inclusive,
                            );
                            scanned
                        }
                    };
                    let result = if rows == 1 && reduction.mode == ReductionMode::Total {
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

    /// One segment of one row, a block at a time. Blocks also end at each multiple of `row`.
    pub unsafe fn long_row(&mut self, unit: &Unit, block: usize, row: usize) {
        let (staged, first) = (self.staged, unit.rows.start * self.axis_len);
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&staged.stages[0], unit);
            let mut totals: Vec<States<'a>> =
                staged.reductions.iter().map(|reduction| self.states(&reduction.start)).collect();
            // Where order is free, blocks or their totals are set side by side, and reduced once at the end.
            let mut columns: Vec<Option<States<'a>>> = totals.iter().map(|_| None).collect();
            let mut widths: SmallVec<[usize; 4]> = SmallVec::from_elem(0, totals.len());
            let (mut start, end) = (first + unit.positions.start, first + unit.positions.end);
            while start < end {
                let range = start..end.min(start + block.min(row - start % row));
                start = range.end;
                self.machine.lookahead.aim(&self.walks, &range);
                self.machine.sums = self.is_summed && range.len() == block;
                self.run_elements(&staged.stages[0], &range);
                for (number, reduction) in staged.reductions.iter().enumerate() {
                    let (inputs, combiner) = (self.states(&reduction.inputs), &mut self.combiners[number]);
                    if reduction.mode != ReductionMode::Total {
                        let (through, store) =
                            (reduction.mode == ReductionMode::Inclusive, staged.element_stores[0]);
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
                    } else if combiner.native_for(&inputs).is_some() {
                        let len = if self.machine.has_summed() { RING * CHUNK } else { range.len() };
                        combiner.reduce_into(&inputs, len, &mut columns[number], widths[number]);
                        widths[number] += 1;
                    } else if reduction.commutative
                        && range.len() == block
                        && combiner.native.is_none()
                        && combiner.locator.is_none()
                    {
                        columns[number] = Some(combiner.extend(
                            columns[number].as_ref(),
                            &inputs,
                            block,
                            &mut self.machine.lookahead,
                        ));
                        widths[number] = block;
                    } else {
                        let total = combiner.reduce_elements(&inputs, 1, range.len(), true);
                        totals[number] = combiner.join(&totals[number], &total, 1);
                    }
                }
            }
            for (((total, columns), width), combiner) in
                totals.iter_mut().zip(columns).zip(widths).zip(&mut self.combiners)
            {
                if let Some(columns) = columns.map(|columns| combiner.close(columns, width)) {
                    let reduced = combiner.reduce(&columns, 1, width, true);
                    *total = combiner.join(&reduced, total, 1);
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

    /// The walk through memory that a value is loaded from, if it is.
    fn walk_of(&self, value: Value) -> Option<&Walk> {
        let Kind::Load(access) = self.staged.code.instrs[value.index()].kind else { return None };
        Some(&self.walks[access as usize]).filter(|walk| walk.has_buffer)
    }

    /// Each reduction's states for a run of positions in one loop, if all take their elements as they lie,
    /// or times a weight for each position.
    unsafe fn run_in_place(&self, unit: &Unit, positions: Range<usize>) -> Option<SmallVec<[States<'a>; 2]>> {
        let in_place = |(reduction, combiner): (&Reduction, &Combiner<'a>)| {
            let (element, load) =
                (reduction.inputs[combiner.column_input()?], |value: Value| self.walk_of(value));
            let (elements, weights) = match self.staged.code.instrs[element.index()].kind {
                Kind::Apply(Op::Mul, [a, b, _]) if combiner.weighted_sum.is_some() => {
                    match (load(a)?, load(b)?) {
                        (weights, elements) | (elements, weights) if weights.run().1 == 0 => {
                            (elements, Some(weights))
                        }
                        _ => return None,
                    }
                }
                _ => (load(element)?, None),
            };
            let ranges = positions.clone().map(|position| self.at_position(unit, position));
            let rows: SmallVec<[Source; RUN]> =
                ranges.clone().map(|range| elements.in_place(&range)).collect::<Option<_>>()?;
            let weight = |range: Range<usize>| {
                let (start, cols_left, _) = weights?.locate(range.start);
                (cols_left >= range.len()).then_some(start.cast_const())
            };
            let weights: SmallVec<[_; RUN]> =
                ranges.filter(|_| weights.is_some()).map(weight).collect::<Option<_>>()?;
            Some((rows, weights))
        };
        let rows: SmallVec<[_; 2]> =
            self.staged.reductions.iter().zip(&self.combiners).map(in_place).collect::<Option<_>>()?;
        // SAFETY: the caller's promise.
        let reduction = |((rows, weights), combiner): (&(SmallVec<_>, SmallVec<_>), &Combiner<'a>)| unsafe {
            combiner.reduce_columns(None, (rows, weights), unit.rows.len(), true)
        };
        Some(rows.iter().zip(&self.combiners).map(reduction).collect())
    }

    /// Each reduction's states after some positions, which a scan also stores.
    unsafe fn run_across(&mut self, unit: &Unit, positions: Range<usize>) -> SmallVec<[States<'a>; 2]> {
        let (staged, len) = (self.staged, unit.rows.len());
        let start = |reduction: &Reduction| {
            (reduction.mode != ReductionMode::Total).then(|| self.states(&reduction.start))
        };
        let mut runs: SmallVec<[Option<States<'a>>; 2]> = staged.reductions.iter().map(start).collect();
        // SAFETY: the caller's promise.
        unsafe {
            for position in positions {
                let range = self.at_position(unit, position);
                self.machine.lookahead.aim(&self.walks, &range);
                self.run_elements(&staged.stages[0], &range);
                for (number, (reduction, run)) in staged.reductions.iter().zip(&mut runs).enumerate() {
                    let inputs = self.states(&reduction.inputs);
                    let after = self.combiners[number].extend(
                        run.as_ref(),
                        &inputs,
                        len,
                        &mut self.machine.lookahead,
                    );
                    if reduction.mode != ReductionMode::Total {
                        self.store_scanned(
                            run.as_ref()
                                .filter(|_| reduction.mode == ReductionMode::Exclusive)
                                .unwrap_or(&after),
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
    pub unsafe fn across(&mut self, unit: &Unit) {
        let (staged, end) = (self.staged, unit.positions.end);
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&staged.stages[0], unit);
            if staged.row_stores.is_empty() {
                return drop(self.run_across(unit, unit.positions.clone()));
            }
            // Finished runs wait here to be combined pairwise, like the bits of a counter.
            let mut waiting: Vec<Vec<States<'a>>> = staged.reductions.iter().map(|_| Vec::new()).collect();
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
