//! Makes nodes, first running earlier work if too much of it is pending.
//!
//! This keeps a loop that never evaluates bounded in memory and in kernel size. It also bounds the
//! depth of the graph, so planning and dropping can recurse.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{blocker_groups, evaluate_group, run};
use crate::device::Device;
use crate::dtype::DType;
use crate::graph::{Node, Work};
use crate::schedule::Plan;

/// The most operations and inputs under one node. A kernel's buffers then fit the 1,024 bytes of
/// arguments that every OpenCL device takes.
pub(crate) const MAX_WEIGHT: usize = 120;
/// Buffers that only pending work keeps alive may take this many times the largest of them…
const MAX_RETAINED_BUFFERS: usize = 3;
/// …or this many bytes, whichever is more.
const MAX_RETAINED_BYTES: usize = 16 << 20;

/// A node for `work`, placed with its inputs.
#[inline]
pub(crate) fn defer(dtype: DType, len: usize, work: Work) -> Arc<Node> {
    defer_at(dtype, len, None, work)
}

/// A node for `work`, placed at `place` unless an input is on a device.
#[inline(always)]
pub(crate) fn defer_at(dtype: DType, len: usize, place: Option<Device>, work: Work) -> Arc<Node> {
    let mut node = Arc::new(Node::pending(dtype, len, place, work));
    if is_too_much(node.summary.weight, node.summary.retained, node.summary.largest) {
        flush(&mut node);
    }
    node
}

#[inline]
fn is_too_much(weight: usize, retained: usize, largest: usize) -> bool {
    weight > MAX_WEIGHT || retained > MAX_RETAINED_BYTES.max(largest.saturating_mul(MAX_RETAINED_BUFFERS))
}

/// An exact count of the pending work under some nodes.
#[derive(Default)]
struct Census {
    weight: usize,
    /// The bytes of all stored inputs, of those that only this work holds, and of the largest.
    retained: usize,
    retained_alone: usize,
    largest: usize,
}

impl Census {
    fn of<'a>(roots: impl IntoIterator<Item = &'a Arc<Node>>) -> Census {
        let mut census = Census::default();
        let mut edges: FxHashMap<*const Node, (Arc<Node>, usize)> = FxHashMap::default();
        let mut unvisited: Vec<Arc<Node>> = roots.into_iter().cloned().collect();
        while let Some(node) = unvisited.pop() {
            let (node, count) = edges.entry(Arc::as_ptr(&node)).or_insert((node, 0));
            *count += 1;
            if *count == 1 {
                let work = node.work.lock();
                census.weight += work.as_ref().map_or(1, Work::weight);
                unvisited.extend(work.iter().flat_map(Work::inputs).cloned());
            }
        }
        for (node, count) in edges.values() {
            let bytes = node.buffer().ok().flatten().map_or(0, |buffer| buffer.bytes());
            census.retained += bytes;
            census.retained_alone += if Arc::strong_count(node) <= count + 1 { bytes } else { 0 };
            census.largest = census.largest.max(bytes);
        }
        census
    }
}

pub(super) fn fit_one_kernel(group: &[Arc<Node>], next: &Arc<Node>) -> bool {
    let all = || group.iter().chain([next]);
    all().map(|node| node.summary.weight).sum::<usize>() <= MAX_WEIGHT
        || Census::of(all()).weight <= MAX_WEIGHT
}

/// Runs work under a new node until it is within the limits, and corrects its summary.
#[cold]
fn flush(node: &mut Arc<Node>) {
    let census = loop {
        let census = Census::of([&*node]);
        if !is_too_much(census.weight, census.retained_alone, census.largest) {
            break census;
        }
        let Some(group) = next_to_run(node) else { break census };
        let evaluate =
            |group: &[Arc<Node>]| evaluate_group(group, &node.device(), &mut run::Tally::default());
        // Nobody asked for this work, so an error waits in the nodes that it belongs to.
        for member in evaluate(&group).err().iter().flat_map(|_| group.chunks(1)) {
            if let Err(error) = evaluate(member) {
                run::settle(&member[0], Err(error));
            }
        }
    };
    let summary = &mut Arc::get_mut(node).expect("the node is not shared yet").summary;
    (summary.weight, summary.retained, summary.largest) = (census.weight, census.retained, census.largest);
}

/// Prefers what would be stored anyway, so that a loop is cut at the same places every time round.
fn next_to_run(node: &Arc<Node>) -> Option<Vec<Arc<Node>>> {
    let device = node.device();
    let mut plan = Plan::new(&device, &[]);
    if node.len > 0 && plan.add_roots(std::slice::from_ref(node)).is_ok() && !plan.blockers.is_empty() {
        return blocker_groups(std::mem::take(&mut plan.blockers), &[]).pop();
    }
    let work = node.pending_work()?;
    work.inputs()
        .filter(|input| input.is_pending())
        .max_by_key(|input| input.summary.weight)
        .map(|input| vec![Arc::clone(input)])
}
