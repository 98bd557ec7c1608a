//! Lists of pending nodes that do not keep them alive.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::Node;

/// Forgets nodes that have gone or have been computed, so it stays within twice the number of the others.
#[derive(Default)]
pub(crate) struct WeakNodes(SmallVec<[Weak<Node>; 2]>);

impl WeakNodes {
    #[inline]
    pub fn push(&mut self, node: &Arc<Node>) {
        let nodes = &mut self.0;
        // A node's memory is freed only with its last weak handle, and the newest are the likeliest to have gone.
        while nodes.last().is_some_and(|last| last.strong_count() == 0) {
            nodes.pop();
        }
        if nodes.len() == nodes.capacity() {
            nodes.retain(|node| node.upgrade().is_some_and(|node| node.is_pending()));
            // At least as much room again, so that clearing out takes constant time for each node.
            nodes.reserve(nodes.len());
        }
        nodes.push(Arc::downgrade(node));
    }

    pub fn pending(&self) -> Vec<Arc<Node>> {
        self.0.iter().filter_map(Weak::upgrade).filter(|node| node.is_pending()).collect()
    }

    pub fn into_handles(self) -> impl Iterator<Item = Weak<Node>> {
        self.0.into_iter()
    }
}
