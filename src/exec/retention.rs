//! Keeps small results that are pending from holding on to large buffers.
//!
//! A loop that keeps `u.sum()` of each step would otherwise keep each `u`. So each thread remembers such results, and
//! whenever it has allocated a few more buffers, computes those whose inputs no array holds any more. A loop that works
//! in place allocates nothing, and so is left alone.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::{Arc, Weak};

use super::evaluate::try_early;
use crate::graph::{Graph, Node, WeakList, is_much_smaller};
use crate::memory::Allocated;

/// How many older results each sweep checks again, in case the arrays that held their inputs have gone since.
const REVISITED: usize = 64;

/// Buffers that only pending work keeps alive may take this many times the largest of them…
const MAX_RETAINED_BUFFERS: usize = 3;
/// …or this many bytes, whichever is more.
const MAX_RETAINED_BYTES: usize = 16 << 20;

/// The most bytes that pending work may keep alive, in buffers of up to `largest`.
#[inline]
pub(super) fn retention_limit(largest: usize) -> usize {
    MAX_RETAINED_BYTES.max(largest.saturating_mul(MAX_RETAINED_BUFFERS))
}

/// Results by age. Most of those made since the last sweep are parts of an expression that is still being written.
#[derive(Default)]
struct Watchlist {
    new: WeakList<Node>,
    due: WeakList<Node>,
    old: VecDeque<Weak<Node>>,
}

thread_local! {
    static WATCHLIST: RefCell<Watchlist> = RefCell::default();
}

/// Remembers a new node that is much smaller than one of its inputs.
pub(super) fn watch(result: &Arc<Node>) {
    // A thread that is ending has no list any more.
    _ = WATCHLIST.try_with(|list| {
        let Allocated { bytes, largest } = Allocated::by_this_thread();
        // A result is first checked in its second sweep, so a sweep is due whenever half of the limit has been allocated.
        let sweeps = (bytes / (retention_limit(largest) / 2)).min(2);
        if sweeps > 0 {
            Allocated::forget();
            (0..sweeps).for_each(|_| sweep(list));
        }
        list.borrow_mut().new.push(result);
    });
}

/// Sweeps twice, so that the newest results are checked too.
#[cold]
pub(super) fn sweep_all() {
    _ = WATCHLIST.try_with(|list| (0..2).for_each(|_| sweep(list)));
}

#[cold]
fn sweep(list: &RefCell<Watchlist>) {
    let results: Vec<_> = {
        let Watchlist { new, due, old } = &mut *list.borrow_mut();
        old.drain(..old.len().min(REVISITED)).chain(replace(due, take(new)).into_handles()).collect()
    };
    for result in results {
        match result.upgrade().filter(|node| node.is_pending()) {
            Some(node) if keeps_buffers_alive(&node) => try_early(&[node]),
            Some(_) => list.borrow_mut().old.push_back(result),
            None => {}
        }
    }
}

fn keeps_buffers_alive(result: &Arc<Node>) -> bool {
    let graph = Graph::new([result]);
    let is_wasted = |node: &&Arc<Node>| {
        !node.is_pending() && is_much_smaller(result.bytes(), node) && node.is_abandoned()
    };
    let wasted: Vec<_> = graph.remaining().map(|(_, node)| node).filter(is_wasted).cloned().collect();
    drop(graph);
    wasted.iter().any(|buffer| !is_broadcast_back(result, buffer))
}

/// Whether large pending work on `buffer` also reads `result`, as a softmax reads its maxima. That work needs the buffer
/// anyway, and computing the result early would cut it into several kernels.
fn is_broadcast_back(result: &Arc<Node>, buffer: &Arc<Node>) -> bool {
    Graph::new(&buffer.large_readers_after(result)).remaining().any(|(_, node)| Arc::ptr_eq(node, result))
}
