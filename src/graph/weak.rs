//! Lists of pending nodes that do not keep them alive.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::claim::Claimable;

/// A list of weak handles. When it is full, it drops the nodes that have been freed or computed, so that its size stays
/// in proportion to the number of pending ones.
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
        // A node's allocation is freed only with its last weak handle, and the newest nodes are the likeliest to have
        // been dropped.
        while nodes.last().is_some_and(|last| last.strong_count() == 0) {
            nodes.pop();
        }
        if nodes.len() == nodes.capacity() {
            nodes.retain(|node| node.upgrade().is_some_and(|node| node.serial().is_some()));
            // Leaving as many free slots as there are survivors makes a push take amortised constant time.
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
