//! Copies between host and device.
//!
//! A discrete GPU reaches the full speed of its link only from pinned memory. Large transfers therefore go through
//! pinned chunks. Each thread has two, and copies to or from one while the link moves the other.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::{Arc, OnceLock};
use std::thread;

use ocl::core::{self as cl, Event};
use ocl::ffi;

use super::staging::{CHUNK, Staging};
use crate::backend::host::prefault;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::opencl::{Context, DeviceBuffer};
use crate::error::{Error, Result};

/// Smaller transfers would not repay pinning the memory.
const MIN_PINNING: usize = 16 << 20;
/// Once the memory is pinned, it speeds up any transfer that several threads can share.
const MIN_STAGED: usize = 2 * CHUNK;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Upload,
    Download,
}

/// A transfer that has been queued. Dropping it waits, so the host memory is never used too early.
struct Queued(Option<Event>);

impl Queued {
    fn wait(&mut self) -> cl::Result<()> {
        self.0.take().map_or(Ok(()), |event| cl::wait_for_event(&event))
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        _ = self.wait();
    }
}

impl Context {
    /// The pinned memory for a transfer of `bytes`, if it is worth using and can be had.
    fn staging_for(&self, bytes: usize) -> Option<Arc<Staging>> {
        if bytes < MIN_STAGED || self.limits.shares_memory {
            return None;
        }
        let (mut staging, handles) = (self.staging.lock(), self.handles().ok()?);
        if staging.is_none() && bytes >= MIN_PINNING {
            *staging = Staging::new(&handles.context, &handles.queue).ok().map(Arc::new);
        }
        staging.clone()
    }
}

impl DeviceBuffer {
    /// Copies `bytes` from the host to `offset`, after all queued work.
    ///
    /// # Safety
    /// `from` must be readable for `bytes`, and the range inside the buffer.
    pub unsafe fn upload(&self, offset: usize, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise; an upload only reads host memory.
        unsafe { self.transfer(Direction::Upload, offset, from.cast_mut(), bytes) }?;
        self.context().counters.bytes_uploaded.add(bytes);
        Ok(())
    }

    /// Copies `bytes` at `offset` to the host, after all queued work.
    ///
    /// # Safety
    /// `to` must be writable for `bytes`, and the range inside the buffer.
    pub unsafe fn download(&self, offset: usize, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Direction::Download, offset, to, bytes) }?;
        self.context().counters.bytes_downloaded.add(bytes);
        self.context().check_queued_work()
    }

    /// # Safety
    /// As for [`upload`](Self::upload) or [`download`](Self::download).
    unsafe fn transfer(
        &self,
        direction: Direction,
        offset: usize,
        host: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let context: &Context = self.context();
        if let Some(staging) = context.staging_for(bytes) {
            // SAFETY: the caller's promise.
            return unsafe { self.staged(direction, &staging, offset, host, bytes) };
        }
        if bytes > 0 {
            // Mesa 22 does not block if another thread has just flushed the queue, so the event is waited for too.
            // SAFETY: the caller's promise.
            let mut transfer = unsafe { self.enqueue(direction, offset, host, bytes, true) }?;
            transfer.wait().map_err(context.failure("copy a buffer", self.bytes()))?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`transfer`](Self::transfer).
    unsafe fn staged(
        &self,
        direction: Direction,
        staging: &Staging,
        offset: usize,
        host: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let (host, caller, failure) = (Shared(host), thread::current().id(), OnceLock::new());
        // Chunks are aligned to the host's huge pages, so that no two threads wait for the same page fault.
        let lead = host.0.addr() % CHUNK;
        parallel::share((lead + bytes).div_ceil(CHUNK), &|tasks| {
            // The calling thread alone is enough to finish the transfer, so the others do not wait.
            let Some(lane) = staging.take_lane(thread::current().id() == caller) else { return };
            let mut ranges = tasks
                .map(|task| piece(task, CHUNK, lead + bytes))
                .map(|range| range.start.max(lead) - lead..range.end - lead);
            let mut queued: [Option<(Queued, Range<usize>)>; 2] = Default::default();
            let mut step = |turn: usize| -> Result<bool> {
                let slot = lane.chunk(turn);
                // SAFETY: the slot is this thread's, and idle once its last transfer has been waited for;
                // the ranges are disjoint parts of the caller's memory.
                unsafe {
                    if let Some((mut transfer, range)) = queued[turn].take() {
                        if direction == Direction::Download {
                            prefault(host.at(range.start), range.len());
                        }
                        transfer.wait().map_err(self.context().failure("copy a buffer", self.bytes()))?;
                        if direction == Direction::Download {
                            host.at(range.start).copy_from_nonoverlapping(slot, range.len());
                        }
                    }
                    if let Some(range) = ranges.next() {
                        if direction == Direction::Upload {
                            slot.copy_from_nonoverlapping(host.at(range.start), range.len());
                        }
                        let transfer =
                            self.enqueue(direction, offset + range.start, slot, range.len(), false)?;
                        queued[turn] = Some((transfer, range));
                        _ = cl::flush(&staging.queue);
                    }
                }
                Ok(queued.iter().any(Option::is_some))
            };
            if let Some(Err(error)) =
                (0..2).cycle().map(&mut step).find(|outcome| !matches!(outcome, Ok(true)))
            {
                _ = failure.set(error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Calls the driver directly, since ocl wants slices and a download's target is uninitialised.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), until the result has been waited for or dropped.
    unsafe fn enqueue(
        &self,
        direction: Direction,
        offset: usize,
        host: *mut u8,
        bytes: usize,
        blocks: bool,
    ) -> Result<Queued> {
        let (queue, mem) = (self.context().handles()?.queue.as_ptr(), self.mem().as_ptr());
        let (blocking, host, mut event) = (blocks.into(), host.cast::<c_void>(), null_mut());
        // SAFETY: the caller's promise.
        let status = unsafe {
            match direction {
                Direction::Upload => ffi::clEnqueueWriteBuffer(
                    queue,
                    mem,
                    blocking,
                    offset,
                    bytes,
                    host,
                    0,
                    null(),
                    &mut event,
                ),
                Direction::Download => {
                    ffi::clEnqueueReadBuffer(queue, mem, blocking, offset, bytes, host, 0, null(), &mut event)
                }
            }
        };
        if status != ffi::CL_SUCCESS {
            return Err(self.transfer_error(status));
        }
        // SAFETY: the driver has just made the event, and this is its only handle.
        Ok(Queued(Some(unsafe { Event::from_raw_create_ptr(event) })))
    }

    fn transfer_error(&self, status: i32) -> Error {
        let device = self.context().name.clone();
        match status {
            ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE | ffi::CL_OUT_OF_HOST_MEMORY => {
                Error::out_of_memory(&device, self.bytes() as u128)
            }
            _ => Error::Driver { device, action: "copy a buffer", status: format!("error {status}") },
        }
    }
}
