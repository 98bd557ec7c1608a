//! Fuses a primitive with the elementwise work on its result, which becomes the primitive's epilogue.

use super::Fuser;
use crate::graph::{Action, NodeId};
use crate::ir::Value;
use crate::schedule::domain::{Domain, MapId};

impl Fuser<'_, '_> {
    /// Whether a node is a primitive that could be computed in the kernel as it is so far.
    fn suits(&self, id: NodeId) -> bool {
        matches!(self.structure.work(id).map(|work| &work.action), Some(Action::Primitive(work))
            if self.device.can_fuse(&work.call, &self.draft.template.kernel))
    }

    /// Whether the kernel might become the epilogue of a node that it reads through `map`.
    pub(super) fn may_take_epilogue(&mut self, id: NodeId, map: MapId) -> bool {
        self.draft.primitive.is_none()
            && self.draft.base.is_none()
            && map == Domain::FLAT
            && self.unrolling == 0
            && !self.is_elsewhere(id)
            && self.suits(id)
            && self
                .oracle
                .ask(move |domain, graph| domain.len() == graph.node(id).len && !domain.is_reducing())
    }

    /// The first result of a primitive.
    pub(super) fn primitive(&mut self, id: NodeId) -> Value {
        let inputs = self.structure.inputs(id);
        inputs.iter().for_each(|&input| self.require(input));
        if let Some(Action::Primitive(work)) = self.structure.work(id).map(|work| &work.action) {
            self.draft.base = work.call.primitive.overwrites().map(|input| inputs[input]);
        }
        self.record(id);
        self.draft.primitive = Some(id);
        let value = self.draft.kernel().code.primitive_result(self.structure.dtype(id));
        self.draft.values.insert((id, Domain::FLAT), value);
        value
    }

    /// One of a primitive's other results, which are ready once the first is. It is always a root.
    pub(super) fn later_result(&mut self, id: NodeId) -> Value {
        self.require(self.structure.inputs(id)[0]);
        self.record(id);
        self.draft.kernel().code.primitive_result(self.structure.dtype(id))
    }

    /// Makes the primitive a prerequisite if the rest of the kernel turned out to be unfit for its epilogue.
    pub(super) fn check_epilogue(&mut self) {
        if let Some(id) = self.draft.primitive.filter(|id| !self.draft.outputs.contains(id))
            && (!self.suits(id) || self.oracle.ask(|domain, _| domain.is_reducing()))
        {
            self.require(id);
        }
    }
}
