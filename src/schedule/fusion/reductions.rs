//! Fuses reductions and scans with the work around them.
//!
//! A kernel has at most one set of reduction axes. A reduction joins it if its rows are as long and it is read once
//! per row. The axes come from the first reduction met, or from a broadcast along the last axes on the way to one.
//! A short reduction that cannot join is unrolled into elementwise code; any other is stored first.

use std::sync::Arc;

use super::Fuser;
use crate::graph::{Monoid, NodeId};
use crate::ir::{Function, Reduction, ReductionMode, SHORT_AXIS, Value};
use crate::schedule::domain::{Domain, MapId};
use crate::schedule::guards::{axis_len, target_layout};

/// Rows up to `ALWAYS_UNROLLED` long are quicker as elementwise code. That takes a program for each row length, so
/// there must be at least `MIN_UNROLLED_ROWS` of them.
const ALWAYS_UNROLLED: usize = 4;
const MIN_UNROLLED_ROWS: usize = 64;
/// The most weight that one unrolled reduction may add, and the most instructions that unrolling may bring a kernel to.
const MAX_UNROLLED_WEIGHT: usize = 256;
const MAX_UNROLLED_CODE: usize = 768;

/// Rows up to `LONGEST_REUSING` long are unrolled if they read each stored element `MIN_REUSES` times or more, as
/// pairwise distances do. Those elements then stay in registers, and the rows' results need not be stored.
const LONGEST_REUSING: usize = 64;
const MIN_REUSES: usize = 8;

/// How a reduction is fused.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Along the domain's reduction axes. The map gives the positions of the rows' elements.
    Joined(MapId),
    /// As this many steps of elementwise code.
    Unrolled(usize),
    Stored,
}

impl Fuser<'_, '_> {
    /// Whether pending work that contains a reduction must be stored before it is read through `map`, because fusing it
    /// would repeat the reduction or hold whole rows. If rows may be held, this makes the axes that `map` broadcasts
    /// along the reduction axes.
    pub(super) fn must_store_reduced(&mut self, map: MapId) -> bool {
        let (may_hold, is_inside) = (self.may_hold_rows, self.reducing > 0);
        let longest = if may_hold { self.device.longest_held_row() } else { 0 };
        let (must_store, holds) = self.oracle.ask(move |domain, _| {
            let spread = domain.constant_tail(map);
            let starts = !domain.is_reducing() && spread > 0;
            if starts && domain.tail_len(spread) > longest {
                return (true, false);
            } else if starts {
                domain.reduce_last(spread);
            }
            let is_late = domain.is_reducing() && domain.is_per_row(map) && is_inside;
            (if is_late { !may_hold } else { domain.repeats(map) }, starts || is_late)
        });
        self.tried_holding |= holds;
        must_store
    }

    pub(super) fn reduce(&mut self, id: NodeId, monoid: &Monoid, map: MapId) -> Option<Value> {
        let room = MAX_UNROLLED_CODE.saturating_sub(self.draft.kernel().code.instrs.len());
        let weight = self.structure.cost(id).weight;
        let longest_unrolled = (MAX_UNROLLED_WEIGHT.min(room) / weight).clamp(1, SHORT_AXIS);
        let (longest_reusing, sources) = ((room / weight).min(LONGEST_REUSING), self.structure.sources(id));
        let may_join = self.unrolling == 0;
        let (way, wastes_axes) = self.oracle.ask(move |domain, graph| {
            let len = axis_len(graph, id);
            let is_better_unrolled = len == 1
                || (len <= ALWAYS_UNROLLED.min(longest_unrolled) && domain.len() >= MIN_UNROLLED_ROWS);
            let fits = if domain.is_reducing() { domain.axis_len() == len } else { !is_better_unrolled };
            if may_join && fits && domain.covers_by_rows(map, graph.node(id).len) {
                if !domain.is_reducing() {
                    domain.add_reduction_axis(len);
                }
                return (Way::Joined(domain.along_rows(map)), false);
            }
            let elements = graph.node(id).len.saturating_mul(len);
            let reuses = || sources.iter().all(|&source| graph.node(source).len <= elements / MIN_REUSES);
            let way = if len <= longest_unrolled || (len <= longest_reusing && reuses()) {
                Way::Unrolled(len)
            } else {
                Way::Stored
            };
            (way, domain.is_reducing() && domain.is_per_row(map))
        });
        // If the domain was given reduction axes for this reduction and it cannot use them, the attempt to hold rows
        // has failed.
        self.holding_failed |= wastes_axes;
        match way {
            Way::Joined(elements) => {
                let value = self.along_rows(id, monoid, elements, ReductionMode::Total);
                self.draft.is_misshapen |= value.is_none();
                self.draft.reductions.push((id, map, value?));
                value
            }
            Way::Unrolled(len) => self.unroll(id, len, map),
            Way::Stored => None,
        }
    }

    /// The value that a scan stores, and where. A scan is always a root.
    pub(super) fn scan(&mut self, id: NodeId, monoid: &Monoid) -> (Value, MapId) {
        let (elements, target) = self.oracle.ask(move |domain, graph| {
            let target = target_layout(graph, id);
            let len = target.shape[target.rank() - 1];
            *domain = Domain::new(graph.node(id).len / len);
            domain.add_reduction_axis(len);
            let elements = domain.along_rows(Domain::FLAT);
            (elements, domain.compose(elements, target).expect("a flat domain splits to fit any layout"))
        });
        let value = self.along_rows(id, monoid, elements, ReductionMode::Inclusive);
        (value.expect("the operands have the scan's own shape"), target)
    }

    /// The identity, and the functions that lift, combine and finish.
    fn monoid(&mut self, id: NodeId) -> [Function; 4] {
        self.functions(id).try_into().expect("a monoid has four functions")
    }

    fn along_rows(
        &mut self,
        id: NodeId,
        monoid: &Monoid,
        elements: MapId,
        mode: ReductionMode,
    ) -> Option<Value> {
        self.reducing += 1;
        let args = self.operands(id, 0, elements);
        self.reducing -= 1;
        let (args, [identity, lift, combine, finish]) = (args?, self.monoid(id));
        self.record(id);
        let code = &mut self.draft.kernel().code;
        let (inputs, identity) = (code.inline(&lift, &args), code.inline(&identity, &[]));
        let (start, combine, Monoid { commutative, shortcut, .. }) =
            (identity.clone(), Arc::new(combine), monoid);
        code.reductions.push(Reduction {
            mode,
            inputs,
            start,
            identity,
            combine,
            commutative: *commutative,
            shortcut: *shortcut,
        });
        let state = code.reduced(code.reductions.len() - 1);
        Some(code.inline(&finish, &state)[0])
    }

    fn unroll(&mut self, id: NodeId, len: usize, map: MapId) -> Option<Value> {
        let [identity, lift, combine, finish] = self.monoid(id);
        let mut state = self.draft.kernel().code.inline(&identity, &[]);
        for step in 0..len {
            let element = self.oracle.ask(move |domain, _| domain.within_row(map, len, step));
            // The first step shows what must be stored; the others only repeat its work at an offset.
            self.unrolling += 1;
            self.repeating += usize::from(step > 0);
            let args = self.operands(id, 0, element);
            self.unrolling -= 1;
            self.repeating -= usize::from(step > 0);
            self.draft.is_misshapen |= args.is_none() && step > 0;
            let code = &mut self.draft.kernel().code;
            let next = code.inline(&lift, &args?);
            state = code.inline(&combine, &[&state[..], &next[..]].concat());
        }
        self.record(id);
        Some(self.draft.kernel().code.inline(&finish, &state)[0])
    }

    /// Whether fusing should start again, without holding rows.
    pub(super) fn cannot_hold_rows(&mut self) -> bool {
        if !self.tried_holding || !self.may_hold_rows {
            return false;
        }
        let (template, longest) = (self.draft.template(), self.device.longest_held_row());
        self.holding_failed
            || self.draft.reductions.is_empty()
            || template.kernel.is_scan()
            || self.oracle.ask(move |domain, _| {
                let kernel = template.over(domain);
                (kernel.axis_len() > longest || kernel.runs_across()) && kernel.holds_rows()
            })
    }
}
