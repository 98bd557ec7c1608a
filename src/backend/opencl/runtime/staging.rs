//! Pinned host memory that large transfers pass through.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ocl::core::{self as cl, CommandQueue, Mem, MemMap};
use parking_lot::{Mutex, MutexGuard};

use super::events::{NO_EVENT, NO_EVENTS};
use crate::backend::host::runtime::parallel;

/// The most threads that copy. Each pins memory, which the system cannot page out.
const MAX_LANES: usize = 16;
/// The bytes per chunk: enough to hide the cost of a driver call, but few enough that copying and transferring soon
/// overlap.
pub(super) const CHUNK: usize = 2 << 20;

/// Pinned memory in *lanes* of two chunks. A thread takes a lane while it copies, so several transfers can be under way.
pub(super) struct Staging {
    pub queue: CommandQueue,
    mem: Mem,
    map: MemMap<u8>,
    /// Where each lane starts in the memory.
    lanes: Vec<Mutex<usize>>,
    /// Spreads the threads that wait over the lanes.
    turn: AtomicUsize,
}

// SAFETY: the mapped memory is reached only through lanes, each of which is behind its own lock.
unsafe impl Sync for Staging {}

/// Two chunks that only their holder uses.
pub(super) struct PinnedLane<'a> {
    memory: *mut u8,
    start: MutexGuard<'a, usize>,
}

impl PinnedLane<'_> {
    pub fn chunk(&self, number: usize) -> *mut u8 {
        self.memory.wrapping_add(*self.start + number * CHUNK)
    }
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
            let lanes = (0..lanes).map(|lane| Mutex::new(2 * lane * CHUNK)).collect();
            Ok(Staging { queue: queue.clone(), mem, map, lanes, turn: AtomicUsize::new(0) })
        }
    }

    /// A free lane. If there is none, it `waits` for one or gives `None`.
    pub fn take_lane(&self, waits: bool) -> Option<PinnedLane<'_>> {
        let wait = || waits.then(|| self.lanes[self.turn.fetch_add(1, Relaxed) % self.lanes.len()].lock());
        let start = self.lanes.iter().find_map(Mutex::try_lock).or_else(wait)?;
        Some(PinnedLane { memory: self.map.as_ptr().cast_mut(), start })
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = cl::enqueue_unmap_mem_object(&self.queue, &self.mem, &self.map, NO_EVENTS, NO_EVENT);
    }
}
