//! Waiting for a queue.

use ocl::core::{self as cl, CommandQueue, Event};

/// For calls with no events to wait for.
pub(super) const NO_EVENTS: Option<&Event> = None;
/// For calls whose event is not wanted.
pub(super) const NO_EVENT: Option<&mut Event> = None;

/// Flushes the queue, and returns an event that completes with all the work queued so far.
pub(crate) fn marker(queue: &CommandQueue) -> cl::Result<Event> {
    let mut marker = Event::null();
    cl::enqueue_marker_with_wait_list(queue, NO_EVENTS, Some(&mut marker), Some(&[1, 2].into()))?;
    cl::flush(queue).map(|()| marker)
}

/// Waits for all that has been queued. Mesa 22's `clFinish` does not wait for work that has been flushed already.
pub(super) fn finish(queue: &CommandQueue) -> cl::Result<()> {
    cl::wait_for_event(&marker(queue)?)
}
