//! Finds out which of a plan's nodes anyone can still use after its kernel has run.

use smallvec::{SmallVec, smallvec};

use super::{NodeId, Plan};
use crate::graph::{Claim, Holder, Node, Role};

impl Plan<'_> {
    /// The stored nodes that an output is computed from.
    pub fn leaves_under(&self, output: NodeId) -> impl Iterator<Item = NodeId> {
        let mut is_under: SmallVec<[bool; 16]> = smallvec![false; self.nodes.len()];
        is_under[output] = true;
        for id in self.fused().rev() {
            let is_wanted = is_under[id];
            self.nodes[id]
                .inputs
                .iter()
                .flatten()
                .for_each(|&input| is_under[usize::from(input)] |= is_wanted);
        }
        (0..self.nodes.len()).filter(move |&id| is_under[id] && self.nodes[id].inputs.is_none())
    }

    /// Claims the outputs, and finds who else holds each of [`Plan::nodes`]. Gives `None` if another thread
    /// has made the plan out of date.
    #[inline]
    pub fn claim(&self) -> Option<Claim<'_, Node>> {
        let role = |id: NodeId| match self.nodes[id].inputs {
            _ if self.outputs.contains(&id) => Role::Output,
            Some(_) => Role::Fused,
            None => Role::Read,
        };
        let nodes: SmallVec<[_; 16]> = (0..self.nodes.len()).map(|id| (self.node(id), role(id))).collect();
        Claim::new(&nodes)
    }

    /// Who holds each of [`Plan::nodes`] at this moment. It may guide planning, but never allows a write.
    pub(super) fn holders(&self) -> Option<SmallVec<[Holder; 16]>> {
        self.claim().map(|claim| claim.holders)
    }
}
