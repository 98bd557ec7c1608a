//! Makes a job the first part of the kernel that uses its result.

use std::sync::Arc;

use smallvec::SmallVec;

use super::domain::{Domain, MapId};
use super::{NodeId, Plan};
use crate::error::Result;
use crate::graph::{Arg, Holder};
use crate::ir::{Job, Value};

/// A job whose result is the kernel's `Parameter`.
pub(crate) struct Producer {
    pub node: NodeId,
    pub job: Arc<Job>,
    pub inputs: SmallVec<[NodeId; 4]>,
}

impl Plan<'_> {
    #[inline]
    pub fn job_inputs(&self) -> &[NodeId] {
        self.source.as_ref().map_or(&[], |source| &source.inputs)
    }

    /// Whether the job of a node that is read through `map` might become the source.
    pub(super) fn may_be_source(&self, id: NodeId, job: &Job, map: MapId) -> bool {
        let node = self.node(id);
        self.source.is_none()
            && map == Domain::FLAT
            && self.domain.len() == node.len
            && self.unrolling == 0
            && node.place.as_ref().is_none_or(|place| place == self.device)
            && self.device.can_fuse(job, &self.kernel)
    }

    pub(super) fn take_source(
        &mut self,
        id: NodeId,
        job: Arc<Job>,
        operands: SmallVec<[Arg; 2]>,
    ) -> Result<Value> {
        let mut inputs: SmallVec<[NodeId; 4]> = SmallVec::new();
        for operand in operands {
            let Arg::Array(node, None) = operand else { unreachable!("a job's inputs are whole nodes") };
            let is_missing = node.buffer()?.is_none() && !self.is_assumed(&node);
            inputs.push(self.meet(node));
            if is_missing {
                self.block(inputs[inputs.len() - 1]);
            }
        }
        self.record(id, inputs.iter().map(|&input| input as u16).collect());
        let value = self.kernel.code.job_result(job.dtype);
        self.values.push((id as u16, Domain::FLAT, value));
        self.source = Some(Producer { node: id, job, inputs });
        Ok(value)
    }

    /// Asks for the source to be stored first if the kernel turned out not to suit it, or if someone else
    /// may still want its result.
    pub(super) fn check_source(&mut self) {
        let Some(Producer { node, job, .. }) = &self.source else { return };
        let is_fused = !self.outputs.contains(node);
        let suits =
            || !self.domain.is_reducing() && self.base.is_none() && self.device.can_fuse(job, &self.kernel);
        let is_unshared = || self.holders().is_some_and(|holders| holders[*node] == Holder::Nobody);
        if self.blockers.is_empty() && is_fused && !(suits() && is_unshared()) {
            self.block(*node);
        }
    }
}
