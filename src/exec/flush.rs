//! Runs some of the work under a new node, when there is too much.
//!
//! This keeps a loop that never evaluates bounded in memory and in kernel size. It also bounds the
//! depth of the graph, so planning and dropping can recurse.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::evaluate::{check_inputs, readers_in_the_way, try_early};
use super::retention::{self, retention_limit};
use super::run::run;
use crate::device::with_smaller_groups;
use crate::error::Result;
use crate::graph::{Action, Graph, Node, Summary};
use crate::schedule::{Goal, MAX_WEIGHT, Step, scheduled};

#[inline]
pub(super) fn is_too_much(summary: &Summary) -> bool {
    summary.weight > MAX_WEIGHT || summary.retained > retention_limit(summary.largest)
}

/// The exact summary of what is left of a graph, and whether that is within the limits. Buffers that arrays hold
/// anyway are left out. If those arrays go, the next census finds that out.
fn census(graph: &Graph) -> (Summary, bool) {
    let mut summary = Summary::default();
    for (id, node) in graph.remaining() {
        let action = graph.work(id).map(|work| &work.action);
        let has_buffer = !node.is_pending() || action.is_some_and(Action::needs_own_kernel);
        let bytes = if has_buffer { node.bytes() } else { 0 };
        summary.weight += if node.is_pending() { node.weight as usize } else { 1 };
        summary.largest = summary.largest.max(bytes);
        // A write takes over the buffer of its base.
        if !graph.is_held(id) && !matches!(action, Some(Action::Update(_))) {
            summary.retained = summary.retained.saturating_add(bytes);
        }
    }
    (summary, !is_too_much(&summary))
}

/// Whether the graph has an array so large that computing it unasked could fill the machine. Such work is left until
/// an exact count is past the limits.
fn is_vast(graph: &Graph) -> bool {
    const MIN_VAST_BYTES: u64 = 4 << 30;
    graph.remaining().any(|(_, node)| node.is_pending() && node.bytes() as u64 >= MIN_VAST_BYTES)
}

/// How many of the steps may run before the results that they leave in memory pass the retention limit.
fn affordable(graph: &Graph, steps: &[Step]) -> usize {
    let mut stays: SmallVec<[bool; 128]> = smallvec![true; graph.count()];
    steps.iter().flat_map(|step| &step.releases).for_each(|&id| stays[id] = graph.is_held(id));
    let mut kept = Summary::default();
    let is_over = |step: &Step| {
        for &id in step.outputs.iter().filter(|&&id| step.base.is_none() && stays[id]) {
            let bytes = graph.node(id).bytes();
            (kept.retained, kept.largest) = (kept.retained.saturating_add(bytes), kept.largest.max(bytes));
        }
        is_too_much(&kept)
    };
    steps.iter().position(is_over).map_or(steps.len(), |over| over.max(1))
}

/// Runs work under a new node until it is within the limits, and corrects its summary. Nobody asked for that work,
/// so an error waits in the node.
#[cold]
pub(super) fn flush(node: &mut Arc<Node>) {
    match with_smaller_groups(|| run_until_within_limits(node)) {
        Ok(summary) => Arc::get_mut(node).expect("the node is not shared yet").summary = summary,
        Err(error) => *node = Arc::new(Node::failed(node.dtype, node.len, node.place.clone(), error)),
    }
}

fn run_until_within_limits(node: &Arc<Node>) -> Result<Summary> {
    if node.len == 0 {
        return super::evaluate::evaluate(node).map(|_| Summary::default());
    }
    // What would be stored anyway comes first, so that a loop is cut at the same places every time round.
    let (mut goal, mut may_run_readers, mut may_sweep) = (Goal::Prerequisites, true, true);
    loop {
        let mut graph = Graph::new([node]);
        check_inputs(&graph)?;
        // The summary is an upper bound. A long expression is started even if its weight was overestimated, but a graph
        // that only seemed to retain too much memory is left pending.
        if (node.summary.weight <= MAX_WEIGHT || is_vast(&graph))
            && let (summary, true) = census(&graph)
        {
            return Ok(summary);
        }
        let scheduled = scheduled(&graph, goal);
        let steps = &scheduled.schedule.steps;
        let (count, first_copy) = (steps.len(), steps.iter().position(|step| step.copies_base()));
        let affordable = affordable(&graph, steps);
        if affordable < count && std::mem::take(&mut may_sweep) {
            // Run in turn, small results let go of each buffer before the next is made.
            drop(graph);
            retention::sweep_all();
            continue;
        }
        // A write copies its array while that is shared. The other holder may still drop it, so the copy is put off.
        let mut end = first_copy.unwrap_or(count).min(affordable);
        if end == 0 && count > 0 && !census(&graph).1 {
            let readers = readers_in_the_way(&graph, &steps[..1]);
            if std::mem::take(&mut may_run_readers) && !readers.is_empty() {
                drop(graph);
                try_early(&readers);
                continue;
            }
            end = 1;
        }
        run(&mut graph, &scheduled, end, None)?;
        match (census(&graph), count) {
            ((summary, true), _) => return Ok(summary),
            ((summary, false), 0) if goal == Goal::Cut => return Ok(summary),
            (_, 0) => goal = Goal::Cut,
            _ => {}
        }
    }
}
