//! Finds out which of a plan's nodes anyone can still use after its kernel has run.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use smallvec::{SmallVec, smallvec};

use super::{NodeId, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    /// Only the work of the kernel's outputs, which is dropped when they are stored.
    Nobody,
    /// A fused node that outlives the kernel.
    FusedWork,
    /// An array, another thread, or work outside the plan.
    Outsider,
}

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

    /// Who else holds each of [`Plan::nodes`]. `Nobody` stays true while the outputs are claimed.
    #[inline]
    pub fn holders(&self) -> SmallVec<[Holder; 16]> {
        // The plan holds each node once itself.
        let mut expected: SmallVec<[u16; 16]> = smallvec![1; self.nodes.len()];
        let inputs = |id: usize| self.nodes[id].inputs.iter().flatten().map(|&input| usize::from(input));
        self.fused().flat_map(inputs).for_each(|input| expected[input] += 1);

        // Users before their inputs: another thread walking down the graph is always seen, because it
        // takes hold of a node's inputs before it lets go of the node.
        let mut holders: SmallVec<[Holder; 16]> = smallvec![Holder::Nobody; self.nodes.len()];
        let leaves = (0..self.nodes.len()).filter(|&id| self.nodes[id].inputs.is_none());
        for id in self.fused().rev().chain(leaves) {
            if Arc::strong_count(self.node(id)) > expected[id].into() {
                holders[id] = Holder::Outsider;
            }
            fence(Ordering::Acquire);
            if holders[id] != Holder::Nobody && !self.outputs.contains(&id) {
                inputs(id).for_each(|input| holders[input] = holders[input].max(Holder::FusedWork));
            }
        }
        holders
    }
}
