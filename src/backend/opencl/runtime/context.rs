//! One device with its queue.
//!
//! The queue is in order, which is what makes it safe to reuse a buffer as soon as it is dropped.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};

use ocl::core::{self as cl, CommandQueue, DeviceId, Event, Mem, Status};
use ocl::ffi;
use parking_lot::Mutex;

use super::entry::Owned;
use super::events::marker;
use super::limits::{Limits, Variant, property, text};
use super::staging::Staging;
use crate::error::{Error, Result};
use crate::memory::{Counters, Pool, Stats};

/// A marker is queued after this many launches, or this many newly allocated bytes. The host then waits for the
/// previous marker, so it runs at most two such intervals ahead of the device.
const LAUNCHES_PER_MARKER: usize = 64;
const FRESH_BYTES_PER_MARKER: usize = 256 << 20;
/// A driver may hold launches back until a flush, so a launch of at least this many elements is flushed at once.
const MIN_FLUSHED: usize = 1 << 20;

/// The name, length and element type of a table of constants.
#[cfg(feature = "fft")]
pub(super) type TableKey = (&'static str, usize, crate::DType);

pub(crate) struct Context {
    /// Unique in the process, unlike an address.
    pub id: u64,
    pub name: String,
    pub limits: Limits,
    pub counters: Counters,
    pub device: DeviceId,
    pub(super) pool: Pool<Mem>,
    pub(super) staging: Mutex<Option<Arc<Staging>>>,
    pub(super) backlog: Mutex<Backlog>,
    pub programs: Owned,
    /// Constants that kernels read, the most recently made last.
    #[cfg(feature = "fft")]
    pub(super) tables: Mutex<Vec<(TableKey, Mem, usize)>>,
    /// Opening a GPU takes its driver a good part of a second, so it is put off until the first use.
    pub(super) handles: OnceLock<Result<Handles>>,
    /// The first failure of queued work. Any buffer may have been that work's output, so every later read fails.
    fault: OnceLock<Error>,
    /// The outcome of checking the driver's results against the host's, once that has been done.
    pub verdict: OnceLock<std::result::Result<(), String>>,
    f64_warning: Once,
}

#[derive(Clone)]
pub(crate) struct Handles {
    pub context: cl::Context,
    pub queue: CommandQueue,
}

/// What has been queued since the last marker.
#[derive(Default)]
pub(super) struct Backlog {
    launches: usize,
    /// The bytes newly allocated. They are limited because a released buffer stays allocated while queued work uses it.
    pub fresh_bytes: usize,
    marker: Option<Event>,
}

impl Context {
    pub(crate) fn new(device: DeviceId, limits: Limits) -> Arc<Context> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let pool_limit = if limits.shares_memory {
            (limits.memory_bytes / 4).min(2 << 30)
        } else {
            limits.memory_bytes / 4
        };
        Arc::new(Context {
            id: NEXT_ID.fetch_add(1, Relaxed),
            name: text(device, ffi::CL_DEVICE_NAME),
            limits,
            counters: Counters::new(),
            device,
            pool: Pool::new(pool_limit),
            staging: Mutex::new(None),
            backlog: Mutex::default(),
            programs: Owned::default(),
            #[cfg(feature = "fft")]
            tables: Mutex::default(),
            handles: OnceLock::new(),
            fault: OnceLock::new(),
            verdict: OnceLock::new(),
            f64_warning: Once::new(),
        })
    }

    /// The same hardware as a separate device that claims other limits.
    #[cfg(test)]
    pub fn masked(&self, mask: impl FnOnce(&mut Limits)) -> Arc<Context> {
        let mut limits = self.limits.clone();
        mask(&mut limits);
        Context::new(self.device, limits)
    }

    /// A separate device on the same queue, which uses only one variant of each program. It has its own counters, pool
    /// and programs, which are dropped with it.
    pub fn twin(&self, only_variant: Variant) -> Result<Arc<Context>> {
        let twin =
            Context::new(self.device, Limits { only_variant: Some(only_variant), ..self.limits.clone() });
        _ = twin.handles.set(Ok(self.handles()?.clone()));
        Ok(twin)
    }

    pub fn warn_of_no_f64(&self) {
        self.f64_warning.call_once(|| {
            log::warn!(
                "{} has no f64, so such arrays stay on the host and are computed there; use f32",
                self.name
            )
        });
    }

    /// Opens the device if it is not open yet.
    pub fn handles(&self) -> Result<&Handles> {
        let open = || {
            let context = cl::create_context(None, &[self.device], Some(log_report), None)?;
            let queue = std::thread::scope(|scope| {
                if self.name.starts_with("NVIDIA") {
                    // The driver loads its compiler for the first program. An empty program lets that overlap with
                    // creating the queue.
                    let empty = b".version 7.0\n.target sm_50\n.address_size 64\n\0";
                    _ = std::thread::Builder::new().spawn_scoped(scope, || {
                        cl::create_program_with_binary(&context, &[self.device], &[empty]).is_ok()
                    });
                }
                cl::create_command_queue(&context, self.device, None)
            })?;
            Ok(Handles { context, queue })
        };
        self.handles
            .get_or_init(|| open().map_err(self.failure("open the device", 0)))
            .as_ref()
            .map_err(Error::clone)
    }

    /// Returns a function that converts a driver's error from `action` into an [`Error`]. `bytes` is the size to report
    /// if memory ran out.
    pub fn failure(&self, action: &'static str, bytes: usize) -> impl Fn(cl::Error) -> Error {
        move |error| match error.api_status() {
            Some(Status::CL_INVALID_BUFFER_SIZE) if bytes > 0 => self.too_large(bytes as u128),
            Some(Status::CL_MEM_OBJECT_ALLOCATION_FAILURE | Status::CL_OUT_OF_HOST_MEMORY) if bytes > 0 => {
                Error::out_of_memory(&self.name, bytes as u128)
            }
            status => {
                let status = status.map_or_else(|| error.to_string(), |status| format!("{status:?}"));
                Error::Driver { device: self.name.clone(), action, status }
            }
        }
    }

    /// The error for a buffer that no amount of free memory would allow.
    pub(super) fn too_large(&self, bytes: u128) -> Error {
        let limit = Some(self.limits.largest_buffer.min(self.limits.memory_bytes) as u128);
        Error::OutOfMemory { device: self.name.clone(), bytes, limit: limit.filter(|&limit| bytes > limit) }
    }

    pub fn stats(&self) -> Stats {
        self.counters.snapshot(self.pool.bytes())
    }

    pub fn finish(&self) -> Result<()> {
        match self.handles.get() {
            Some(Ok(handles)) => {
                self.wait_for(&marker(&handles.queue).map_err(self.failure("finish queued work", 0))?);
                self.check_queued_work()
            }
            _ => Ok(()),
        }
    }

    /// Waits for a marker, and remembers if the work before it failed.
    fn wait_for(&self, marker: &Event) {
        const ACTION: &str = "run queued work";
        if let Err(error) = cl::wait_for_event(marker) {
            _ = self.fault.set(self.failure(ACTION, 0)(error));
        }
        // NVIDIA's wait succeeds even if the event has failed.
        // SAFETY: the event is live, and its status is a 32-bit number.
        let status = unsafe {
            property::<i32>(ffi::clGetEventInfo, *marker.as_ptr_ref(), ffi::CL_EVENT_COMMAND_EXECUTION_STATUS)
        };
        if let Some(status @ ..0) = status {
            let (device, status) = (self.name.clone(), format!("error {status}"));
            _ = self.fault.set(Error::Driver { device, action: ACTION, status });
        }
    }

    /// Fails if any queued work has failed. The caller must already have waited for all queued work.
    pub(super) fn check_queued_work(&self) -> Result<()> {
        let last = self.backlog.lock().marker.take();
        last.iter().for_each(|marker| self.wait_for(marker));
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    pub fn release_cached_memory(&self) {
        self.pool.clear();
        #[cfg(feature = "fft")]
        self.tables.lock().clear();
        // Released buffers are freed only once the work that uses them is done.
        _ = self.finish();
        *self.staging.lock() = None;
    }

    /// Counts a launch, and flushes or waits so that the device stays busy and the queue short. Errors here show up
    /// when the results are read.
    pub fn after_launch(&self, elements: usize) {
        self.counters.launches.add(1);
        let Ok(Handles { queue, .. }) = self.handles() else { return };
        let mut backlog = self.backlog.lock();
        backlog.launches += 1;
        let is_full =
            backlog.launches >= LAUNCHES_PER_MARKER || backlog.fresh_bytes >= FRESH_BYTES_PER_MARKER;
        let mut earlier = None;
        if is_full {
            earlier = std::mem::take(&mut *backlog).marker;
            backlog.marker = marker(queue).ok();
        }
        drop(backlog);
        if !is_full && elements >= MIN_FLUSHED && !self.limits.starts_at_once() {
            _ = cl::flush(queue);
        }
        if let Some(earlier) = earlier {
            self.wait_for(&earlier);
        }
    }
}

/// Logs a driver's own report of an error, which often says more than the error code.
extern "C" fn log_report(report: *const c_char, _: *const c_void, _: usize, _: *mut c_void) {
    if !report.is_null() {
        // SAFETY: the report is a C string that lasts for this call.
        log::warn!("the OpenCL driver reports: {}", unsafe { CStr::from_ptr(report) }.to_string_lossy());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::opencl::{DeviceBuffer, discovered};

    #[test]
    fn nothing_is_read_after_queued_work_has_failed() {
        for context in discovered().devices.iter().map(|context| context.masked(|_| ())) {
            let (buffer, mut byte) = (DeviceBuffer::allocate(&context, 1, 1).unwrap(), 0);
            let failed = cl::create_user_event(&context.handles().unwrap().context).unwrap();
            // SAFETY: the event is live, and the buffer and the byte are each one byte long.
            unsafe {
                buffer.upload(0, &7, 1).and_then(|()| buffer.download(0, &mut byte, 1)).unwrap();
                assert_eq!(ffi::clSetUserEventStatus(*failed.as_ptr_ref(), ffi::CL_OUT_OF_RESOURCES), 0);
                context.backlog.lock().marker = Some(failed);
                let error = buffer.download(0, &mut byte, 1).unwrap_err();
                assert!(matches!(error, Error::Driver { action: "run queued work", .. }), "{error}");
            }
            assert!(context.finish().is_err());
        }
    }
}
