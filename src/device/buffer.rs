//! Reference-counted buffers on any device, and copies between devices.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::storage::{Buffer, Checks, Memory, Mirrors, Storage};
use super::{Backend, Device};
use crate::backend::host::runtime::parallel;
use crate::backend::host::{self, HostBuffer};
#[cfg(feature = "opencl")]
use crate::backend::opencl::DeviceBuffer;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::FusedKernel;
use crate::layout::Layout;

impl From<Memory> for Buffer {
    #[inline]
    fn from(memory: Memory) -> Buffer {
        Buffer::new(memory, None)
    }
}

impl Buffer {
    #[inline]
    fn new(memory: Memory, owner: Option<Device>) -> Buffer {
        Buffer(Arc::new(Storage { memory, owner, mirrors: Mirrors::default(), checks: Checks::default() }))
    }

    /// Uninitialised room for `len` elements.
    #[inline]
    pub fn allocate(device: &Device, dtype: DType, len: usize) -> Result<Buffer> {
        let on_host = || HostBuffer::allocate(len, dtype.size()).map(Memory::Host);
        device.with_room(|| match &device.0 {
            Backend::Host => Ok(on_host()?.into()),
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) if device.lacks(dtype) => {
                context.warn_of_no_f64();
                Ok(Buffer::new(Device::host().with_room(on_host)?, Some(device.clone())))
            }
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                Ok(Memory::OpenCl(DeviceBuffer::allocate(context, len, dtype.size())?).into())
            }
        })
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        &self.0.memory
    }

    #[inline]
    pub(super) fn checks(&self) -> &Checks {
        &self.0.checks
    }

    pub(super) fn mirrors(&self) -> &Mirrors {
        &self.0.mirrors
    }

    #[inline]
    pub fn on_host(&self) -> Option<&HostBuffer> {
        match self.memory() {
            Memory::Host(buffer) => Some(buffer),
            #[cfg(feature = "opencl")]
            Memory::OpenCl(_) => None,
        }
    }

    #[cfg(feature = "opencl")]
    pub fn on_opencl(&self) -> Option<&DeviceBuffer> {
        match self.memory() {
            Memory::Host(_) => None,
            Memory::OpenCl(buffer) => Some(buffer),
        }
    }

    #[inline]
    pub fn is_on(&self, device: &Device) -> bool {
        match (self.memory(), &device.0) {
            #[cfg(feature = "opencl")]
            (Memory::OpenCl(buffer), Backend::OpenCl(context)) => Arc::ptr_eq(buffer.context(), context),
            _ => self.on_host().is_some() && device.is_host(),
        }
    }

    /// Whether the buffer is in the memory where `device` keeps elements of type `dtype`. That is the host's if the
    /// device lacks the type.
    #[inline]
    pub fn suits(&self, device: &Device, dtype: DType) -> bool {
        if device.lacks(dtype) { self.on_host().is_some() } else { self.is_on(device) }
    }

    /// The device that the buffer belongs to, even if it is kept on the host for lack of `f64`.
    pub fn device(&self) -> Device {
        match self.memory() {
            Memory::Host(_) => self.0.owner.clone().unwrap_or(Device::host()),
            #[cfg(feature = "opencl")]
            Memory::OpenCl(buffer) => Device(Backend::OpenCl(Arc::clone(buffer.context()))),
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        match self.memory() {
            Memory::Host(buffer) => buffer.bytes(),
            #[cfg(feature = "opencl")]
            Memory::OpenCl(buffer) => buffer.bytes(),
        }
    }

    /// Whether the holder of this handle may overwrite the memory with elements of type `dtype`.
    #[inline]
    pub fn is_writable_as(&self, dtype: DType) -> bool {
        let is_only_handle = Arc::strong_count(&self.0) == 1;
        // The fence makes visible whatever was done through other handles before they were dropped, such as lending the
        // memory.
        fence(Ordering::Acquire);
        is_only_handle
            && !self.is_lent()
            && self.on_host().is_none_or(|buffer| buffer.is_aligned_to(dtype.part().size()))
    }

    /// Whether the user holds an OpenCL handle to the memory too.
    #[inline]
    pub(crate) fn is_lent(&self) -> bool {
        match self.memory() {
            Memory::Host(_) => false,
            #[cfg(feature = "opencl")]
            Memory::OpenCl(buffer) => buffer.is_shared(),
        }
    }

    /// Whether the two are handles to the same buffer.
    pub fn is_same(&self, other: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether the two may share memory, as distinct buffers can if they wrap the user's OpenCL buffers.
    pub fn may_overlap(&self, other: &Buffer) -> bool {
        match (self.memory(), other.memory()) {
            #[cfg(feature = "opencl")]
            (Memory::OpenCl(this), Memory::OpenCl(other)) => this.may_overlap(other),
            _ => self.is_same(other),
        }
    }

    /// Another handle, through which to overwrite the elements. The copies on other devices are dropped, since they
    /// would be stale.
    pub fn for_overwriting(&self) -> Buffer {
        self.0.mirrors.clear();
        self.clone()
    }

    /// The host memory, if this is the only handle to it.
    pub fn host_mut(&mut self) -> Option<&mut HostBuffer> {
        match &mut Arc::get_mut(&mut self.0)?.memory {
            Memory::Host(buffer) => Some(buffer),
            #[cfg(feature = "opencl")]
            Memory::OpenCl(_) => None,
        }
    }

    /// Copies the elements that `layout` reaches to `to`, in row-major order.
    ///
    /// # Safety
    /// `layout` must lie inside the buffer, and `to` be writable for as many elements as it has.
    pub unsafe fn read(&self, dtype: DType, layout: &Layout, to: *mut u8) -> Result<()> {
        let (start, bytes) = (layout.offset.wrapping_mul(dtype.size()), layout.len() * dtype.size());
        self.verify()?;
        let dense = || Layout::standard(&layout.shape);
        // SAFETY: the caller's promise.
        unsafe {
            match self.memory() {
                _ if bytes == 0 => {}
                Memory::Host(buffer) if layout.is_standard() => {
                    parallel::copy(buffer.as_ptr().add(start), to, bytes)
                }
                Memory::Host(buffer) => {
                    host::run(&FusedKernel::copy(dtype, layout, &dense()), &[buffer.as_ptr(), to])?
                }
                #[cfg(feature = "opencl")]
                Memory::OpenCl(buffer) if layout.is_standard() => buffer.download(start, to, bytes)?,
                #[cfg(feature = "opencl")]
                // The device cannot even copy this type. Only a buffer that the user supplied holds it there.
                Memory::OpenCl(_) if self.device().lacks(dtype) => {
                    self.copy_all_to(&Device::host(), dtype)?.read(dtype, layout, to)?
                }
                #[cfg(feature = "opencl")]
                Memory::OpenCl(_) => {
                    self.copy_to(&self.device(), dtype, layout)?.read(dtype, &dense(), to)?
                }
            }
        }
        Ok(())
    }

    /// The element at `position`.
    pub fn element(&self, dtype: DType, position: usize) -> Result<Scalar> {
        assert!(position < self.bytes() / dtype.size());
        let mut bytes = [0; 16];
        // SAFETY: the position was just checked, and no element is larger than `bytes`.
        unsafe { self.read(dtype, &Layout::from_axes([], position), bytes.as_mut_ptr()) }?;
        Ok(Scalar::from_bytes(dtype, &bytes[..dtype.size()]))
    }

    /// Overwrites memory from byte `start` on.
    ///
    /// # Safety
    /// Nobody else may be using the buffer.
    pub unsafe fn write(&self, start: usize, bytes: &[u8]) -> Result<()> {
        assert!(start + bytes.len() <= self.bytes());
        self.0.mirrors.clear();
        // SAFETY: the range was just checked, and the caller vouches for the rest.
        unsafe {
            match self.memory() {
                Memory::Host(buffer) => {
                    parallel::copy(bytes.as_ptr(), buffer.as_ptr().add(start), bytes.len())
                }
                #[cfg(feature = "opencl")]
                Memory::OpenCl(buffer) => {
                    self.device().with_room(|| buffer.upload(start, bytes.as_ptr(), bytes.len()))?
                }
            }
        }
        Ok(())
    }

    /// Overwrites memory from byte `start` on with the contents of a buffer on the host.
    ///
    /// # Safety
    /// As for [`write`](Self::write).
    #[cfg(feature = "opencl")]
    pub(super) unsafe fn write_from(&self, start: usize, contents: &Buffer) -> Result<()> {
        let contents = contents.on_host().expect("the contents are on the host");
        // SAFETY: the caller's promise.
        unsafe { self.write(start, std::slice::from_raw_parts(contents.as_ptr(), contents.bytes())) }
    }

    /// A new buffer on `device` with the elements that `layout` reaches, in row-major order.
    pub fn copy_to(&self, device: &Device, dtype: DType, layout: &Layout) -> Result<Buffer> {
        let (len, dense) = (layout.len(), Layout::standard(&layout.shape));
        assert!(len == 0 || layout.span().1 < self.bytes() / dtype.size());
        let copy = Buffer::allocate(device, dtype, len)?;
        // SAFETY: the layout was just checked, and the copy is as large and not yet shared.
        unsafe {
            match (self.on_host(), copy.on_host()) {
                _ if len == 0 => {}
                (_, Some(to)) => self.read(dtype, layout, to.as_ptr())?,
                _ if self.is_on(device) => device.copy(dtype, (self, layout), (&copy, &dense))?,
                (Some(from), _) if layout.is_standard() => {
                    let start = from.as_ptr().add(layout.offset * dtype.size());
                    copy.write(0, std::slice::from_raw_parts(start, copy.bytes()))?;
                }
                _ => {
                    drop(copy);
                    return self.copy_to(&Device::host(), dtype, layout)?.copy_to(device, dtype, &dense);
                }
            }
        }
        Ok(copy)
    }

    /// Copies the whole buffer to `device` for a copy-on-write, and counts that in the statistics.
    pub fn copy_for_writing(&self, device: &Device, dtype: DType) -> Result<Buffer> {
        device.counters().bytes_copied_on_write.add(if self.suits(device, dtype) { self.bytes() } else { 0 });
        self.copy_all_to(device, dtype)
    }

    /// A copy of the whole buffer on `device`.
    pub fn copy_all_to(&self, device: &Device, dtype: DType) -> Result<Buffer> {
        self.copy_to(device, dtype, &Layout::standard(&[self.bytes() / dtype.size()]))
    }
}
