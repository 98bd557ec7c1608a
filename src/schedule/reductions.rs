//! Fuses reductions and scans with the work around them.
//!
//! A kernel has at most one row. A reduction joins it if its rows are as long and it is read once per row.
//! The row comes from the first reduction met, or from a broadcast along the last axes on the way to one.
//! A short reduction that cannot join is unrolled into elementwise code; any other is stored first.

use smallvec::SmallVec;

use super::domain::{Domain, MapId};
use super::{NodeId, Plan};
use crate::error::Result;
use crate::graph::{Arg, Holder, Monoid};
use crate::ir::{Parts, Reduction, ReductionMode, SHORT_AXIS, Value};
use crate::layout::Layout;

/// Rows this short are better off as elementwise code in any case.
const ALWAYS_UNROLLED: usize = 4;
/// The most weight that unrolling one reduction may come to, and the most code to unroll into.
const MAX_UNROLLED_WEIGHT: usize = 256;
const MAX_UNROLLED_CODE: usize = 768;

type Operands = SmallVec<[Arg; 2]>;

impl Plan<'_> {
    /// Whether pending work with a reduction in it must be stored before it is read through `map`, because
    /// that would have to keep whole rows at hand. Where it may, this makes the broadcast the row.
    pub(super) fn must_store_reduced(&mut self, map: MapId) -> bool {
        let spread = self.domain.constant_tail(map);
        if !self.domain.is_reducing() && spread > 0 {
            if !self.may_hold_rows || self.domain.tail_len(spread) > self.device.longest_held_row() {
                return true;
            }
            self.domain.reduce_last(spread);
            self.tried_holding = true;
        }
        if self.domain.is_reducing() && self.domain.is_per_row(map) && self.reducing > 0 {
            self.tried_holding = true;
            return !self.may_hold_rows;
        }
        self.domain.repeats(map)
    }

    pub(super) fn reduce(
        &mut self,
        id: NodeId,
        monoid: &Monoid,
        axis_len: usize,
        operands: Operands,
        map: MapId,
    ) -> Result<Value> {
        let node = self.node(id);
        let covers = self.domain.covers_by_rows(map, node.len);
        let weight = axis_len.saturating_mul(node.summary.weight);
        let is_small =
            weight <= MAX_UNROLLED_WEIGHT && self.kernel.code.instrs.len() + weight <= MAX_UNROLLED_CODE;
        let may_unroll = axis_len == 1 || (axis_len <= SHORT_AXIS && is_small);
        let joins = covers
            && if self.domain.is_reducing() {
                self.domain.axis_len() == axis_len
            } else {
                !(may_unroll && axis_len <= ALWAYS_UNROLLED)
            };
        if joins && self.unrolling == 0 {
            if !self.domain.is_reducing() {
                self.domain.add_reduction_axis(axis_len);
            }
            let elements = self.domain.along_rows(map);
            let value = self.along_rows(id, monoid, operands, elements, ReductionMode::Total)?;
            self.reductions.push((id, map, value));
            return Ok(value);
        }
        // Whatever made the row for this reduction's sake was wrong to.
        self.holding_failed |= self.domain.is_reducing() && self.domain.is_per_row(map);
        if may_unroll { self.unroll(id, monoid, axis_len, &operands, map) } else { Ok(self.block(id)) }
    }

    /// Plans a scan, which is always a root. `target` takes its rows, one after the other, to positions.
    pub(super) fn scan(
        &mut self,
        id: NodeId,
        monoid: &Monoid,
        target: &Layout,
        operands: Operands,
    ) -> Result<(Value, MapId)> {
        let axis_len = target.shape[target.rank() - 1];
        self.domain = Domain::new(self.node(id).len / axis_len);
        self.domain.add_reduction_axis(axis_len);
        let elements = self.domain.along_rows(Domain::FLAT);
        let target = self.domain.compose(elements, target).expect("a flat domain splits to fit any layout");
        Ok((self.along_rows(id, monoid, operands, elements, ReductionMode::Inclusive)?, target))
    }

    fn along_rows(
        &mut self,
        id: NodeId,
        monoid: &Monoid,
        operands: Operands,
        elements: MapId,
        mode: ReductionMode,
    ) -> Result<Value> {
        self.reducing += 1;
        let args = self.operands(id, operands, elements);
        self.reducing -= 1;
        let Some(args) = args? else { return Ok(self.block(id)) };
        let code = &mut self.kernel.code;
        let inputs = code.inline(&monoid.lift, &args);
        let identity: Parts = code.inline(&monoid.identity, &[]);
        let (combine, commutative) = (monoid.combine.clone(), monoid.commutative);
        code.reductions.push(Reduction {
            mode,
            inputs,
            start: identity.clone(),
            identity,
            combine,
            commutative,
            is_moments: monoid.is_moments,
        });
        let state = code.reduced(code.reductions.len() - 1);
        Ok(code.inline(&monoid.finish, &state)[0])
    }

    fn unroll(
        &mut self,
        id: NodeId,
        monoid: &Monoid,
        axis_len: usize,
        operands: &Operands,
        map: MapId,
    ) -> Result<Value> {
        let mut state = self.kernel.code.inline(&monoid.identity, &[]);
        for step in 0..axis_len {
            let element = self.domain.within_row(map, axis_len, step);
            // The first step shows what must be stored; the others only repeat its work at an offset.
            self.unrolling += 1;
            self.repeating += usize::from(step > 0);
            let args = self.operands(id, operands.clone(), element);
            self.unrolling -= 1;
            self.repeating -= usize::from(step > 0);
            let Some(args) = args? else { return Ok(self.block(id)) };
            let next = self.kernel.code.inline(&monoid.lift, &args);
            state = self.kernel.code.inline(&monoid.combine, &[&state[..], &next[..]].concat());
            if !self.blockers.is_empty() {
                break;
            }
        }
        Ok(self.kernel.code.inline(&monoid.finish, &state)[0])
    }

    /// Whether planning should start again, without keeping rows at hand.
    pub(super) fn cannot_hold_rows(&self) -> bool {
        if !self.tried_holding || !self.may_hold_rows || self.holding_failed {
            return self.tried_holding && self.may_hold_rows;
        }
        self.blockers.is_empty() && {
            let mut kernel = self.kernel.clone();
            self.complete(&mut kernel);
            let is_unfit = kernel.axis_len() > self.device.longest_held_row() || kernel.runs_across();
            self.reductions.is_empty() || kernel.is_scan() || (kernel.holds_rows() && is_unfit)
        }
    }

    /// Also stores the fused reductions that someone else may still read, so that none is computed twice.
    #[inline]
    pub fn store_shared_reductions(&mut self) {
        if self.reductions.is_empty() {
            return;
        }
        let Some(holders) = self.holders() else { return };
        // A reduction that a closure ignores is not part of the kernel that was found to fit.
        let needed = self.kernel.code.needed_by(self.kernel.stores.iter().map(|store| store.value));
        for (id, map, value) in std::mem::take(&mut self.reductions) {
            if needed[value.index()] && holders[id] != Holder::Nobody && !self.outputs.contains(&id) {
                // The last store stays last, as it is the one that may overwrite an input.
                self.store(id, value, map);
                self.outputs.rotate_right(1);
                self.kernel.stores.rotate_right(1);
            }
        }
    }
}
