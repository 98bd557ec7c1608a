//! Reads a node at positions that the kernel computes.

use super::Fuser;
use crate::dtype::{DType, Scalar};
use crate::graph::{Action, Arg, Graph, NodeId, Work};
use crate::ir::{Kind, Value};
use crate::op::Op;
use crate::schedule::domain::{Domain, MapId};
use crate::schedule::guards::operand_layout;
use crate::schedule::step::ScalarSource;

/// Work on fewer elements takes less time than a launch, however few of them are read.
const MIN_SPARSE: usize = 1 << 16;
/// A gather is sparse if its source has at least this many times the elements that it reads.
const SPARSE_RATIO: usize = 8;
/// Costly work is stored first if a gather would compute each of its elements more than this many times on average.
const MAX_COSTLY_READS: usize = 2;

impl Fuser<'_, '_> {
    /// The value of a gather node, whose first operand is read at the positions that its second gives.
    pub(super) fn gather(&mut self, id: NodeId, map: MapId) -> Option<Value> {
        let (source, position) = (self.structure.inputs(id)[0], self.operands(id, 1, map)?[0]);
        // The position is clamped, so that the load stays in the buffer even for an index that fails its check.
        let last = self.number(position, ScalarSource::Last(source));
        let position = self.arithmetic(Op::Minimum, position, last);
        let value = self.value_at(source, position);
        self.record(id);
        Some(value)
    }

    /// A scalar of the type of `position`.
    fn number(&mut self, position: Value, source: ScalarSource) -> Value {
        let parts = [self.draft.placeholder(source), 0];
        let code = &mut self.draft.kernel().code;
        code.scalar(Scalar { dtype: code.dtype(position), parts })
    }

    fn arithmetic(&mut self, op: Op, left: Value, right: Value) -> Value {
        let code = &mut self.draft.kernel().code;
        code.apply(op, code.dtype(left), &[left, right])
    }

    fn value_at(&mut self, id: NodeId, position: Value) -> Value {
        if let Some(&known) = self.gathered.get(&(id, position)) {
            return known;
        }
        let value = match self.work(id) {
            Some(work) if self.may_move(id, work) => self.moved(id, work, position),
            _ => {
                self.require(id);
                let (dtype, slot) = (self.structure.dtype(id), self.input_slot(id));
                let nowhere = self.oracle.ask(|domain, _| domain.nowhere());
                let access = self.draft.access(Some(slot), dtype, nowhere);
                self.draft.kernel().accesses[access].is_gathered = true;
                self.draft.kernel().code.push(dtype, Kind::Gather(access as u32, position))
            }
        };
        self.gathered.insert((id, position), value);
        value
    }

    /// Whether a node's pending work can be applied to the gathered elements, instead of being stored before the
    /// gather.
    fn may_move(&mut self, id: NodeId, work: &Work) -> bool {
        let cost = self.structure.cost(id);
        let has_layout =
            |operand: &Arg| matches!(operand, Arg::Array(_, Some(_)) | Arg::Position(_, Some(_)));
        let is_repeated = (self.is_fused(id) && self.repeating == 0)
            || self.structure.is_overused(id)
            || (cost.is_costly
                && self
                    .oracle
                    .ask(move |domain, graph| domain.len() > MAX_COSTLY_READS * graph.node(id).len));
        // Following a layout takes a division for each axis, which pays only if most elements are left out.
        let is_sparse = move |domain: &mut Domain, graph: &Graph| {
            graph.node(id).len >= MIN_SPARSE.max(domain.len().saturating_mul(SPARSE_RATIO))
        };
        matches!(work.action, Action::Copy | Action::Apply(_) | Action::Call(..))
            && !self.is_elsewhere(id)
            && (!is_repeated || (cost.is_trivial && !cost.is_costly))
            && (!work.operands.iter().any(has_layout) || self.oracle.ask(is_sparse))
    }

    fn moved(&mut self, id: NodeId, work: &Work, position: Value) -> Value {
        let mut inputs = self.structure.inputs(id).iter();
        let mut args = Vec::new();
        for (index, operand) in work.operands.iter().enumerate() {
            let position = match operand {
                Arg::Array(_, Some(_)) | Arg::Position(_, Some(_)) => {
                    self.through_layout(id, index, position)
                }
                _ => position,
            };
            args.push(match operand {
                Arg::Scalar(scalar) => self.scalar_operand(id, index, scalar),
                Arg::Position(dtype, _) => self.draft.kernel().code.apply(Op::Cast, *dtype, &[position]),
                Arg::Array(..) => self.value_at(*inputs.next().expect("an input for each array"), position),
            });
        }
        self.apply(id, &args)
    }

    /// The position that an operand's layout gives the row-major `index`. The arithmetic wraps, so negative strides
    /// come out right.
    fn through_layout(&mut self, id: NodeId, operand: usize, index: Value) -> Value {
        let rank = self.oracle.ask(move |_, graph| operand_layout(graph, id, operand).rank());
        let mut rest = self.draft.kernel().code.apply(Op::Cast, DType::U64, &[index]);
        let mut position = self.number(rest, ScalarSource::Offset(id, operand));
        for axis in (0..rank).rev() {
            let [len, stride] =
                [ScalarSource::Len, ScalarSource::Stride].map(|of| self.number(rest, of(id, operand, axis)));
            let along = self.arithmetic(Op::Rem, rest, len);
            let step = self.arithmetic(Op::Mul, along, stride);
            (position, rest) =
                (self.arithmetic(Op::Add, position, step), self.arithmetic(Op::Div, rest, len));
        }
        position
    }
}
