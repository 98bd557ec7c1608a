//! Checks and retains OpenCL objects that the user made.

use std::sync::{Arc, Weak};

use ocl::core::{self as cl, CommandQueue, DeviceId, Mem};
use ocl::ffi;
use parking_lot::Mutex;

use super::context::Handles;
use super::discover::discovered;
use super::limits::{obstacle, property};
use crate::backend::opencl::{Context, DeviceBuffer, Limits};
use crate::error::{Error, Result};

/// Refuses with the first of `problems` that applies.
fn refuse_any<const N: usize>(operation: &'static str, problems: [(bool, &str); N]) -> Result<()> {
    problems
        .into_iter()
        .find(|problem| problem.0)
        .map_or(Ok(()), |problem| Err(Error::argument(operation, problem.1)))
}

impl Context {
    /// The context for the queue in `handles`. An existing one is reused, so that a queue has only one.
    fn on_queue(device: DeviceId, limits: Limits, handles: Handles) -> Arc<Context> {
        static ADOPTED: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());
        let mut adopted = ADOPTED.lock();
        adopted.retain(|context| context.strong_count() > 0);
        let mut known = adopted.iter().filter_map(Weak::upgrade).chain(discovered().devices.iter().cloned());
        let queue = handles.queue.as_ptr();
        if let Some(context) =
            known.find(|known| matches!(known.handles.get(), Some(Ok(own)) if own.queue.as_ptr() == queue))
        {
            return context;
        }
        drop(known);
        let context = Context::new(device, limits);
        _ = context.handles.set(Ok(handles));
        adopted.push(Arc::downgrade(&context));
        context
    }

    /// The context that works on the caller's queue.
    ///
    /// # Safety
    /// Each handle must be null or a live object of its kind.
    pub unsafe fn adopt(
        context: ffi::cl_context,
        device: ffi::cl_device_id,
        queue: ffi::cl_command_queue,
    ) -> Result<Arc<Context>> {
        const NAME: &str = "device_from_raw";
        // SAFETY: the caller's promise. The handles are retained only after the queue has been found valid, and to
        // belong to this context and device.
        unsafe {
            let owner = |request| property::<usize>(ffi::clGetCommandQueueInfo, queue, request);
            let properties = property::<u64>(ffi::clGetCommandQueueInfo, queue, ffi::CL_QUEUE_PROPERTIES);
            refuse_any(
                NAME,
                [
                    (properties.is_none(), "the queue is null or not valid"),
                    (
                        owner(ffi::CL_QUEUE_CONTEXT) != Some(context.addr()),
                        "the queue belongs to another context",
                    ),
                    (
                        owner(ffi::CL_QUEUE_DEVICE) != Some(device.addr()),
                        "the queue belongs to another device",
                    ),
                    (
                        properties.unwrap_or(0) & ffi::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0,
                        "the queue is out of order; make an in-order one for ndfuse, and join the two with events",
                    ),
                ],
            )?;
            let device = DeviceId::from_raw(device);
            if let Some(reason) = obstacle(device) {
                return Err(Error::argument(NAME, format!("the device cannot be used: {reason}")));
            }
            let (context, queue) =
                (cl::Context::from_raw_copied_ptr(context), CommandQueue::from_raw_copied_ptr(queue));
            Ok(Context::on_queue(device, Limits::of(device), Handles { context, queue }))
        }
    }

    /// Fails unless `owner`, the address of an object's OpenCL context, is this context's. The error calls the object
    /// `what`.
    pub fn check_owns(&self, operation: &'static str, what: &str, owner: Option<usize>) -> Result<()> {
        match owner {
            None => Err(Error::argument(operation, format!("the {what} is null or not valid"))),
            Some(owner) if owner == self.handles()?.context.as_ptr().addr() => Ok(()),
            Some(_) => Err(Error::argument(
                operation,
                format!("the {what} belongs to another context than {}", self.name),
            )),
        }
    }
}

impl DeviceBuffer {
    /// Wraps the first `len` elements, of `size` bytes each, of the user's buffer. Kernels will write it if
    /// `is_written`, and otherwise read it.
    ///
    /// # Safety
    /// `mem` must be null or a live memory object.
    pub unsafe fn wrap(
        operation: &'static str,
        context: &Arc<Context>,
        mem: ffi::cl_mem,
        [len, size]: [usize; 2],
        is_written: bool,
    ) -> Result<DeviceBuffer> {
        // SAFETY: the caller's promise.
        unsafe {
            let word = |request| property::<usize>(ffi::clGetMemObjectInfo, mem, request);
            context.check_owns(operation, "buffer", word(ffi::CL_MEM_CONTEXT))?;
            let (has, needs) = (word(ffi::CL_MEM_SIZE).unwrap_or(0), len as u128 * size as u128);
            let flags = property::<u64>(ffi::clGetMemObjectInfo, mem, ffi::CL_MEM_FLAGS).unwrap_or(0);
            let kind = property::<u32>(ffi::clGetMemObjectInfo, mem, ffi::CL_MEM_TYPE);
            refuse_any(
                operation,
                [
                    (kind != Some(ffi::CL_MEM_OBJECT_BUFFER), "the memory object is not a buffer"),
                    (
                        (has as u128) < needs,
                        &format!("the buffer has {has} bytes, but {len} elements take {needs}"),
                    ),
                    (is_written && flags & ffi::CL_MEM_READ_ONLY != 0, "the buffer is read-only"),
                    (!is_written && flags & ffi::CL_MEM_WRITE_ONLY != 0, "the buffer is write-only"),
                    (
                        !word(ffi::CL_MEM_HOST_PTR).unwrap_or(0).is_multiple_of(16),
                        "the buffer's host memory is not aligned to 16 bytes",
                    ),
                ],
            )?;
            Ok(DeviceBuffer::shared(context, Mem::from_raw_copied_ptr(mem), len * size))
        }
    }

    /// Whether the two are the same OpenCL buffer, or sub-buffers of the same one.
    pub fn may_overlap(&self, other: &DeviceBuffer) -> bool {
        let whole = |buffer: &DeviceBuffer| {
            let mem = buffer.mem().as_ptr();
            // SAFETY: the buffer keeps its object alive.
            let parent =
                unsafe { property::<usize>(ffi::clGetMemObjectInfo, mem, ffi::CL_MEM_ASSOCIATED_MEMOBJECT) };
            parent.filter(|&parent| parent != 0).unwrap_or(mem.addr())
        };
        whole(self) == whole(other)
    }
}
