//! Pinned host memory that large transfers pass through.

use ocl::core::{self as cl, CommandQueue, Mem, MemMap};

use super::events::{NO_EVENT, NO_EVENTS};
use crate::backend::host::runtime::parallel;

/// The most threads that copy. Each pins memory, which the system cannot page out.
const MAX_LANES: usize = 16;
/// The bytes per chunk: enough to hide the cost of a driver call, but few enough that copying and transferring soon
/// overlap.
pub(super) const CHUNK: usize = 2 << 20;

/// Two pinned chunks for each of `lanes` threads. Transfers use them only while the context's lock on this is held.
pub(super) struct Staging {
    pub queue: CommandQueue,
    mem: Mem,
    pub map: MemMap<u8>,
    pub lanes: usize,
}

impl Staging {
    pub fn new(context: &cl::Context, queue: &CommandQueue) -> cl::Result<Staging> {
        let lanes = parallel::threads().min(MAX_LANES);
        let (flags, bytes) = (cl::MEM_READ_WRITE | cl::MEM_ALLOC_HOST_PTR, 2 * lanes * CHUNK);
        // SAFETY: the driver allocates the memory, and it stays mapped until this is dropped.
        unsafe {
            let mem = cl::create_buffer::<_, u8>(context, flags, bytes, None)?;
            let access = cl::MAP_READ | cl::MAP_WRITE;
            let mut mapped = cl::Event::null();
            let map =
                cl::enqueue_map_buffer(queue, &mem, true, access, 0, bytes, NO_EVENTS, Some(&mut mapped))?;
            cl::wait_for_event(&mapped)?;
            Ok(Staging { queue: queue.clone(), mem, map, lanes })
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = cl::enqueue_unmap_mem_object(&self.queue, &self.mem, &self.map, NO_EVENTS, NO_EVENT);
    }
}
