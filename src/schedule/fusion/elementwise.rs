//! Turns nodes into code, deciding for each whether it fuses or must be stored first.

use super::Fuser;
use crate::dtype::Scalar;
use crate::graph::{Action, Arg, NodeId, Work};
use crate::ir::{Call, Function, Kind, Value};
use crate::schedule::domain::MapId;
use crate::schedule::guards::operand_layout;
use crate::schedule::key::functions;
use crate::schedule::step::ScalarSource;

/// Below this many elements a second launch costs more than repeating any work.
const MIN_WORTH_STORING: usize = 1 << 16;
/// Gathering each element this many times takes longer than storing it. Sliding windows over a padded array are such a
/// case.
const MIN_STORED_GATHERS: usize = 4;
/// Up to this weight, cheap work is fused again for each view that reads it. That is a few operations on stored arrays.
const MAX_DUPLICATED: usize = 4;

impl<'g> Fuser<'_, 'g> {
    /// The work of a node, unless it will be stored by the time that the kernel runs.
    pub(super) fn work(&self, id: NodeId) -> Option<&'g Work> {
        self.structure.work(id).filter(|_| !self.draft.prerequisites.contains(&id))
    }

    /// Makes a node a prerequisite of the kernel, if it is pending.
    pub(super) fn require(&mut self, id: NodeId) {
        if self.work(id).is_some() {
            self.draft.prerequisites.push(id);
        }
    }

    /// Notes that the kernel does a node's work.
    pub(super) fn record(&mut self, id: NodeId) {
        if !self.is_fused(id) {
            self.draft.fused.push(id);
        }
    }

    pub(super) fn is_fused(&self, id: NodeId) -> bool {
        self.draft.fused.contains(&id)
    }

    pub(super) fn is_elsewhere(&self, id: NodeId) -> bool {
        self.structure.place(id).is_some_and(|place| place != self.device)
    }

    /// The value of a node at the position that `map` gives.
    pub(super) fn value(&mut self, id: NodeId, map: MapId) -> Value {
        if self.work(id).is_some() && self.structure.cost(id).has_reduction && self.must_store_reduced(map) {
            return self.load(id, map);
        }
        if let Some(&value) = self.draft.values.get(&(id, map)) {
            return value;
        }
        match self.work(id) {
            Some(_) if self.may_take_epilogue(id, map) => self.primitive(id),
            Some(work) if !self.must_store(id, work, map) => self.compute(id, work, map),
            _ => self.load(id, map),
        }
    }

    fn must_store(&mut self, id: NodeId, work: &Work, map: MapId) -> bool {
        let cost = self.structure.cost(id);
        // Fusing anything through two maps would double the code at every step of a stencil loop.
        let is_slight = cost.weight <= MAX_DUPLICATED && !cost.is_costly;
        let is_reused =
            (self.is_fused(id) && !is_slight && self.repeating == 0) || self.structure.is_overused(id);
        work.action.needs_own_kernel()
            || self.is_elsewhere(id)
            || (is_reused && !cost.is_trivial)
            || (cost.is_costly
                && self.oracle.ask(move |domain, _| domain.len() >= MIN_WORTH_STORING && domain.repeats(map)))
            || (cost.has_gather
                && self.oracle.ask(move |domain, graph| {
                    domain.len()
                        >= MIN_WORTH_STORING.max(graph.node(id).len.saturating_mul(MIN_STORED_GATHERS))
                        && domain.repeats(map)
                }))
    }

    /// Reads a node from memory, and makes it a prerequisite if it is pending.
    pub(super) fn load(&mut self, id: NodeId, map: MapId) -> Value {
        self.require(id);
        let dtype = self.structure.dtype(id);
        // A single element on the host is passed to a device as a kernel argument, with no transfer.
        let is_argument = !self.device.is_host()
            && self.structure.is_on_host(id)
            && self.oracle.ask(move |domain, _| domain.map(map).strides.iter().all(|&stride| stride == 0));
        let value = if is_argument {
            let parts = [0, 1].map(|part| self.draft.placeholder(ScalarSource::Element(id, map, part)));
            self.draft.kernel().code.scalar(Scalar { dtype, parts })
        } else {
            let slot = self.input_slot(id);
            let access = self.draft.access(Some(slot), dtype, map);
            self.draft.kernel().code.push(dtype, Kind::Load(access as u32))
        };
        self.draft.values.insert((id, map), value);
        value
    }

    /// The index of a stored node among the kernel's buffers.
    pub(super) fn input_slot(&mut self, id: NodeId) -> usize {
        let inputs = &mut self.draft.inputs;
        inputs.iter().position(|&input| input == id).unwrap_or_else(|| {
            inputs.push(id);
            inputs.len() - 1
        })
    }

    /// Adds the code that computes a node. If its work cannot be fused under `map`, loads the node instead.
    pub(super) fn compute(&mut self, id: NodeId, work: &Work, map: MapId) -> Value {
        let value = match &work.action {
            Action::Reduce(monoid, _) => self.reduce(id, monoid, map),
            Action::Gather => self.gather(id, map),
            _ => self.operands(id, 0, map).map(|args| self.apply(id, &args)),
        };
        let value = value.unwrap_or_else(|| self.load(id, map));
        self.draft.values.insert((id, map), value);
        value
    }

    /// Adds the code of an elementwise node.
    pub(super) fn apply(&mut self, id: NodeId, args: &[Value]) -> Value {
        self.record(id);
        let (dtype, functions) = (self.structure.dtype(id), self.functions(id));
        let code = &mut self.draft.kernel().code;
        match &self.structure.work(id).expect("it is pending").action {
            Action::Copy => args[0],
            Action::Apply(op) => code.apply(*op, dtype, args),
            Action::Call(_, result) => code.inline(&functions[0], args)[*result],
            Action::Snippet(snippet, part) => {
                code.output(Call { snippet: snippet.clone(), args: args.to_vec() }, *part)
            }
            _ => unreachable!("the others are fused in their own ways"),
        }
    }

    /// The index among the graph's scalars at which those of a node's operand start. An `operand` past the last gives
    /// the start of the scalars of the node's functions.
    fn first_scalar(&self, id: NodeId, operand: usize) -> usize {
        let earlier = self.structure.work(id).expect("it is pending").operands.iter().take(operand);
        self.structure.first_scalar(id)
            + 2 * earlier.filter(|operand| matches!(operand, Arg::Scalar(_))).count()
    }

    /// A node's functions, with placeholders for their scalars.
    pub(super) fn functions(&mut self, id: NodeId) -> Vec<Function> {
        let work = self.structure.work(id).expect("it is pending");
        let mut copies: Vec<Function> = functions(&work.action).into_iter().cloned().collect();
        let scalars = copies.iter_mut().flat_map(|function| &mut function.code.scalars);
        for (bits, index) in scalars.zip(self.first_scalar(id, usize::MAX)..) {
            *bits = self.draft.placeholder(ScalarSource::Graph(index));
        }
        copies
    }

    pub(super) fn scalar_operand(&mut self, id: NodeId, operand: usize, scalar: &Scalar) -> Value {
        let first = self.first_scalar(id, operand);
        let parts = [first, first + 1].map(|index| self.draft.placeholder(ScalarSource::Graph(index)));
        self.draft.kernel().code.scalar(Scalar { dtype: scalar.dtype, parts })
    }

    /// The values of a node's operands after the first `skip`, which must be arrays. Gives `None` if an operand's
    /// layout cannot be composed with `map`.
    pub(super) fn operands(&mut self, id: NodeId, skip: usize, map: MapId) -> Option<Vec<Value>> {
        let operands = self.structure.work(id).expect("it is pending").operands.iter().enumerate().skip(skip);
        // All maps are composed first, since fusing one operand may split the domain in a way that does not suit
        // another.
        let mut maps = Vec::new();
        for (index, operand) in operands.clone() {
            maps.push(match operand {
                Arg::Array(_, Some(_)) | Arg::Position(_, Some(_)) => self
                    .oracle
                    .ask(move |domain, graph| domain.compose(map, operand_layout(graph, id, index)))?,
                _ => map,
            });
        }
        let mut inputs = self.structure.inputs(id)[skip..].iter();
        let value = |((index, operand), map): ((usize, &Arg), MapId)| match operand {
            Arg::Scalar(scalar) => self.scalar_operand(id, index, scalar),
            Arg::Position(dtype, _) => {
                let access = self.draft.access(None, *dtype, map);
                self.draft.kernel().code.push(*dtype, Kind::Load(access as u32))
            }
            Arg::Array(..) => self.value(*inputs.next().expect("an input for each array"), map),
        };
        Some(operands.zip(maps).map(value).collect())
    }
}
