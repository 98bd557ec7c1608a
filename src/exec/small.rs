//! The short way for small work on the host, for which even finding a schedule would take longer than the arithmetic.
//!
//! It computes one node after the other, each as a whole, and gives the same bits as kernels would.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::run::{count_use, stored};
use crate::backend::host::{COUNTERS, Direct, Elements};
use crate::device::{Buffer, Device};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Action, Arg, Graph, Monoid, Node, NodeId, Work};
use crate::ir::{Function, Kind, SHORT_AXIS};
use crate::layout::Layout;
use crate::op::Op;
use crate::schedule::is_overused;

/// With more elements or nodes than this, the intermediate arrays would not stay in the cache.
const MAX_LEN: usize = 16_384;
const MAX_NODES: usize = 48;
/// With more elements, a view whose neighbours lie apart is better read in tiles.
const MAX_STRIDED_LEN: usize = 2048;
/// The registers that one node needs beyond its own.
const TEMPORARIES: usize = 3;
const _: () = assert!(MAX_NODES + TEMPORARIES <= Direct::MAX_REGISTERS);

/// Runs a small write to a host array at once, unless that would take a copy or other work that is not small. That
/// keeps a loop of them from building a graph.
pub(crate) fn write_now(node: &Arc<Node>) {
    while node.is_pending() && node.place.as_ref().is_some_and(Device::is_host) {
        let is_small_write =
            |work: &Work| matches!(&work.action, Action::Update(region) if region.len() <= MAX_LEN);
        if !node.work.lock().as_ref().is_some_and(is_small_write) {
            return;
        }
        let oldest;
        let mut graph = Graph::new([node]);
        // An earlier write may have had to wait for a view to be dropped.
        let is_write =
            |id: &&NodeId| matches!(graph.work(**id), Some(Work { action: Action::Update(_), .. }));
        if let Some(&id) = graph.pending.iter().rev().find(is_write).filter(|&&id| id != 0) {
            oldest = Arc::clone(graph.node(id));
            drop(graph);
            graph = Graph::new([&oldest]);
        }
        // After a failure it is still pending, and whoever reads it gets the error.
        if graph.pending.is_empty() || !try_run(&mut graph).unwrap_or(false) {
            return;
        }
    }
}

/// The bits of a reduction's identity, if its state is just an element.
#[inline]
fn plain_identity(monoid: &Monoid) -> Option<u64> {
    let only_result = |function: &Function| match function.results[..] {
        [result] => Some(function.code.instrs[result.index()].kind),
        _ => None,
    };
    let passes_on = |function| only_result(function) == Some(Kind::Parameter(0));
    match only_result(&monoid.identity).filter(|_| passes_on(&monoid.lift) && passes_on(&monoid.finish))? {
        Kind::Scalar(k) => Some(monoid.identity.code.scalars[k as usize]),
        Kind::Constant(bits) => Some(bits),
        _ => None,
    }
}

/// Whether row-major order goes forwards through memory, so that a kernel would not reduce in another order.
fn is_in_memory_order(layout: &Layout) -> bool {
    let strides = || layout.axes().filter(|axis| axis.0 > 1).map(|axis| axis.1);
    strides().all(|stride| stride > 0) && strides().is_sorted_by(|outer, inner| outer > inner)
}

/// How many elements each of a node's operands has.
#[inline]
fn operand_len(node: &Node, work: &Work) -> usize {
    match &work.action {
        Action::Update(region) => region.len(),
        Action::Reduce(_, axis_len) => node.len * axis_len,
        _ => node.len,
    }
}

/// The most elements in any node or operand of a graph, if it is one that the short way takes.
#[inline]
fn longest(graph: &Graph) -> Option<usize> {
    let (mut longest, mut has_long_rows) = (0, false);
    for id in 0..graph.count() {
        let node = graph.node(id);
        let Some(work) = graph.work(id) else {
            let buffer = node.result.get()?.as_ref().ok()?;
            (node.dtype.is_plain() && buffer.on_host().is_some() && !buffer.has_checks()).then_some(())?;
            continue;
        };
        let len = operand_len(node, work);
        let is_simple = match &work.action {
            Action::Apply(Op::Cast) => {
                node.dtype != DType::Bool
                    && graph.inputs(id).first().is_some_and(|&from| graph.node(from).dtype != node.dtype)
            }
            Action::Copy | Action::Apply(_) => true,
            Action::Update(_) => id == 0 && graph.work(graph.inputs(0)[0]).is_none(),
            Action::Reduce(monoid, axis_len) => {
                has_long_rows |= *axis_len > SHORT_AXIS;
                *axis_len <= Direct::MAX_AXIS_LEN
                    && plain_identity(monoid).is_some()
                    && Direct::can_reduce(&monoid.combine)
            }
            _ => false,
        };
        let is_near =
            |layout: &Layout| layout.axes().rfind(|axis| axis.0 > 1).is_none_or(|axis| axis.1.abs() <= 1);
        let is_readable = |operand: &Arg| match operand {
            Arg::Scalar(scalar) => scalar.dtype.is_plain(),
            Arg::Position(..) => false,
            Arg::Array(_, None) => true,
            Arg::Array(_, Some(layout)) => len <= MAX_STRIDED_LEN || layout.rank() == 1 || is_near(layout),
        };
        let is_here = node.place.as_ref().is_none_or(Device::is_host) && node.dtype.is_plain();
        (is_simple && is_here && len <= MAX_LEN && work.operands.iter().all(is_readable)).then_some(())?;
        longest = longest.max(len);
    }
    let mut operands = graph.pending.iter().filter_map(|&id| graph.work(id)).flat_map(|work| &work.operands);
    let is_ordered =
        |operand: &Arg| !matches!(operand, Arg::Array(_, Some(layout)) if !is_in_memory_order(layout));
    (!has_long_rows || operands.all(is_ordered)).then_some(longest)
}

/// Stores the graph's one root if its work is small and simple, and says whether it did.
pub(super) fn try_run(graph: &mut Graph) -> Result<bool> {
    let fits = graph.roots == 1 && graph.pending.len() <= MAX_NODES;
    let Some(longest) = fits.then(|| longest(graph)).flatten() else { return Ok(false) };
    let (root, action) = (graph.node(0), &graph.work(0).expect("the root is pending").action);
    let region = if let Action::Update(region) = action { Some(&**region) } else { None };
    let is_free = |id: NodeId| !graph.is_held(id) && stored(graph, id).is_writable_as(root.dtype);
    if region.is_some() && !is_free(graph.inputs(0)[0]) {
        return Ok(false);
    }
    let mut direct = Direct::new(graph.pending.len() + TEMPORARIES, longest)?;
    let Some(values) = compute(graph, &mut direct) else { return Ok(false) };

    // A held node that stayed pending would keep reading the buffers under it.
    let held = || graph.pending[1..].iter().copied().filter(|&id| graph.is_held(id));
    let is_reduction = |id| matches!(graph.work(id), Some(Work { action: Action::Reduce(..), .. }));
    let is_kept = |&id: &NodeId| region.is_some() || is_reduction(id) || is_overused(graph.node(id));
    let mut results: SmallVec<[(NodeId, Buffer); 2]> = SmallVec::new();
    for id in held().filter(is_kept) {
        results.push((id, Buffer::allocate(&Device::host(), graph.node(id).dtype, graph.node(id).len)?));
    }
    let fits =
        |&id: &NodeId| graph.work(id).is_none() && graph.node(id).bytes() == root.bytes() && is_free(id);
    let donor = match region {
        Some(_) => Some(graph.inputs(0)[0]),
        None => held().all(|id| is_kept(&id)).then(|| (1..graph.count()).find(fits)).flatten(),
    };
    let fresh = || Buffer::allocate(&Device::host(), root.dtype, root.len);
    results.push((0, donor.map_or_else(fresh, |id| Ok(stored(graph, id).for_overwriting()))?));

    COUNTERS.launches.add(1);
    held().filter(|id| !is_kept(id)).for_each(|id| count_use(graph.node(id), 0));
    for (id, buffer) in &results {
        let (region, start) = (region.filter(|_| *id == 0), buffer.on_host().expect("on the host").as_ptr());
        // SAFETY: a region lies inside its node, and each buffer is new or needed by nobody else.
        unsafe { direct.store(values[*id], region.map_or(graph.node(*id).len, Layout::len), start, region) };
    }
    for (id, buffer) in results {
        _ = graph.node(id).result.set(Ok(buffer));
    }
    // The work of the intermediate nodes can be dropped, unless a held node that reads them stays pending.
    let is_all_stored = held().all(|id| !graph.node(id).is_pending());
    for index in 0..graph.pending.len() {
        let id = graph.pending[index];
        if is_all_stored || !graph.node(id).is_pending() {
            graph.finish(id);
        }
    }
    Ok(true)
}

/// The elements of the root, or of its region, and of each held node, in registers.
#[inline]
fn compute(graph: &Graph, direct: &mut Direct) -> Option<SmallVec<[Elements; 16]>> {
    let mut values: SmallVec<[Elements; 16]> = (0..graph.count())
        .map(|id| {
            let buffer = graph.work(id).is_none().then(|| stored(graph, id)).and_then(Buffer::on_host);
            Elements::at(buffer.map_or(std::ptr::null(), |buffer| buffer.as_ptr()), graph.node(id).dtype)
        })
        .collect();
    let mut reads_left: SmallVec<[u32; 16]> = smallvec![0; graph.count()];
    graph.pending.iter().flat_map(|&id| graph.inputs(id)).for_each(|&input| reads_left[input] += 1);

    for &id in graph.pending.iter().rev() {
        let (node, work) = (graph.node(id), graph.work(id)?);
        let (len, skip) = (operand_len(node, work), usize::from(matches!(work.action, Action::Update(_))));
        let (mut inputs, mut args) = (graph.inputs(id)[skip..].iter(), [None; 3]);
        for (arg, operand) in args.iter_mut().zip(&work.operands[skip..]) {
            *arg = Some(match operand {
                Arg::Scalar(scalar) => direct.scalar(scalar.dtype, scalar.parts[0]),
                // SAFETY: an operand lies inside its node, and the registers are as long as the longest.
                Arg::Array(_, layout) => unsafe {
                    direct.view(values[*inputs.next()?], layout.as_deref(), len)
                },
                Arg::Position(..) => return None,
            });
        }
        let first = args[0]?;
        // SAFETY: the operands have `len` elements each, of the types that the action takes.
        values[id] = unsafe {
            match &work.action {
                Action::Apply(op) => {
                    direct.apply(*op, node.dtype, &args.map(|arg| arg.unwrap_or(first)), len)
                }
                // A kernel adds up equal elements in another order.
                Action::Reduce(..) if first.is_uniform() => return None,
                Action::Reduce(monoid, cols) => {
                    direct.reduce(&monoid.combine, plain_identity(monoid)?, first, [node.len, *cols])
                }
                _ => direct.copy(first, len),
            }
        };
        args.into_iter().flatten().for_each(|arg| direct.release(arg));
        for &input in graph.inputs(id) {
            reads_left[input] -= 1;
            if reads_left[input] == 0 && !graph.is_held(input) {
                direct.release(values[input]);
            }
        }
    }
    Some(values)
}
