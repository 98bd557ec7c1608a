//! Evaluates nodes: claims the graph under them, finds its schedule, and runs that.

use std::sync::Arc;

use super::run::run;
use super::small;
use crate::device::{Buffer, with_smaller_groups};
use crate::error::Result;
use crate::graph::{Graph, Node};
use crate::schedule::{Goal, Step, scheduled};

/// The most roots that are scheduled together, which bounds the work of planning for each.
const MAX_ROOTS: usize = 32;

/// Computes `node` if it is pending. After a failure it stays pending, to be tried again.
#[inline]
pub(crate) fn evaluate(node: &Arc<Node>) -> Result<&Buffer> {
    if node.is_pending() {
        store(std::slice::from_ref(node), true)?;
    }
    Ok(node.buffer()?.expect("just evaluated"))
}

/// Computes several nodes, sharing kernels where they can.
pub(crate) fn evaluate_all<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Result<()> {
    let mut pending = nodes.filter(|node| node.is_pending()).cloned().peekable();
    while pending.peek().is_some() {
        store(&pending.by_ref().take(MAX_ROOTS).collect::<Vec<_>>(), true)?;
    }
    Ok(())
}

/// Computes nodes that nobody has asked for yet. They may come from weak handles.
pub(super) fn try_early(nodes: &[Arc<Node>]) {
    // After a failure they are still pending, and whoever does ask gets the error.
    nodes.chunks(MAX_ROOTS).for_each(|nodes| _ = store(nodes, false));
}

/// Gives the error of an input that has failed.
#[inline]
pub(super) fn check_inputs(graph: &Graph) -> Result<()> {
    (graph.roots..graph.count()).try_for_each(|id| graph.node(id).buffer().map(drop))
}

/// Small work outside the graph that is all that makes some of `steps` copy their bases.
pub(super) fn readers_in_the_way(graph: &Graph, steps: &[Step]) -> Vec<Arc<Node>> {
    let writes = steps
        .iter()
        .filter_map(|step| Some((step.base.filter(|&base| graph.is_held(base))?, step.outputs[0])));
    let mut readers: Vec<_> =
        writes.flat_map(|(base, write)| graph.node(base).small_readers(graph.node(write))).collect();
    readers.retain(|reader| !graph.remaining().any(|(_, own)| Arc::ptr_eq(own, reader)));
    readers
}

fn store(roots: &[Arc<Node>], may_run_readers: bool) -> Result<()> {
    with_smaller_groups(|| try_to_store(roots, may_run_readers))
}

fn try_to_store(roots: &[Arc<Node>], may_run_readers: bool) -> Result<()> {
    // Nothing that has elements reads a node without any, so only a root can be one.
    for root in roots.iter().filter(|root| root.len == 0) {
        let (buffer, mut work) = (Buffer::allocate(&root.device(), root.dtype, 0)?, root.work.lock());
        (_, *work) = (root.result.set(Ok(buffer)), None);
    }
    let mut graph = Graph::new(roots);
    check_inputs(&graph)?;
    if graph.pending.is_empty() || small::try_run(&mut graph)? {
        return Ok(());
    }
    let scheduled = scheduled(&graph, Goal::Roots);
    let readers =
        if may_run_readers { readers_in_the_way(&graph, &scheduled.schedule.steps) } else { Vec::new() };
    if readers.is_empty() {
        return run(&mut graph, &scheduled, usize::MAX, None);
    }
    drop(graph);
    try_early(&readers);
    drop(readers);
    try_to_store(roots, false)
}
