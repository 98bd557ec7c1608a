//! Evaluating and moving whole arrays.

use std::sync::Arc;

use super::defer::{defer, defer_at};
use super::evaluate::{evaluate, try_early};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Action, Arg, Node, View, Work, is_much_smaller};
use crate::layout::Layout;
use crate::op::Op;

/// A part of a stored array with up to this many elements is a copy, so that keeping it does not keep the array.
const MAX_PROBE: usize = 4;

/// A pending copy of the view's elements, in row-major order.
pub(crate) fn copy(view: &View) -> View {
    View::whole(
        defer(view.node.dtype, view.layout.len(), Work::new(Action::Copy, [view.operand()])),
        view.shape(),
    )
}

/// The view, or a pending copy of it if its elements do not follow each other in row-major order.
pub(crate) fn dense(view: &View) -> View {
    if view.layout.is_standard() { view.clone() } else { copy(view) }
}

/// A part of an array, as a node of its own if it is a small part. Pending work can be run early to let go of a large
/// buffer, but a view would hold it for as long as it lives.
#[inline]
pub(crate) fn detached(view: View) -> View {
    let (node, len) = (&view.node, view.layout.len());
    let is_probe =
        len > 0 && is_much_smaller(len.saturating_mul(node.dtype.size()), node) && view.layout.is_standard();
    if !is_probe || (len > MAX_PROBE && !node.is_pending()) {
        return view;
    }
    let on_host = node.buffer().ok().flatten().filter(|buffer| buffer.on_host().is_some());
    let node = match on_host.map(|buffer| buffer.copy_to(&node.device(), node.dtype, &view.layout)) {
        Some(Ok(buffer)) => Arc::new(Node::stored(node.dtype, buffer)),
        _ => copy(&view).node,
    };
    View { node, layout: Layout { offset: 0, ..view.layout } }
}

/// Like [`ready`], but a [`detached`] part on a device is read from its source, which saves the launch that copies it.
#[inline]
pub(crate) fn readable(view: &View) -> Result<View> {
    let work = (view.node.len <= MAX_PROBE && !view.node.device().is_host())
        .then(|| view.node.pending_work())
        .flatten();
    if let Some(Work { action: Action::Copy, operands }) = &work
        && let [Arg::Array(source, Some(part))] = &operands[..]
        && part.is_standard()
        && !source.is_pending()
    {
        let layout = Layout { offset: part.offset + view.layout.offset, ..view.layout.clone() };
        return Ok(View { node: Arc::clone(source), layout });
    }
    drop(work);
    ready(view)
}

/// The view's elements as `dtype`: a pending cast, unless they have that type already.
pub(crate) fn converted(view: &View, dtype: DType) -> View {
    if view.node.dtype == dtype {
        return view.clone();
    }
    let cast = Work::new(Action::Apply(Op::Cast), [view.operand()]);
    View::whole(defer(dtype, view.layout.len(), cast), view.shape())
}

/// The view's elements, stored. Of pending work, only what the view shows is computed.
#[inline]
pub(crate) fn ready(view: &View) -> Result<View> {
    let view = if view.node.is_pending() && !view.is_whole() { copy(view) } else { view.clone() };
    evaluate(&view.node)?;
    Ok(view)
}

/// The view's elements, stored in row-major order.
#[inline]
pub(crate) fn standard(view: &View) -> Result<View> {
    if view.layout.is_standard() { ready(view) } else { ready(&copy(view)) }
}

/// Stores the view's elements where nothing else sees them, so that they can be written in place.
pub(crate) fn make_exclusive(view: &mut View) -> Result<()> {
    let is_exclusive =
        |view: &View| view.node.exclusive_buffer(view.node.dtype).is_some() && !view.layout.may_overlap();
    if view.node.place.is_none() {
        *view = to_device(view, &Device::host())?;
    }
    if !is_exclusive(view) {
        *view = ready(view)?;
    }
    if !is_exclusive(view) {
        try_early(&view.node.small_readers(&view.node));
    }
    if !is_exclusive(view) {
        *view = ready(&copy(view))?;
        view.node.device().counters().bytes_copied_on_write.add(view.node.bytes());
    }
    evaluate(&view.node).map(|buffer| drop(buffer.for_overwriting()))
}

/// Writes the view's elements to `target`, in row-major order.
///
/// # Safety
/// `target` must be on the view's device and as large as its elements, and nobody else may be using it.
#[cfg(feature = "opencl")]
pub(crate) unsafe fn write_into(view: &View, target: &crate::device::Buffer) -> Result<()> {
    let (root, device) = (copy(view).node, target.device());
    crate::device::with_smaller_groups(|| {
        let mut graph = crate::graph::Graph::new([&root]);
        super::evaluate::check_inputs(&graph)?;
        if !root.is_pending() || root.len == 0 {
            return Ok(());
        }
        let scheduled = crate::schedule::scheduled(&graph, crate::schedule::Goal::Roots);
        super::run::run(&mut graph, &scheduled, usize::MAX, Some(target))
    })?;
    let (result, flat) = (evaluate(&root)?, Layout::standard(&[root.len]));
    result.verify()?;
    if flat.len() == 0 || result.may_overlap(target) {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { device.copy(view.node.dtype, (result, &flat), (target, &flat)) }
}

pub(crate) fn to_device(view: &View, device: &Device) -> Result<View> {
    let node = &view.node;
    if node.buffer()?.is_none() && node.place.is_none() {
        // Generated elements are not moved, but generated there.
        let work = node.pending_work().filter(|work| work.inputs().next().is_none());
        let work = work.unwrap_or_else(|| {
            Work::new(Action::Copy, [View::whole(Arc::clone(node), &[node.len]).operand()])
        });
        return Ok(View {
            node: defer_at(node.dtype, node.len, Some(device.clone()), work),
            layout: view.layout.clone(),
        });
    }
    if node.place.as_ref() == Some(device) {
        return Ok(view.clone());
    }
    if let Some(buffer) = node.buffer()?.filter(|buffer| buffer.device() == *device) {
        return Ok(View {
            node: Arc::new(Node::stored(node.dtype, buffer.clone())),
            layout: view.layout.clone(),
        });
    }
    // Move each element once: the whole buffer if the view has as many distinct elements, else only the view's.
    let distinct = view.layout.without_repeats();
    let keeps_layout = distinct.len() >= node.len;
    let source = ready(&view.with(if keeps_layout { Layout::standard(&[node.len]) } else { distinct }))?;
    let buffer = evaluate(&source.node)?.copy_to(device, node.dtype, &source.layout)?;
    let layout = if keeps_layout {
        view.layout.clone()
    } else {
        Layout::standard(source.shape()).broadcast("to_device", view.shape())?
    };
    Ok(View { node: Arc::new(Node::stored(node.dtype, buffer)), layout })
}
