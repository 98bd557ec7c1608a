//! Runs a schedule: finds each step's memory, launches it, and publishes its results.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::device::{Buffer, Device, PlannedKernel};
use crate::error::Result;
use crate::graph::{Action, Graph, Node, NodeId};
use crate::ir::FusedKernel;
use crate::schedule::{BoundKernel, Scheduled, Step};

/// The least that a kernel adds to a node's count of recomputed elements, since a launch has a cost however small it is.
const LAUNCH_COST: usize = 1 << 16;

/// Runs the first `count` steps. The first root goes to `target` if one is given, unless its kernel reads `target`.
pub(super) fn run(
    graph: &mut Graph,
    scheduled: &Scheduled,
    count: usize,
    target: Option<&Buffer>,
) -> Result<()> {
    let schedule = &scheduled.schedule;
    schedule.left_pending.iter().for_each(|&id| graph.unlock(id));
    if !schedule.has_run.load(Relaxed) {
        prepare(graph, scheduled)?;
        schedule.has_run.store(true, Relaxed);
    }
    // A step may release the node whose device a later step runs on.
    let devices: SmallVec<[Device; 4]> =
        schedule.steps.iter().take(count).map(|step| step.device(graph)).collect();
    for ((step, bound), device) in schedule.steps.iter().zip(&scheduled.kernels).zip(&devices) {
        let outputs = launch(graph, step, device, bound, target.filter(|_| step.outputs.last() == Some(&0)))?;
        if !device.is_host() {
            pass_on_checks(graph, step, &outputs);
        }
        step.recomputed.iter().for_each(|&id| count_use(graph.node(id), bound.planned.kernel.len()));
        for (&id, buffer) in step.outputs.iter().zip(outputs) {
            _ = graph.node(id).result.set(Ok(buffer));
            graph.finish(id);
        }
        step.releases.iter().for_each(|&id| graph.release(id));
    }
    Ok(())
}

/// Builds the fused kernels of a new schedule together, on the device of its last step.
#[cold]
fn prepare(graph: &Graph, Scheduled { schedule, kernels }: &Scheduled) -> Result<()> {
    let Some(device) = &schedule.steps.last().map(|last| last.device(graph)) else { return Ok(()) };
    let is_later_result = |id| graph.work(id).is_some_and(|work| matches!(work.action, Action::Result(..)));
    // A transfer may change how a kernel reads its input.
    let is_local = |&id: &NodeId| graph.node(id).place.as_ref().is_none_or(|place| place == device);
    let fused = schedule.steps.iter().zip(kernels).filter(|(step, _)| {
        step.primitive.is_none()
            && !is_later_result(step.outputs[0])
            && step.device(graph) == *device
            && step.inputs.iter().all(is_local)
    });
    device.prepare(fused.map(|(step, bound)| (&bound.planned.kernel, step.buffers())))
}

/// Notes that a kernel over this many `elements` has used a node without storing it.
pub(super) fn count_use(node: &Node, elements: usize) {
    _ = node
        .computed
        .try_update(Relaxed, Relaxed, |count| Some(count.saturating_add(elements.max(LAUNCH_COST))));
}

#[inline]
pub(super) fn stored(graph: &Graph, id: NodeId) -> &Buffer {
    let result = graph.node(id).result.get();
    result.and_then(|result| result.as_ref().ok()).expect("a step's inputs are stored")
}

#[inline]
fn launch(
    graph: &Graph,
    step: &Step,
    device: &Device,
    bound: &BoundKernel,
    target: Option<&Buffer>,
) -> Result<SmallVec<[Buffer; 2]>> {
    let action = |id| graph.work(id).map(|work| &work.action);
    if let Some(Action::Result(work, index)) = action(step.outputs[0]) {
        return Ok(work.waiting.lock()[*index].take().into_iter().collect());
    }
    if device.is_host() {
        // Generated indices may have been checked on a device that used them first.
        step.sources.iter().flatten().try_for_each(|&source| stored(graph, source).verify())?;
    }
    let planned = if bound.elements.is_empty() { &bound.planned } else { &with_host_elements(graph, bound)? };
    let kernel = &planned.kernel;
    let (&last, others) = step.outputs.split_last().expect("a step stores something");
    let allocate = |id: NodeId| Buffer::allocate(device, graph.node(id).dtype, graph.node(id).len);
    let mut outputs = others.iter().map(|&id| allocate(id)).collect::<Result<SmallVec<[Buffer; 2]>>>()?;
    let is_apart =
        |target: &&Buffer| !step.sources.iter().flatten().any(|&id| stored(graph, id).may_overlap(target));
    let donor = || step.donors.iter().find_map(|&input| donation(graph, step, device, kernel, input));
    outputs.push(match (target.filter(is_apart).or_else(donor), step.base) {
        (Some(buffer), _) => buffer.for_overwriting(),
        (None, Some(base)) => stored(graph, base).copy_for_writing(device, graph.node(last).dtype)?,
        (None, None) => allocate(last)?,
    });

    let buffers: SmallVec<[&Buffer; 8]> =
        step.inputs.iter().map(|&id| stored(graph, id)).chain(&outputs).collect();
    let Some((id, Some(Action::Primitive(work)))) = step.primitive.map(|id| (id, action(id))) else {
        // SAFETY: maps are composed from layouts that lie inside their nodes, and each output is either
        // new or held by nobody else.
        unsafe { device.run(planned, &buffers) }?;
        drop(buffers);
        return Ok(outputs);
    };
    let later = work.call.results[1..]
        .iter()
        .map(|result| Buffer::allocate(device, result.dtype, result.layout.len()));
    let later = later.collect::<Result<Vec<_>>>()?;
    let buffers: Vec<&Buffer> = buffers.into_iter().chain(&later).collect();
    let inputs: SmallVec<[&Buffer; 8]> = graph.inputs(id).iter().map(|&input| stored(graph, input)).collect();
    // SAFETY: as above; no input that the primitive reads is a donor.
    unsafe { device.invoke(&work.call, &inputs, kernel, &buffers) }?;
    drop(buffers);
    if !later.is_empty() {
        *work.waiting.lock() = later.into_iter().map(Some).collect();
    }
    Ok(outputs)
}

fn with_host_elements(graph: &Graph, bound: &BoundKernel) -> Result<PlannedKernel> {
    let mut kernel = bound.planned.kernel.clone();
    for element in &bound.elements {
        let scalar = stored(graph, element.node).element(graph.node(element.node).dtype, element.position)?;
        kernel.code.scalars[element.scalar] = scalar.parts[element.part];
    }
    Ok(kernel.into())
}

/// The buffer of one of a step's donors, if it can become that of the last output.
#[inline]
fn donation<'g>(
    graph: &'g Graph,
    step: &Step,
    device: &Device,
    kernel: &FusedKernel,
    input: NodeId,
) -> Option<&'g Buffer> {
    let (from, to, buffer) = (graph.node(input), graph.node(*step.outputs.last()?), stored(graph, input));
    let (slot, target) =
        (step.inputs.iter().position(|&id| id == input), &kernel.accesses[kernel.stores.last()?.access]);
    // Each index may read only its own element. For the base of a write, planning has checked this already.
    let mut reads = kernel.accesses.iter().filter(|access| access.buffer == slot);
    let is_safe = step.base.is_some()
        || reads
            .all(|read| !read.is_gathered && read.offset == target.offset && read.strides == target.strides);
    let fits = from.len == to.len && from.dtype.size() == to.dtype.size() && buffer.suits(device, to.dtype);
    (is_safe && fits && buffer.is_writable_as(to.dtype)).then_some(buffer)
}

/// Gives each output the unresolved index checks of the inputs that it was computed from, and no others.
#[inline]
fn pass_on_checks(graph: &Graph, step: &Step, outputs: &[Buffer]) {
    // Only the last output can have taken over an input's buffer, so the others see that input's checks unchanged.
    for (sources, output) in step.sources.iter().zip(outputs) {
        let was = |id: &NodeId| stored(graph, *id).is_same(output);
        if step.inputs.iter().any(was) && !sources.iter().any(was) {
            output.forget_checks();
        }
        sources.iter().for_each(|&source| output.inherit_checks(stored(graph, source)));
    }
}
