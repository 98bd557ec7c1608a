//! Combines the results of chunks in a fixed binary tree, whatever the order in which they come.
//!
//! The leaves are the chunks, padded to a power of two. A node without a right sibling passes its result straight to
//! its parent. Nodes are numbered as in a heap: 1 is the root, and the children of `n` are `2n` and `2n + 1`.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::ranks::Parcel;
use crate::error::Result;
use crate::graph::View;

pub(super) type CombineResults<'a> = &'a (dyn Fn(View, View) -> Result<View> + Sync);

pub(super) struct ResultTree<'a> {
    chunks: usize,
    combine: CombineResults<'a>,
    /// The nodes whose siblings are still to come. There are about two for each level and thread.
    waiting: Mutex<BTreeMap<usize, View>>,
}

impl<'a> ResultTree<'a> {
    pub fn new(chunks: usize, combine: CombineResults<'a>) -> Self {
        ResultTree { chunks, combine, waiting: Mutex::default() }
    }

    pub fn add_chunk(&self, chunk: usize, result: View) -> Result<()> {
        self.add_node(self.chunks.next_power_of_two() + chunk, result)
    }

    pub fn add_node(&self, mut node: usize, mut result: View) -> Result<()> {
        let leaves = self.chunks.next_power_of_two();
        let has_chunks = |node: usize| (node << (leaves.ilog2() - node.ilog2())) - leaves < self.chunks;
        while node > 1 {
            if has_chunks(node ^ 1) {
                let mut waiting = self.waiting.lock();
                let Some(sibling) = waiting.remove(&(node ^ 1)) else {
                    waiting.insert(node, result);
                    return Ok(());
                };
                drop(waiting);
                let [left, right] =
                    if node.is_multiple_of(2) { [result, sibling] } else { [sibling, result] };
                result = (self.combine)(left, right)?;
            }
            node /= 2;
        }
        self.waiting.lock().insert(node, result);
        Ok(())
    }

    /// Removes and returns the waiting nodes. Once all chunks have been added, only the root is left.
    pub fn take(&self) -> Parcel {
        std::mem::take(&mut *self.waiting.lock()).into_iter().collect()
    }
}
