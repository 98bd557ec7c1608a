//! Lets a device's matrix product read a reshaped view in place.
//!
//! `reshape` makes a pending copy if an axis of the new shape has no single stride. Such are the windows of a
//! convolution, and the heads of attention once they are joined.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::smallvec;

use crate::exec::is_narrowed;
use crate::graph::{Action, Arg, View, Work};
use crate::layout::{Axes, Layout};
use crate::primitives::matmul::MAX_NESTED;

/// A product is only fast if it can load this many aligned bytes at a time.
const LOAD_BYTES: usize = 16;
/// A GPU fetches at least this many bytes from memory, so shorter runs would waste some at each of their many reads.
const MIN_RUN_BYTES: usize = 32;

/// For a stack of matrices that is a pending copy: the same elements as a view of the copy's source, and how many of
/// that view's axes make up the batch, the rows and the columns. Gives `None` if the copy is quicker to read.
pub(super) fn uncopied(stack: &View) -> Option<(View, [usize; 3])> {
    let node = &stack.node;
    let device = node.place.as_ref().filter(|device| !device.is_host() && !device.lacks(node.dtype))?;
    let Work { action: Action::Copy, operands } = node.pending_work()? else { return None };
    let [Arg::Array(source, Some(copied))] = &operands[..] else { return None };

    // The stack must show the whole copy, though it may be transposed or broadcast.
    let (distinct, mut order) = (stack.layout.without_repeats(), [0, 1, 2]);
    order.sort_by_key(|&axis| (distinct.shape[axis] > 1, Reverse(distinct.strides[axis])));
    let as_copied = distinct.pick(order);
    if node.len == 0 || source.place.as_ref() != Some(device) || !as_copied.is_whole(node.len) {
        return None;
    }
    let mut groups: [Axes; 3] = [0, 1, 2].map(|axis| smallvec![(stack.shape()[axis], 0)]);
    for (axis, group) in order.into_iter().zip(copied.grouped(&as_copied.shape)?) {
        if !group.is_empty() {
            groups[axis] = group;
        }
    }

    // The source must be read the same way round as the copy would be, and in packs. Otherwise the product might be
    // divided differently, and so round differently.
    let (pack, &(run, step)) = (LOAD_BYTES / node.dtype.size(), groups[order[2]].last()?);
    let layout = Layout::from_axes(groups.iter().flatten().copied(), copied.offset);
    let has_packs = step == 1 && run.is_multiple_of(pack) && layout.has_aligned_runs(pack);
    let suits = has_packs
        && order[2] > 0
        && run * node.dtype.size() >= MIN_RUN_BYTES
        && groups[1..].iter().flatten().all(|axis| axis.1 != 0)
        && groups.iter().all(|group| group.len() <= MAX_NESTED);
    let view = View { node: Arc::clone(source), layout };
    (suits && !is_narrowed(&view)).then(|| (view, groups.map(|group| group.len())))
}
