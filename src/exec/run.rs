//! Runs one kernel: claims its outputs, finds their memory, launches, and publishes the results.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::graph::{Holder, Node};
use crate::ir::FusedKernel;
use crate::schedule::{NodeId, Plan, Producer};

/// What even the smallest kernel counts for, in elements, when deciding to store a node at last.
const LAUNCH_COST: usize = 1 << 16;

/// The weight of work that one evaluation computes as often as its kernels need it.
const MAX_REPEATED: usize = 8;

/// Counts the elements computed from nodes without storing them. For light nodes the count waits for
/// the end of the evaluation, since computing them again is cheaper than a pass to store them.
///
/// Its weak handles reach only that count, so they do not matter to a [`Claim`](crate::graph::Claim).
#[derive(Default)]
pub(super) struct Tally(Vec<(Weak<Node>, usize)>);

impl Tally {
    fn add(&mut self, node: &Arc<Node>, count: usize) {
        if node.summary.weight <= MAX_REPEATED {
            self.0.push((Arc::downgrade(node), count))
        } else {
            book(node, count)
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|(node, count)| node.upgrade().into_iter().for_each(|node| book(&node, *count)));
    }
}

fn book(node: &Node, count: usize) {
    _ = node.computed.fetch_update(Relaxed, Relaxed, |computed| Some(computed.saturating_add(count)));
}

/// Tries to compute `roots` in one kernel, and otherwise gives the nodes to store first. If another
/// thread got in the way, it may do neither. The last root goes to `target`, unless the kernel reads that.
pub(super) fn attempt(
    roots: &[Arc<Node>],
    device: &Device,
    tally: &mut Tally,
    target: Option<&Buffer>,
) -> Result<Vec<Arc<Node>>> {
    if roots[0].len == 0 {
        for root in roots {
            settle(root, Ok(Buffer::allocate(device, root.dtype, 0)?));
        }
        return Ok(Vec::new());
    }
    let mut plan = Plan::new(device, &[]);
    plan.add_roots(roots)?;
    if !plan.blockers.is_empty() || plan.outputs.is_empty() {
        return Ok(std::mem::take(&mut plan.blockers));
    }
    plan.store_shared_reductions();
    let mut kernel = plan.finish();
    let Some(claim) = plan.claim() else { return Ok(Vec::new()) };
    let holders = &claim.holders;

    if device.is_host() {
        // Generated indices may have been checked on a device that used them first.
        plan.inputs
            .iter()
            .chain(plan.primitive_inputs())
            .try_for_each(|&input| stored(plan.node(input)).verify())?;
    }
    let mut outputs: SmallVec<[Buffer; 2]> = SmallVec::new();
    // Storing a written value makes it let go of the base, which is cheaper than copying the base.
    if let (Some(Holder::FusedWork), Some(value)) =
        (plan.base.map(|base| holders[base]), plan.base.and_then(|_| plan.written_value()))
    {
        return Ok(vec![Arc::clone(plan.node(value))]);
    }
    for (index, &id) in plan.outputs.iter().enumerate() {
        let (node, is_last) = (plan.node(id), index + 1 == plan.outputs.len());
        let donor = match plan.base {
            _ if !is_last => None,
            Some(base) => donation(&plan, holders, base, id),
            None if target.is_some() => target.filter(|target| {
                !plan
                    .inputs
                    .iter()
                    .chain(plan.primitive_inputs())
                    .any(|&input| stored(plan.node(input)).may_overlap(target))
            }),
            None => find_donor(&plan, &kernel, holders, id),
        };
        outputs.push(match (donor, plan.base.filter(|_| is_last)) {
            (Some(buffer), _) => buffer.for_overwriting(),
            (None, Some(base)) => stored(plan.node(base)).copy_all_to(device, node.dtype)?,
            (None, None) => Buffer::allocate(device, node.dtype, node.len)?,
        });
    }

    let buffers: SmallVec<[&Buffer; 8]> =
        plan.inputs.iter().map(|&id| stored(&plan.nodes[id].node)).chain(&outputs).collect();
    // SAFETY: maps are composed from layouts that lie inside their nodes, and each output is either
    // new or held by nobody else.
    unsafe {
        match &plan.source {
            None => device.run(&mut kernel, &buffers),
            Some(Producer { call, inputs, .. }) => {
                let inputs: SmallVec<[&Buffer; 8]> =
                    inputs.iter().map(|&id| stored(&plan.nodes[id].node)).collect();
                device.invoke(call, &inputs, &mut kernel, &buffers)
            }
        }
    }?;
    drop(buffers);
    if !device.is_host() {
        pass_on_checks(&plan, &outputs);
    }

    for id in plan.fused().filter(|&id| holders[id] == Holder::Outsider && !plan.outputs.contains(&id)) {
        tally.add(plan.node(id), kernel.len().max(LAUNCH_COST));
    }
    for (&id, buffer) in plan.outputs.iter().zip(outputs) {
        _ = plan.node(id).result.set(Ok(buffer));
    }
    claim.finish();
    Ok(Vec::new())
}

/// Gives each output the open checks of the inputs that it was computed from, and no others.
fn pass_on_checks(plan: &Plan<'_>, outputs: &[Buffer]) {
    // Only the last output can have taken over an input's buffer, so the others see that as it was.
    for (&id, output) in plan.outputs.iter().zip(outputs) {
        let sources = || plan.leaves_under(id).map(|input| stored(plan.node(input)));
        let was = |input: &Buffer| input.is_same(output);
        if plan.inputs.iter().any(|&input| was(stored(plan.node(input)))) && !sources().any(was) {
            output.forget_checks();
        }
        sources().for_each(|input| output.inherit_checks(input));
    }
}

/// Gives a node its result, unless it has one.
pub(super) fn settle(node: &Node, result: Result<Buffer>) {
    let mut work = node.work.lock();
    _ = node.result.set(result.map_err(Box::new));
    *work = None;
}

#[inline]
fn stored(node: &Node) -> &Buffer {
    node.result.get().and_then(|result| result.as_ref().ok()).expect("a plan's inputs are stored")
}

/// The buffer of `input`, if it can become that of `output`.
#[inline]
fn donation<'p>(plan: &'p Plan<'_>, holders: &[Holder], input: NodeId, output: NodeId) -> Option<&'p Buffer> {
    let (from, to) = (plan.node(input), plan.node(output));
    let is_free = !plan.primitive_inputs().contains(&input)
        && holders[input] == Holder::Nobody
        && from.len == to.len
        && from.dtype.size() == to.dtype.size();
    is_free
        .then(|| stored(from))
        .filter(|buffer| buffer.is_on(plan.device) && buffer.is_writable_as(to.dtype))
}

/// An input that the kernel's last store can overwrite, because each index reads only its own element.
#[inline]
fn find_donor<'p>(
    plan: &'p Plan<'_>,
    kernel: &FusedKernel,
    holders: &[Holder],
    output: NodeId,
) -> Option<&'p Buffer> {
    let target = &kernel.accesses[kernel.stores.last()?.access];
    plan.inputs.iter().enumerate().find_map(|(slot, &input)| {
        let mut reads = kernel.accesses.iter().filter(|access| access.buffer == Some(slot));
        donation(plan, holders, input, output).filter(|_| {
            reads.all(|read| {
                !read.is_gathered && read.offset == target.offset && read.strides == target.strides
            })
        })
    })
}
