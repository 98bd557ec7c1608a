//! Carries out one thread's share of reductions and scans.

use std::ops::Range;

use smallvec::SmallVec;

use super::combiner::Combiner;
use super::stages::{Stage, Staged};
use super::states::States;
use crate::backend::host::interp::machine::Machine;
use crate::backend::host::interp::walk::Walks;
use crate::backend::host::memory::scratch::Scratch;
use crate::backend::host::simd::chain::RING;
use crate::backend::host::simd::chunks::{CHUNK, Source};
use crate::backend::host::simd::moves::{self, Rect};
use crate::ir::{ReductionMode, SHORT_AXIS, Store, Value};

/// Elements per block.
pub(crate) const BLOCK: usize = 1024;
/// How many blocks or vectors are combined sequentially, before their total is combined with others.
pub(crate) const RUN: usize = 16;
/// Room for one per-row value, repeated for every element of a block.
pub(super) const SPREAD_BYTES: usize = 4 * BLOCK * 16;

/// One segment of a block of rows.
pub(super) struct Unit {
    pub rows: Range<usize>,
    pub positions: Range<usize>,
    /// The unit's range in the walks of per-row accesses.
    pub index: Range<usize>,
}

/// One thread's working state. Its unsafe methods have the conditions of [`Machine::run_and_store`] for their unit.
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
    pub fn states(&self, parts: &[Value]) -> States<'static> {
        States::borrowed(parts.iter().map(|&part| self.machine.get(part)))
    }

    fn publish(&mut self, reduction: usize, states: &States<'_>) {
        self.staged.results[reduction]
            .iter()
            .for_each(|&(value, part)| self.machine.set(value, states.parts[part]));
    }

    /// Runs a stage's per-row code, and passes the results unchanged to the per-element code. If a vector has several
    /// elements of a row, results that vary by row then need [`spread_rows`](Self::spread_rows).
    pub unsafe fn run_rows(&mut self, stage: &Stage, unit: &Unit) {
        // SAFETY: the caller's promise.
        unsafe { self.machine.run(stage.per_row.clone(), &self.walks, unit.index.clone(), None) };
        stage.spreads.iter().for_each(|&(row, elements)| self.machine.set(elements, self.machine.get(row)));
        for &reduction in &stage.reductions {
            self.combiners[reduction].identity = self.states(&self.staged.reductions[reduction].identity);
        }
    }

    /// Repeats each of a stage's per-row values that varies by row, as `pattern` says, so that there is a copy for each
    /// element of a block. The copies go to `spare`, which is advanced past them.
    pub unsafe fn spread_rows(&mut self, stage: &Stage, pattern: Rect, spare: &mut *mut u8) {
        for &(row, elements) in &stage.spreads {
            let (source, size) = (self.machine.get(row), self.staged.code.dtype(row).size());
            if source.step > 0 {
                // SAFETY: the caller's promise; the scratch memory has room for each such value of the kernel.
                unsafe { moves::gather(&Rect { start: source.start.cast_mut(), ..pattern }, size, *spare) };
                self.machine.set(elements, Source { start: *spare, step: CHUNK * size });
                *spare = spare.wrapping_add(SPREAD_BYTES);
            }
        }
    }

    pub unsafe fn run_elements(&mut self, stage: &Stage, range: &Range<usize>) {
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

    /// Runs the code that follows a scan on its `states`, and stores the elements in `range`.
    pub unsafe fn store_scanned(&mut self, states: &States<'_>, range: &Range<usize>) {
        self.publish(0, states);
        // SAFETY: the caller's promise.
        unsafe { self.finish_elements(&self.staged.stages[1], range) }
    }

    /// Runs the code that follows the reductions on their `totals`, and stores each row's results.
    pub unsafe fn store_totals(&mut self, totals: &[States<'_>], unit: &Unit) {
        totals.iter().enumerate().for_each(|(reduction, total)| self.publish(reduction, total));
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&self.staged.stages[1], unit);
            self.store(&self.staged.row_stores, &unit.index);
        }
    }

    /// Runs all stages on one block of whole rows, which stays in the cache throughout.
    pub unsafe fn whole_rows(&mut self, unit: &Unit, is_alone: bool) {
        let (staged, rows, axis_len) = (self.staged, unit.rows.len(), self.axis_len);
        let range = unit.rows.start * axis_len..unit.rows.end * axis_len;
        let mut results: SmallVec<[States<'a>; 4]> = SmallVec::new();
        let mut spare = self.spread.start;
        let along_rows = Rect { start: spare, rows, cols: axis_len, row_stride: 1, col_stride: 0 };
        self.machine.lookahead.aim(&self.walks, &range);
        // SAFETY: the caller's promise; there is room to spread each value when rows share a block.
        unsafe {
            for stage in &staged.stages {
                self.run_rows(stage, unit);
                self.spread_rows(stage, along_rows, &mut spare);
                if stage.reductions.is_empty() {
                    // Per-row results are stored first, since the last store is the one that may overwrite an input.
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

    /// Reduces or scans one segment of one row, a block at a time. Blocks also end at each multiple of `row`.
    pub unsafe fn long_row(&mut self, unit: &Unit, block: usize, row: usize) {
        let (staged, first) = (self.staged, unit.rows.start * self.axis_len);
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(&staged.stages[0], unit);
            let mut totals: Vec<States<'a>> =
                staged.reductions.iter().map(|reduction| self.states(&reduction.start)).collect();
            // A commutative reduction keeps a vector of partial states, which is reduced once at the end. The vector
            // holds either the total of each block, or the blocks combined lane by lane.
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
}
