//! Fuses folds and scans with the work around them.
//!
//! A kernel has at most one lane. A fold joins it if its lanes are as long and it is read once per row.
//! The lane comes from the first fold met, or from a broadcast along the last axes on the way to one.
//! A short fold that cannot join is unrolled into elementwise code; any other is stored first.

use smallvec::SmallVec;

use super::domain::{Domain, MapId};
use super::{NodeId, Plan};
use crate::error::Result;
use crate::graph::{Holder, Operand, Reduction};
use crate::ir::{Fold, Mode, Parts, SHORT_LANE, Value};
use crate::layout::Layout;

/// Lanes this short are better off as elementwise code in any case.
const ALWAYS_UNROLLED: usize = 4;
/// The most weight that unrolling one fold may come to, and the most code to unroll into.
const MAX_UNROLLED_WEIGHT: usize = 256;
const MAX_UNROLLED_CODE: usize = 768;

type Operands = SmallVec<[Operand; 2]>;

impl Plan<'_> {
    /// Whether pending work with a fold in it must be stored before it is read through `map`, because
    /// that would have to keep whole lanes at hand. Where it may, this makes the broadcast the lane.
    pub(super) fn must_store_folded(&mut self, map: MapId) -> bool {
        let spread = self.domain.constant_tail(map);
        if !self.domain.has_lane() && spread > 0 {
            if !self.may_hold_lanes || self.domain.tail_len(spread) > self.device.longest_held_lane() {
                return true;
            }
            self.domain.make_lane(spread);
            self.tried_holding = true;
        }
        if self.domain.has_lane() && self.domain.is_per_row(map) && self.folding > 0 {
            self.tried_holding = true;
            return !self.may_hold_lanes;
        }
        self.domain.repeats(map)
    }

    pub(super) fn fold(
        &mut self,
        id: NodeId,
        reduction: &Reduction,
        lane: usize,
        operands: Operands,
        map: MapId,
    ) -> Result<Value> {
        let node = self.node(id);
        let covers = self.domain.covers_by_rows(map, node.len);
        let weight = lane.saturating_mul(node.summary.weight);
        let is_small =
            weight <= MAX_UNROLLED_WEIGHT && self.kernel.code.instrs.len() + weight <= MAX_UNROLLED_CODE;
        let may_unroll = lane == 1 || (lane <= SHORT_LANE && is_small);
        let joins = covers
            && if self.domain.has_lane() {
                self.domain.lane_len() == lane
            } else {
                !(may_unroll && lane <= ALWAYS_UNROLLED)
            };
        if joins && self.unrolling == 0 {
            if !self.domain.has_lane() {
                self.domain.add_lane(lane);
            }
            let elements = self.domain.along_lane(map);
            let value = self.along_lane(id, reduction, operands, elements, Mode::Total)?;
            self.folds.push((id, map, value));
            return Ok(value);
        }
        // Whatever made the lane for this fold's sake was wrong to.
        self.holding_failed |= self.domain.has_lane() && self.domain.is_per_row(map);
        if may_unroll { self.unroll(id, reduction, lane, &operands, map) } else { Ok(self.block(id)) }
    }

    /// Plans a scan, which is always a root. `target` takes its lanes, one after the other, to positions.
    pub(super) fn scan(
        &mut self,
        id: NodeId,
        reduction: &Reduction,
        target: &Layout,
        operands: Operands,
    ) -> Result<(Value, MapId)> {
        let lane = target.shape[target.rank() - 1];
        self.domain = Domain::new(self.node(id).len / lane);
        self.domain.add_lane(lane);
        let elements = self.domain.along_lane(Domain::FLAT);
        let target = self.domain.compose(elements, target).expect("a flat domain splits to fit any layout");
        Ok((self.along_lane(id, reduction, operands, elements, Mode::Through)?, target))
    }

    fn along_lane(
        &mut self,
        id: NodeId,
        reduction: &Reduction,
        operands: Operands,
        elements: MapId,
        mode: Mode,
    ) -> Result<Value> {
        self.folding += 1;
        let args = self.operands(id, operands, elements);
        self.folding -= 1;
        let Some(args) = args? else { return Ok(self.block(id)) };
        let code = &mut self.kernel.code;
        let inputs = code.inline(&reduction.lift, &args);
        let identity: Parts = code.inline(&reduction.identity, &[]);
        let (combine, commutative) = (reduction.combine.clone(), reduction.commutative);
        code.folds.push(Fold {
            mode,
            inputs,
            start: identity.clone(),
            identity,
            combine,
            commutative,
            is_moments: reduction.is_moments,
        });
        let state = code.folded(code.folds.len() - 1);
        Ok(code.inline(&reduction.finish, &state)[0])
    }

    fn unroll(
        &mut self,
        id: NodeId,
        reduction: &Reduction,
        lane: usize,
        operands: &Operands,
        map: MapId,
    ) -> Result<Value> {
        let mut state = self.kernel.code.inline(&reduction.identity, &[]);
        for step in 0..lane {
            let element = self.domain.within_lane(map, lane, step);
            // The first step shows what must be stored; the others only repeat its work at an offset.
            self.unrolling += 1;
            self.repeating += usize::from(step > 0);
            let args = self.operands(id, operands.clone(), element);
            self.unrolling -= 1;
            self.repeating -= usize::from(step > 0);
            let Some(args) = args? else { return Ok(self.block(id)) };
            let next = self.kernel.code.inline(&reduction.lift, &args);
            state = self.kernel.code.inline(&reduction.combine, &[&state[..], &next[..]].concat());
            if !self.blockers.is_empty() {
                break;
            }
        }
        Ok(self.kernel.code.inline(&reduction.finish, &state)[0])
    }

    /// Whether planning should start again, without keeping lanes at hand.
    pub(super) fn cannot_hold_lanes(&self) -> bool {
        if !self.tried_holding || !self.may_hold_lanes || self.holding_failed {
            return self.tried_holding && self.may_hold_lanes;
        }
        self.blockers.is_empty() && {
            let mut kernel = self.kernel.clone();
            self.complete(&mut kernel);
            let is_unfit = kernel.lane_len() > self.device.longest_held_lane() || kernel.runs_across();
            self.folds.is_empty() || kernel.is_scan() || (kernel.holds_lanes() && is_unfit)
        }
    }

    /// Also stores the fused folds that someone else may still read, so that none is computed twice.
    #[inline]
    pub fn store_shared_folds(&mut self) {
        if self.folds.is_empty() {
            return;
        }
        let Some(holders) = self.holders() else { return };
        // A fold that a closure ignores is not part of the kernel that was found to fit.
        let needed = self.kernel.code.needed_by(self.kernel.stores.iter().map(|store| store.value));
        for (id, map, value) in std::mem::take(&mut self.folds) {
            if needed[value.index()] && holders[id] != Holder::Nobody && !self.outputs.contains(&id) {
                // The last store stays last, as it is the one that may overwrite an input.
                self.store(id, value, map);
                self.outputs.rotate_right(1);
                self.kernel.stores.rotate_right(1);
            }
        }
    }
}
