//! Reduces and scans a kernel's rows when they lie side by side in memory, as the columns of a table do.
//!
//! A vector has one lane for each row. With few rows such vectors would be short, so a running sum or a commutative
//! reduction takes several consecutive positions *abreast*: the vector has a lane for each row at each of them.

use std::ops::Range;

use smallvec::SmallVec;

use super::combiner::Combiner;
use super::states::States;
use super::worker::{RUN, Unit, Worker};
use crate::backend::host::interp::walk::Walk;
use crate::backend::host::simd::chunks::Source;
use crate::backend::host::simd::moves::Rect;
use crate::ir::{Kind, Reduction, ReductionMode, Value};
use crate::op::Op;

/// A vector of states for each reduction.
type AllStates<'a> = SmallVec<[States<'a>; 2]>;

/// A range of positions in a range of rows. Each vector takes `abreast` positions. If `abreast` is more than one,
/// `rows` must be all of the kernel's rows, so that a vector is one range of a walk.
#[derive(Clone)]
struct Sweep {
    rows: Range<usize>,
    positions: Range<usize>,
    abreast: usize,
}

impl Sweep {
    fn lanes(&self) -> usize {
        self.abreast * self.rows.len()
    }

    /// Each vector's range in the per-element walks of a kernel that has `all_rows` rows.
    fn vectors(&self, all_rows: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let starts = self.positions.clone().step_by(self.abreast);
        starts.map(move |first| {
            let last = (first + self.abreast).min(self.positions.end) - 1;
            first * all_rows + self.rows.start..last * all_rows + self.rows.end
        })
    }
}

#[allow(clippy::missing_safety_doc)]
impl<'a> Worker<'a> {
    /// The walk that `value` is loaded through, if it is a load from a buffer.
    fn walk_of(&self, value: Value) -> Option<&Walk> {
        let Kind::Load(access) = self.staged.code.instrs[value.index()].kind else { return None };
        Some(&self.walks[access as usize]).filter(|walk| walk.has_buffer)
    }

    /// Reduces a run of vectors straight from memory, in one loop for each reduction. Returns `None` unless every
    /// reduction has such a loop and its input can be read in place. For a float sum, the input may also be multiplied
    /// by a weight that is the same across each vector.
    unsafe fn run_in_place(&self, run: &Sweep) -> Option<AllStates<'a>> {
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
            let ranges = run.vectors(self.rows);
            let weight = |range: Range<usize>| {
                let (start, cols_left, _) = weights?.locate(range.start);
                (cols_left >= range.len()).then_some(start.cast_const())
            };
            let weights: SmallVec<[_; RUN]> =
                ranges.clone().filter(|_| weights.is_some()).map(weight).collect::<Option<_>>()?;
            let rows: SmallVec<[Source; RUN]> =
                ranges.map(|range| elements.in_place(&range)).collect::<Option<_>>()?;
            Some((rows, weights))
        };
        let rows: SmallVec<[_; 2]> =
            self.staged.reductions.iter().zip(&self.combiners).map(in_place).collect::<Option<_>>()?;
        // SAFETY: the caller's promise.
        let reduction = |((rows, weights), combiner): (&(SmallVec<_>, SmallVec<_>), &Combiner<'a>)| unsafe {
            combiner.reduce_columns(None, (rows, weights), run.lanes(), true)
        };
        Some(rows.iter().zip(&self.combiners).map(reduction).collect())
    }

    /// Combines the vectors one after the other, and returns each reduction's final states. A scan also stores its
    /// results as it goes.
    unsafe fn run_in_turn(&mut self, sweep: &Sweep) -> AllStates<'a> {
        let (staged, len) = (self.staged, sweep.lanes());
        let start = |reduction: &Reduction| {
            (reduction.mode != ReductionMode::Total).then(|| self.states(&reduction.start))
        };
        let mut runs: SmallVec<[Option<States<'a>>; 2]> = staged.reductions.iter().map(start).collect();
        // SAFETY: the caller's promise.
        unsafe {
            for range in sweep.vectors(self.rows) {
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

    /// Stores running sums, taking several positions at a time.
    unsafe fn scan_abreast(&mut self, sweep: &Sweep) {
        let (stage, reduction) = (&self.staged.stages[0], &self.staged.reductions[0]);
        let mut sums: States<'a> = self.states(&reduction.start);
        for range in sweep.vectors(self.rows) {
            self.machine.lookahead.aim(&self.walks, &range);
            // SAFETY: the caller's promise.
            unsafe {
                self.run_elements(stage, &range);
                let (inputs, shape) = (self.states(&reduction.inputs), [range.len() / self.rows, self.rows]);
                let scanned = self.combiners[0].scan_columns(&inputs, shape, &sums);
                sums = self.combiners[0].pick(&scanned, range.len() - self.rows, [1, self.rows], [0, 1]);
                self.store_scanned(&scanned, &range);
            }
        }
    }

    /// Returns each reduction's total in each lane, or nothing if there are no positions. The positions must fill whole
    /// vectors. Runs of [`RUN`] vectors are combined pairwise, which keeps float sums accurate.
    unsafe fn run_as_tree(&mut self, sweep: &Sweep) -> AllStates<'a> {
        let (step, end) = (RUN * sweep.abreast, sweep.positions.end);
        // Each reduction has a stack of partial totals, which merge as the carries of a binary counter do.
        let mut waiting: Vec<Vec<States<'a>>> = self.combiners.iter().map(|_| Vec::new()).collect();
        for (done, first) in (1usize..).zip(sweep.positions.clone().step_by(step)) {
            let run = Sweep { positions: first..end.min(first + step), ..sweep.clone() };
            // SAFETY: the caller's promise.
            let totals = unsafe { self.run_in_place(&run).unwrap_or_else(|| self.run_in_turn(&run)) };
            for ((mut total, waiting), combiner) in
                totals.into_iter().zip(&mut waiting).zip(&mut self.combiners)
            {
                let carries =
                    if first + step >= end { waiting.len() } else { done.trailing_zeros() as usize };
                for earlier in waiting.drain(waiting.len() - carries..).rev() {
                    // SAFETY: both have a state for each lane.
                    total = unsafe { combiner.join(&earlier, &total, sweep.lanes()) };
                }
                waiting.push(total);
            }
        }
        waiting.into_iter().flatten().collect()
    }

    /// Reduces or scans one segment of a block of rows, and stores the results. `abreast` must be a power of two.
    pub unsafe fn across(&mut self, unit: &Unit, abreast: usize) {
        let (stage, rows) = (&self.staged.stages[0], unit.rows.len());
        let mut sweep = Sweep { rows: unit.rows.clone(), positions: unit.positions.clone(), abreast };
        // SAFETY: the caller's promise.
        unsafe {
            self.run_rows(stage, unit);
            if abreast > 1 {
                let mut spare = self.spread.start;
                let side_by_side =
                    Rect { start: spare, rows: abreast, cols: rows, row_stride: 0, col_stride: 1 };
                self.spread_rows(stage, side_by_side, &mut spare);
            }
            // Only a scan has no per-row results.
            if self.staged.row_stores.is_empty() {
                return if abreast > 1 { self.scan_abreast(&sweep) } else { drop(self.run_in_turn(&sweep)) };
            }
            // Each round reduces the positions that fill whole vectors, and then folds the upper half of the lanes onto
            // the lower. The next round takes leftover positions at that width, until each row has one lane.
            let mut totals = AllStates::new();
            loop {
                sweep.positions.end =
                    unit.positions.end - (unit.positions.end - sweep.positions.start) % sweep.abreast;
                let mut more = self.run_as_tree(&sweep);
                for ((more, total), combiner) in more.iter_mut().zip(&totals).zip(&mut self.combiners) {
                    *more = combiner.join(total, more, sweep.lanes());
                }
                if !more.is_empty() {
                    totals = more;
                }
                if sweep.abreast == 1 {
                    return self.store_totals(&totals, unit);
                }
                (sweep.positions.start, sweep.abreast) = (sweep.positions.end, sweep.abreast / 2);
                for (total, combiner) in totals.iter_mut().zip(&mut self.combiners) {
                    let upper_half = combiner.pick(total, sweep.lanes(), [1, sweep.lanes()], [0, 1]);
                    *total = combiner.join(total, &upper_half, sweep.lanes());
                }
            }
        }
    }
}
