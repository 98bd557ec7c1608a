//! Makes a primitive the first part of the kernel that uses its result.

use std::sync::Arc;

use smallvec::SmallVec;

use super::domain::{Domain, MapId};
use super::{NodeId, Plan};
use crate::device::Invocation;
use crate::error::Result;
use crate::graph::{Arg, Holder};
use crate::ir::Value;

/// A primitive whose result is the kernel's `Parameter`.
pub(crate) struct Producer {
    pub node: NodeId,
    pub call: Arc<Invocation>,
    pub inputs: SmallVec<[NodeId; 4]>,
}

impl Plan<'_> {
    #[inline]
    pub fn primitive_inputs(&self) -> &[NodeId] {
        self.source.as_ref().map_or(&[], |source| &source.inputs)
    }

    /// Whether the primitive of a node that is read through `map` might become the source.
    pub(super) fn may_be_source(&self, id: NodeId, call: &Invocation, map: MapId) -> bool {
        let node = self.node(id);
        self.source.is_none()
            && map == Domain::FLAT
            && self.domain.len() == node.len
            && self.unrolling == 0
            && node.place.as_ref().is_none_or(|place| place == self.device)
            && self.device.can_fuse(call, &self.kernel)
    }

    pub(super) fn take_source(
        &mut self,
        id: NodeId,
        call: Arc<Invocation>,
        operands: SmallVec<[Arg; 2]>,
    ) -> Result<Value> {
        let mut inputs: SmallVec<[NodeId; 4]> = SmallVec::new();
        for operand in operands {
            let Arg::Array(node, None) = operand else {
                unreachable!("a primitive's inputs are whole nodes")
            };
            let is_missing = node.buffer()?.is_none() && !self.is_assumed(&node);
            inputs.push(self.meet(node));
            if is_missing {
                self.block(inputs[inputs.len() - 1]);
            }
        }
        self.record(id, inputs.iter().map(|&input| input as u16).collect());
        let value = self.kernel.code.primitive_result(call.dtype());
        self.values.push((id as u16, Domain::FLAT, value));
        self.source = Some(Producer { node: id, call, inputs });
        Ok(value)
    }

    /// Asks for the source to be stored first if the kernel turned out not to suit it, or if someone else
    /// may still want its result.
    pub(super) fn check_source(&mut self) {
        let Some(Producer { node, call, .. }) = &self.source else { return };
        let is_fused = !self.outputs.contains(node);
        let suits =
            || !self.domain.is_reducing() && self.base.is_none() && self.device.can_fuse(call, &self.kernel);
        let is_unshared = || self.holders().is_some_and(|holders| holders[*node] == Holder::Nobody);
        if self.blockers.is_empty() && is_fused && !(suits() && is_unshared()) {
            self.block(*node);
        }
    }
}
