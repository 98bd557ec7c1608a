//! Makes nodes, first running earlier work if too much of it is pending.

use std::sync::Arc;

use super::flush::{flush, is_too_much};
use super::retention;
use crate::device::Device;
use crate::dtype::DType;
use crate::graph::{MIN_LARGE, Node, Work, is_much_smaller};

/// A node for `work`, placed with its inputs.
#[inline]
pub(crate) fn defer(dtype: DType, len: usize, work: Work) -> Arc<Node> {
    defer_at(dtype, len, None, work)
}

/// A node for `work`, placed at `place` unless an input is on a device.
#[inline(always)]
pub(crate) fn defer_at(dtype: DType, len: usize, place: Option<Device>, work: Work) -> Arc<Node> {
    let reads_large = work.inputs().any(|input| input.bytes() >= MIN_LARGE);
    let mut node = Arc::new(Node::pending(dtype, len, place, work));
    if is_too_much(&node.summary) {
        flush(&mut node);
    }
    if reads_large {
        announce(&node);
    }
    node
}

/// Tells a new node's large inputs of their reader.
fn announce(node: &Arc<Node>) {
    let mut is_small = false;
    for input in node.work.lock().iter().flat_map(Work::inputs).filter(|input| input.bytes() >= MIN_LARGE) {
        input.add_reader(node);
        is_small |= is_much_smaller(node.bytes(), input);
    }
    if is_small {
        retention::watch(node);
    }
}
