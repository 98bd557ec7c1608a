//! Device memory, drawn from and returned to the device's pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ocl::core::{self as cl, Mem};

use super::limits::PACK_BYTES;
use crate::backend::opencl::Context;
use crate::error::Result;
use crate::memory::size_class;

pub(crate) struct DeviceBuffer {
    context: Arc<Context>,
    /// Present until the buffer is dropped.
    mem: Option<Mem>,
    bytes: usize,
    capacity: usize,
    /// Whether someone else, usually the user, holds the OpenCL handle too. The memory must then never be reused.
    is_shared: AtomicBool,
}

impl DeviceBuffer {
    /// Allocates uninitialised room for `len` elements of `size` bytes. Some drivers report a lack of memory only when
    /// the buffer is first used.
    pub fn allocate(context: &Arc<Context>, len: usize, size: usize) -> Result<DeviceBuffer> {
        #[cfg(test)]
        crate::faults::step("allocate")?;
        // The largest buffer size that a driver reports is often well below what works, so only the device's total
        // memory is checked.
        let bytes = len.checked_mul(size).filter(|&bytes| bytes <= context.limits.memory_bytes);
        let Some((bytes, capacity)) = bytes.and_then(|bytes| Some((bytes, size_class(bytes)?))) else {
            return Err(context.too_large(len as u128 * size as u128));
        };
        // Rounding up to a size class only helps reuse, so a huge buffer skips it rather than fail because of it.
        let capacity = if capacity > context.limits.largest_buffer.min(context.limits.memory_bytes / 8) {
            bytes.next_multiple_of(PACK_BYTES)
        } else {
            capacity
        };
        let (capacity, mem) = match context.pool.take(capacity) {
            Some(pooled) => pooled,
            None => {
                // Drivers that use host memory may abort if a deferred allocation fails.
                let eager =
                    if context.limits.is_gpu { cl::MemFlags::empty() } else { cl::MEM_ALLOC_HOST_PTR };
                // SAFETY: no host memory is lent to the driver.
                let mem = unsafe {
                    cl::create_buffer::<_, u8>(
                        &context.handles()?.context,
                        cl::MEM_READ_WRITE | eager,
                        capacity,
                        None,
                    )
                };
                context.backlog.lock().fresh_bytes += bytes;
                (capacity, mem.map_err(context.failure("allocate a buffer", bytes))?)
            }
        };
        context.counters.allocated(bytes);
        Ok(DeviceBuffer {
            context: Arc::clone(context),
            mem: Some(mem),
            bytes,
            capacity,
            is_shared: false.into(),
        })
    }

    /// Wraps the first `bytes` of a buffer that someone else holds too.
    pub(super) fn shared(context: &Arc<Context>, mem: Mem, bytes: usize) -> DeviceBuffer {
        context.counters.allocated(bytes);
        DeviceBuffer {
            context: Arc::clone(context),
            mem: Some(mem),
            bytes,
            capacity: bytes,
            is_shared: true.into(),
        }
    }

    /// Returns a handle for the caller to keep. The memory is never pooled after this.
    pub fn share(&self) -> Mem {
        self.is_shared.store(true, Relaxed);
        self.mem().clone()
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Whether the buffer's capacity is a whole number of packs. Buffers that this crate allocates always are.
    pub(crate) fn is_padded(&self) -> bool {
        self.capacity.is_multiple_of(PACK_BYTES)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn mem(&self) -> &Mem {
        self.mem.as_ref().expect("present until dropped")
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        self.context.counters.freed(self.bytes);
        if let Some(mem) = self.mem.take().filter(|_| !self.is_shared()) {
            self.context.pool.put(self.capacity, mem);
        }
    }
}

#[cfg(feature = "fft")]
impl Context {
    /// The table of constants for `key`. It is filled by `make` on first use, and then kept on the device.
    pub(crate) fn table(
        self: &Arc<Self>,
        key: super::context::TableKey,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<DeviceBuffer> {
        /// The most tables that are kept, which bounds their memory when transforms of many lengths are run.
        const MAX_TABLES: usize = 32;
        if let Some((_, mem, bytes)) = self.tables.lock().iter().find(|table| table.0 == key) {
            return Ok(DeviceBuffer::shared(self, mem.clone(), *bytes));
        }
        let bytes = make()?;
        let buffer = DeviceBuffer::allocate(self, bytes.len(), 1)?;
        // SAFETY: the buffer is new, and as large as the bytes.
        unsafe { buffer.upload(0, bytes.as_ptr(), bytes.len()) }?;
        let mut tables = self.tables.lock();
        if tables.len() == MAX_TABLES {
            tables.remove(0);
        }
        tables.push((key, buffer.share(), bytes.len()));
        Ok(buffer)
    }
}
