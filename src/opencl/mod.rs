//! Sharing contexts, buffers, events and kernels with your own OpenCL code.
//!
//! It needs the feature `opencl`, which is on by default.
//!
//! Handles that you pass in are retained for as long as they are needed, so you may release yours at any
//! time. Handles that you get are [`ocl::core`]'s owning wrappers, whose `as_ptr` gives the raw one.
//!
//! All of a device's work goes to one in-order queue. Your commands on that queue need no events, but work is lazy: an
//! array's commands are queued when it is evaluated, not when its expression is built.
//!
//! ```
//! use ndfuse::opencl::{self, ocl};
//! # let Ok(device) = ndfuse::Device::find("opencl") else { return Ok(()) };
//! // SAFETY: the handles are live, and nothing else uses the buffer meanwhile.
//! unsafe {
//!     let (context, queue) = (opencl::raw_context(&device)?, opencl::raw_queue(&device)?);
//!     let id = opencl::raw_device(&device)?;
//!     assert_eq!(opencl::device_from_raw(context.as_ptr(), id.as_raw(), queue.as_ptr())?, device);
//!
//!     let mem = ocl::core::create_buffer(&context, ocl::core::MEM_COPY_HOST_PTR, 4, Some(&[1, 2, 3, 4]))?;
//!     let matrix = opencl::array_from_raw::<i32>(&device, mem.as_ptr(), (2, 2))?;
//!     opencl::write_to_raw(&(matrix.t() * 10), mem.as_ptr())?;
//!     opencl::wait_for_events(&device, &[*opencl::event(&device)?.as_ptr_ref()])?;
//!     assert_eq!(opencl::raw_buffer(&matrix)?.as_ptr(), mem.as_ptr());
//!     assert_eq!(matrix.to_vec()?, [10, 30, 20, 40]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod kernel;

use std::sync::Arc;

pub use kernel::{Kernel, Launch};
pub use ocl;
use ocl::core::{self as cl, CommandQueue, DeviceId, Event, Mem};
use ocl::ffi::{self, cl_command_queue, cl_context, cl_device_id, cl_event, cl_mem};

use crate::backend::opencl::{Context, DeviceBuffer, marker, property};
use crate::device::{Backend, Buffer, Device, Memory};
use crate::error::{Error, Result};
use crate::graph::{Node, View};
use crate::layout::{IntoShape, check_shape};
use crate::{DType, Element, NdArray, exec};

fn context_of<'a>(operation: &'static str, device: &'a Device) -> Result<&'a Arc<Context>> {
    match &device.0 {
        Backend::OpenCl(context) => Ok(context),
        Backend::Host => {
            Err(Error::argument(operation, "it needs an OpenCL device, but this is on the host"))
        }
    }
}

/// The view's elements in row-major order, from the start of a buffer.
fn from_start(view: &View) -> Result<View> {
    let view = exec::standard(view)?;
    if view.layout.offset == 0 { Ok(view) } else { exec::ready(&exec::copy(&view)) }
}

/// The view with its elements in device memory, even if they would usually stay on the host, as `f64` does for a device
/// without it.
fn in_device_memory(view: View) -> Result<View> {
    let (buffer, device) = (exec::evaluate(&view.node)?, view.node.device());
    if buffer.is_on(&device) {
        return Ok(view);
    }
    let node = Node::stored(view.node.dtype, buffer.copy_all_to(&device, DType::U8)?);
    Ok(View { node: Arc::new(node), ..view })
}

fn device_buffer(view: &View) -> Result<&DeviceBuffer> {
    let buffer = exec::evaluate(&view.node)?;
    buffer.verify()?;
    Ok(buffer.on_opencl().expect("the view is placed on a device"))
}

/// A device that works on your queue. Each queue is a device of its own, and the same queue gives an equal device. The
/// handles are released once the last `Device` and array on it are dropped and no host array has a cached copy there
/// (see [`Device::release_cached_memory`]). See the [example](self).
///
/// # Safety
/// Each handle must be null or a live object of its kind.
///
/// # Errors
/// If the queue is out of order or belongs to another context or device, or the device is older than
/// OpenCL 1.2.
pub unsafe fn device_from_raw(
    context: cl_context,
    device: cl_device_id,
    queue: cl_command_queue,
) -> Result<Device> {
    // SAFETY: the caller's promise.
    unsafe { Context::adopt(context, device, queue) }.map(|context| Device(Backend::OpenCl(context)))
}

/// The start of your buffer as a row-major array of any shape that fits, without copying. Writing to
/// the array copies it first, so ndfuse never changes the buffer. See the [example](self).
///
/// # Safety
/// `mem` must be null or a live memory object. A `bool` must be 0 or 1. Pending work reads the buffer when
/// it runs, so do not write to the buffer at the same time, nor earlier if you want the old values.
///
/// # Errors
/// If the buffer belongs to another context, is too small or write-only, or lies in host memory that is
/// not aligned to 16 bytes.
pub unsafe fn array_from_raw<T: Element>(
    device: &Device,
    mem: cl_mem,
    shape: impl IntoShape,
) -> Result<NdArray<T>> {
    const NAME: &str = "array_from_raw";
    let shape = shape.dims();
    let extent = [check_shape(NAME, &shape)?, size_of::<T>()];
    // SAFETY: the caller's promise.
    let buffer = unsafe { DeviceBuffer::wrap(NAME, context_of(NAME, device)?, mem, extent, false) }?;
    Ok(NdArray::new(View::whole(Arc::new(Node::stored(T::DTYPE, Memory::OpenCl(buffer).into())), &shape)))
}

/// Queues writing `array`, in row-major order, to the start of your buffer. Pending work is computed
/// straight into it, unless that work reads the same buffer. See the [example](self).
///
/// # Safety
/// `mem` must be null or a live memory object that no other queue uses meanwhile. Arrays that wrap it change too,
/// though `a[[i, j]]` and `as_slice` go on reading any host copy that they made earlier.
///
/// # Errors
/// If the array is on the host or its work fails, or the buffer belongs to another context, is too small,
/// read-only or misaligned.
pub unsafe fn write_to_raw<T: Element>(array: &NdArray<T>, mem: cl_mem) -> Result<()> {
    const NAME: &str = "write_to_raw";
    let (device, extent) = (array.device(), [array.len(), size_of::<T>()]);
    // SAFETY: the caller's promise; the buffer has just been found large enough.
    unsafe {
        let target = DeviceBuffer::wrap(NAME, context_of(NAME, &device)?, mem, extent, true)?;
        exec::write_into(&array.view, &Buffer::from(Memory::OpenCl(target)))
    }
}

/// The device's context. See the [example](self).
///
/// # Safety
/// Do not release it more often than you retain it.
///
/// # Errors
/// If the device is the host, or cannot be opened.
pub unsafe fn raw_context(device: &Device) -> Result<cl::Context> {
    Ok(context_of("raw_context", device)?.handles()?.context.clone())
}

/// The device's own handle. See the [example](self).
///
/// # Safety
/// Do not release it.
///
/// # Errors
/// If the device is the host.
pub unsafe fn raw_device(device: &Device) -> Result<DeviceId> {
    Ok(context_of("raw_device", device)?.device)
}

/// The device's queue. See the [example](self).
///
/// # Safety
/// Do not release it more often than you retain it, or make it out of order.
///
/// # Errors
/// If the device is the host, or cannot be opened.
pub unsafe fn raw_queue(device: &Device) -> Result<CommandQueue> {
    Ok(context_of("raw_queue", device)?.handles()?.queue.clone())
}

/// Evaluates `array`, and gives a buffer that starts with its elements in row-major order. That is the array's own
/// buffer if it already has that layout, and otherwise a copy. ndfuse never reuses or overwrites the buffer. See the
/// [example](self).
///
/// # Safety
/// Writing to the buffer may change this array and others that share its storage, and must not happen while
/// their work runs. To read it from another queue, wait for an [`event`].
///
/// # Errors
/// If the array is on the host, or its work fails.
pub unsafe fn raw_buffer<T: Element>(array: &NdArray<T>) -> Result<Mem> {
    context_of("raw_buffer", &array.device())?;
    Ok(device_buffer(&in_device_memory(from_start(&array.view)?)?)?.share())
}

/// Makes everything that is queued on the device from now on wait for `events`. The calling thread does not wait. See
/// the [example](self).
///
/// # Safety
/// Each event must be null or live, and must eventually complete; flush the queue that it came from.
///
/// # Errors
/// If the device is the host, or an event belongs to another context.
pub unsafe fn wait_for_events(device: &Device, events: &[cl_event]) -> Result<()> {
    const NAME: &str = "wait_for_events";
    let context = context_of(NAME, device)?;
    for &event in events {
        // SAFETY: the caller's promise.
        let event = unsafe {
            context.check_owns(NAME, "event", property(ffi::clGetEventInfo, event, ffi::CL_EVENT_CONTEXT))?;
            Event::from_raw_copied_ptr(event).map_err(context.failure("retain an event", 0))?
        };
        cl::enqueue_barrier_with_wait_list(
            &context.handles()?.queue,
            Some(&event),
            None::<&mut Event>,
            Some(&[1, 2].into()),
        )
        .map_err(context.failure("wait for an event", 0))?;
    }
    Ok(())
}

/// An event that completes once everything queued on the device so far has finished. Evaluate arrays first: pending
/// work is not queued yet. See the [example](self).
///
/// # Safety
/// Do not release it more often than you retain it.
///
/// # Errors
/// If the device is the host, or the driver fails.
pub unsafe fn event(device: &Device) -> Result<Event> {
    let context = context_of("event", device)?;
    marker(&context.handles()?.queue).map_err(context.failure("queue a marker", 0))
}
