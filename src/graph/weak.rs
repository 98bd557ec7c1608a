//! Lists of pending nodes that do not keep them alive.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::claim::Claimable;

/// Forgets nodes that have gone or have been computed, so it stays within twice the number of the others.
pub(crate) struct WeakList<N>(SmallVec<[Weak<N>; 2]>);

impl<N> Default for WeakList<N> {
    #[inline]
    fn default() -> Self {
        WeakList(SmallVec::new())
    }
}

impl<N: Claimable> WeakList<N> {
    #[inline]
    pub fn push(&mut self, node: &Arc<N>) {
        let nodes = &mut self.0;
        // A node's memory is freed only with its last weak handle, and the newest are the likeliest to have gone.
        while nodes.last().is_some_and(|last| last.strong_count() == 0) {
            nodes.pop();
        }
        if nodes.len() == nodes.capacity() {
            nodes.retain(|node| node.upgrade().is_some_and(|node| node.serial().is_some()));
            // At least as much room again, so that clearing out takes constant time for each node.
            nodes.reserve(nodes.len());
        }
        nodes.push(Arc::downgrade(node));
    }

    pub fn pending(&self) -> Vec<Arc<N>> {
        self.0.iter().filter_map(Weak::upgrade).filter(|node| node.serial().is_some()).collect()
    }

    pub fn into_handles(self) -> impl Iterator<Item = Weak<N>> {
        self.0.into_iter()
    }
}
