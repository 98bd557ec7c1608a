//! Reads a node at positions that the kernel computes.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::domain::MapId;
use super::{NodeId, Plan};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::graph::{Action, Arg, Work};
use crate::ir::{Kind, Value};
use crate::op::Op;

impl Plan<'_> {
    /// The value of a gather node, whose first operand is read at the positions that its second gives.
    pub(super) fn gather(
        &mut self,
        id: NodeId,
        mut operands: SmallVec<[Arg; 2]>,
        map: MapId,
    ) -> Result<Value> {
        let Arg::Array(source, None) = operands.remove(0) else { unreachable!("the source is a whole node") };
        let (source, is_new) = (self.meet(source), self.nodes[id].inputs.is_none());
        let Some(args) = self.operands(id, operands, map)? else { return Ok(self.block(id)) };
        // Clamped, so that no access strays: not past an array's end, nor for an index that fails its check.
        let (last, code) = (self.nodes[source].node.len as u64 - 1, &mut self.kernel.code);
        let dtype = code.dtype(args[0]);
        let last = code.scalar(Scalar { dtype, parts: [last, 0] });
        let position = code.apply(Op::Minimum, dtype, &[args[0], last]);
        let value = self.value_at(source, position)?;

        // Inputs come before their users among the fused nodes.
        self.nodes[id].inputs.as_mut().expect("just fused").push(source as u16);
        if is_new {
            self.fused.retain(|fused| usize::from(*fused) != id);
            self.fused.push(id as u16);
        }
        Ok(value)
    }

    fn value_at(&mut self, id: NodeId, position: Value) -> Result<Value> {
        if let Some(known) = self.gathered.iter().find(|known| (known.0, known.1) == (id, position)) {
            return Ok(known.2);
        }
        let node = self.node(id);
        let value = match if self.is_assumed(node) { None } else { node.pending_work() } {
            None => {
                let (dtype, slot) =
                    (self.node(id).buffer().map(|_| self.node(id).dtype)?, self.input_slot(id));
                let nowhere = self.domain.nowhere();
                let access = self.access(Some(slot), dtype, nowhere);
                self.kernel.accesses[access].is_gathered = true;
                self.kernel.code.push(dtype, Kind::Gather(access as u32, position))
            }
            Some(work) if self.may_move(id, &work) => self.moved(id, work, position)?,
            Some(_) => self.block(id),
        };
        self.gathered.push((id, position, value));
        Ok(value)
    }

    /// Whether pending work can be done after the gather instead of before it.
    fn may_move(&self, id: NodeId, work: &Work) -> bool {
        let node = self.node(id);
        let is_plain =
            |operand: &Arg| matches!(operand, Arg::Scalar(_) | Arg::Array(_, None) | Arg::Position(_, None));
        let is_repeated = (self.nodes[id].inputs.is_some() && self.repeating == 0)
            || node.computed.load(Relaxed) >= node.len
            || (node.summary.costly && self.domain.len() > 2 * node.len);
        matches!(work.action, Action::Copy | Action::Apply(_) | Action::Call(..))
            && work.operands.iter().all(is_plain)
            && node.place.as_ref().is_none_or(|place| place == self.device)
            && (!is_repeated || (node.summary.trivial && !node.summary.costly))
    }

    fn moved(&mut self, id: NodeId, Work { action, operands }: Work, position: Value) -> Result<Value> {
        let (mut args, mut inputs) = (SmallVec::<[Value; 4]>::new(), SmallVec::new());
        for operand in operands {
            args.push(match operand {
                Arg::Scalar(scalar) => self.kernel.code.scalar(scalar),
                Arg::Position(dtype, _) => self.kernel.code.apply(Op::Cast, dtype, &[position]),
                Arg::Array(node, _) => {
                    let input = self.meet(node);
                    inputs.push(input as u16);
                    self.value_at(input, position)?
                }
            });
        }
        self.record(id, inputs);
        Ok(self.compute(id, action, &args))
    }
}
