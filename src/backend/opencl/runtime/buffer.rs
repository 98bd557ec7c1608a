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
    /// Whether the caller has the handle too, so that the memory may never be reused.
    is_shared: AtomicBool,
}

impl DeviceBuffer {
    /// Uninitialised room for `len` elements of `size` bytes. Some drivers only find out that they
    /// lack the memory when it is first used.
    pub fn allocate(context: &Arc<Context>, len: usize, size: usize) -> Result<DeviceBuffer> {
        #[cfg(test)]
        crate::faults::step("allocate")?;
        // The largest size a driver reports is often well below what works, so only the total counts.
        let bytes = len.checked_mul(size).filter(|&bytes| bytes <= context.limits.memory_bytes);
        let Some((bytes, capacity)) = bytes.and_then(|bytes| Some((bytes, size_class(bytes)?))) else {
            return Err(context.too_large(len as u128 * size as u128));
        };
        // Rounding is for reuse, and must not be what makes a huge array fail.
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

    /// The first `bytes` of the caller's buffer.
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

    /// A handle for the caller to keep.
    pub fn share(&self) -> Mem {
        self.is_shared.store(true, Relaxed);
        self.mem().clone()
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Whether it ends with a whole pack, as all do but the caller's own.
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
    /// A buffer with the bytes that `make` gives, which is kept for later calls with the same key.
    pub(crate) fn table(
        self: &Arc<Self>,
        key: super::context::TableKey,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<DeviceBuffer> {
        /// Bounds the memory that transforms of ever new lengths hold on to.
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
