//! Copies between host and device.
//!
//! A discrete GPU reaches the full speed of its link only from pinned memory. Large transfers go
//! through a ring of pinned chunks: all cores copy one chunk while the link moves another.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ocl::core::{self as cl, CommandQueue, Event, Mem, MemMap};
use ocl::ffi;

use super::context::{Handles, NO_EVENT, NO_EVENTS};
use super::{Context, DeviceBuffer};
use crate::backend::host::parallel::{self, piece};
use crate::error::{Error, Result};

const SLOTS: usize = 3;
const CHUNK: usize = if cfg!(test) { 64 << 10 } else { 32 << 20 };
/// Smaller transfers would not repay pinning the ring.
const MIN_STAGED: usize = CHUNK / 2;

/// The ring of pinned chunks. No transfer is under way while nobody holds it.
pub(super) struct Staging {
    queue: CommandQueue,
    mem: Mem,
    map: MemMap<u8>,
}

impl Staging {
    fn new(handles: &Handles) -> cl::Result<Staging> {
        let (flags, bytes) = (cl::MEM_READ_WRITE | cl::MEM_ALLOC_HOST_PTR, SLOTS * CHUNK);
        // SAFETY: the driver allocates the memory, and it stays mapped until the ring is dropped.
        unsafe {
            let mem = cl::create_buffer::<_, u8>(&handles.context, flags, bytes, None)?;
            let access = cl::MAP_READ | cl::MAP_WRITE;
            let map = cl::enqueue_map_buffer(&handles.queue, &mem, true, access, 0, bytes, NO_EVENTS, NO_EVENT)?;
            Ok(Staging { queue: handles.queue.clone(), mem, map })
        }
    }

    fn slot(&self, chunk: usize) -> *mut u8 {
        self.map.as_ptr().cast_mut().wrapping_add(chunk % SLOTS * CHUNK)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = cl::enqueue_unmap_mem_object(&self.queue, &self.mem, &self.map, NO_EVENTS, NO_EVENT);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Upload,
    Download,
}

/// A transfer that has been queued. Dropping it waits, so the host memory is never used too early.
struct Queued(Event);

impl Queued {
    fn succeeded(self) -> bool {
        cl::wait_for_event(&self.0).is_ok()
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        _ = cl::wait_for_event(&self.0);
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
        Ok(())
    }

    /// # Safety
    /// As for [`upload`](Self::upload) or [`download`](Self::download).
    unsafe fn transfer(&self, direction: Direction, offset: usize, host: *mut u8, bytes: usize) -> Result<()> {
        let context: &Context = self.context();
        if bytes >= MIN_STAGED && !context.limits.shares_memory {
            let mut staging = context.staging.lock();
            if staging.is_none() {
                // Without pinned memory the plain transfer below still works.
                *staging = Staging::new(context.handles()?).ok();
            }
            if let Some(staging) = &*staging {
                // SAFETY: the caller's promise.
                return unsafe { self.staged(direction, staging, offset, host, bytes) };
            }
        }
        if bytes > 0 {
            // SAFETY: the caller's promise; without an event the call blocks until it is done.
            unsafe { self.enqueue(direction, offset, host, bytes, null_mut()) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`transfer`](Self::transfer).
    unsafe fn staged(&self, direction: Direction, staging: &Staging, offset: usize, host: *mut u8, bytes: usize) -> Result<()> {
        // At least a few chunks, so that copying and sending overlap.
        let step = CHUNK.min(bytes.div_ceil(4).next_multiple_of(4096));
        let chunks = bytes.div_ceil(step);
        let mut queued: [Option<Queued>; SLOTS] = Default::default();
        for chunk in 0..chunks + SLOTS {
            if let Some(earlier) = queued[chunk % SLOTS].take() {
                if !earlier.succeeded() {
                    return Err(self.transfer_error(ffi::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
                }
                if direction == Direction::Download {
                    let range = piece(chunk - SLOTS, step, bytes);
                    // SAFETY: the slot has just been filled, and the range is the caller's.
                    unsafe { parallel::copy(staging.slot(chunk), host.add(range.start), range.len()) };
                }
            }
            if chunk < chunks {
                let (range, mut event) = (piece(chunk, step, bytes), null_mut());
                // SAFETY: the slot is free, and `Queued` waits for the driver before it is used again.
                unsafe {
                    if direction == Direction::Upload {
                        parallel::copy(host.add(range.start), staging.slot(chunk), range.len());
                    }
                    self.enqueue(direction, offset + range.start, staging.slot(chunk), range.len(), &mut event)?;
                    queued[chunk % SLOTS] = Some(Queued(Event::from_raw_create_ptr(event)));
                }
                _ = cl::flush(&staging.queue);
            }
        }
        Ok(())
    }

    /// Calls the driver directly, since ocl wants slices and a download's target is uninitialised.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), until `event` completes if one is asked for.
    unsafe fn enqueue(&self, direction: Direction, offset: usize, host: *mut u8, bytes: usize, event: *mut ffi::cl_event) -> Result<()> {
        let (queue, mem) = (self.context().handles()?.queue.as_ptr(), self.mem().as_ptr());
        let (blocking, host) = (event.is_null().into(), host.cast::<c_void>());
        // SAFETY: the caller's promise.
        let status = unsafe {
            match direction {
                Direction::Upload => ffi::clEnqueueWriteBuffer(queue, mem, blocking, offset, bytes, host, 0, null(), event),
                Direction::Download => ffi::clEnqueueReadBuffer(queue, mem, blocking, offset, bytes, host, 0, null(), event),
            }
        };
        if status == ffi::CL_SUCCESS { Ok(()) } else { Err(self.transfer_error(status)) }
    }

    fn transfer_error(&self, status: i32) -> Error {
        let device = self.context().name.clone();
        match status {
            ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE => Error::OutOfMemory { device, bytes: self.bytes() as u128 },
            _ => Error::Driver { device, action: "copy a buffer", status: format!("error {status}") },
        }
    }
}
