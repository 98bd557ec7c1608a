//! Keeps small results that are pending from holding on to large buffers.
//!
//! A loop that keeps `u.sum()` of each step would otherwise keep each `u`. So each thread remembers such results, and
//! computes the oldest once the buffers under them add up to too much, if no array holds those any more.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::evaluate::try_early;
use super::flush::retention_limit;
use crate::graph::{Graph, Node, is_much_smaller};

/// With more results than this, the oldest are looked at even if they all read one buffer.
const MAX_WATCHED: usize = 4096;

struct Watched {
    result: Weak<Node>,
    /// The large input, which is only compared, and its bytes unless the entry before has the same one.
    input: *const Node,
    bytes: usize,
}

#[derive(Default)]
struct Watchlist {
    entries: VecDeque<Watched>,
    bytes: usize,
}

thread_local! {
    static WATCHLIST: RefCell<Watchlist> = RefCell::default();
}

impl Watchlist {
    fn push(&mut self, result: Weak<Node>, input: *const Node, bytes: usize) {
        // Most are parts of an expression that has run by the time the next is made.
        while let Some(gone) = self.entries.pop_back_if(|last| last.result.strong_count() == 0) {
            self.bytes -= gone.bytes;
        }
        let is_counted = self.entries.back().is_some_and(|last| last.input == input);
        // The limit on one entry keeps the sum in range, however large a generated array is.
        let bytes = if is_counted { 0 } else { bytes.min(usize::MAX / (4 * MAX_WATCHED)) };
        self.entries.push_back(Watched { result, input, bytes });
        self.bytes += bytes;
    }

    fn pop_if_over(&mut self, limit: usize) -> Option<Watched> {
        let is_over = self.bytes > limit || self.entries.len() > MAX_WATCHED;
        self.entries.pop_front_if(|_| is_over).inspect(|oldest| self.bytes -= oldest.bytes)
    }
}

/// Remembers a new node that is much smaller than its `input`, of so many `bytes`.
pub(super) fn watch(result: &Arc<Node>, input: *const Node, bytes: usize) {
    // A thread that is ending has no list any more.
    _ = WATCHLIST.try_with(|list| {
        list.borrow_mut().push(Arc::downgrade(result), input, bytes);
        let mut second_chances = 1;
        while let Some(oldest) = { list.borrow_mut().pop_if_over(retention_limit(bytes)) } {
            let Some(node) = oldest.result.upgrade().filter(|node| node.is_pending()) else { continue };
            if keeps_buffers_alive(&node) {
                try_early(&[node]);
            } else if second_chances > 0 {
                // The arrays that hold its inputs may go yet.
                list.borrow_mut().push(oldest.result, oldest.input, oldest.bytes);
                second_chances -= 1;
            } else if list.borrow().entries.len() < MAX_WATCHED {
                list.borrow_mut().push(oldest.result, oldest.input, oldest.bytes);
                break;
            }
        }
    });
}

fn keeps_buffers_alive(result: &Arc<Node>) -> bool {
    let graph = Graph::new([result]);
    let is_wasted =
        |node: &Arc<Node>| !node.is_pending() && is_much_smaller(result.bytes(), node) && node.is_abandoned();
    graph.remaining().any(|(_, node)| is_wasted(node))
}
