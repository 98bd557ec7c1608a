//! Counts of what a device has done.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a device has done since the process started, over all threads.
///
/// ```
/// # use ndfuse::prelude::*;
/// let before = Device::host().stats();
/// (array![1.0, 2.0] * 2.0 + 1.0).eval()?;
/// assert!(Device::host().stats().launches > before.launches);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels run.
    pub launches: u64,
    /// OpenCL programs compiled from source. The host compiles none.
    pub programs_built: u64,
    /// OpenCL programs loaded from the disk cache.
    pub programs_loaded: u64,
    /// Kernels that ran on the host because this device has no `f64`.
    pub host_fallbacks: u64,
    /// Bytes copied from the host to this device.
    pub bytes_uploaded: u64,
    /// Bytes copied from this device to the host.
    pub bytes_downloaded: u64,
    /// Bytes that writes had to copy, because another array still shared the elements.
    pub bytes_copied_on_write: u64,
    /// Bytes that arrays hold now.
    pub bytes_live: u64,
    /// The most that `bytes_live` has been.
    pub bytes_peak: u64,
    /// Bytes in free buffers kept for reuse.
    pub bytes_pooled: u64,
}

#[derive(Debug)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

/// The total and the largest size of the buffers that a thread has allocated on any device, whether or not they have
/// been freed since.
#[derive(Clone, Copy)]
pub(crate) struct Allocated {
    pub bytes: usize,
    pub largest: usize,
}

thread_local! {
    static ALLOCATED: Cell<Allocated> = const { Cell::new(Allocated::NOTHING) };
}

impl Allocated {
    const NOTHING: Allocated = Allocated { bytes: 0, largest: 0 };

    #[inline]
    pub fn by_this_thread() -> Allocated {
        ALLOCATED.get()
    }

    /// Starts this thread's count again.
    pub fn forget() {
        ALLOCATED.set(Allocated::NOTHING);
    }
}

/// The counters that [`Stats`] is a snapshot of.
#[derive(Debug)]
pub(crate) struct Counters {
    pub launches: Counter,
    pub programs_built: Counter,
    pub programs_loaded: Counter,
    pub host_fallbacks: Counter,
    pub bytes_uploaded: Counter,
    pub bytes_downloaded: Counter,
    pub bytes_copied_on_write: Counter,
    bytes_live: AtomicU64,
    bytes_peak: AtomicU64,
}

impl Counters {
    pub const fn new() -> Counters {
        const fn zero() -> Counter {
            Counter(AtomicU64::new(0))
        }
        Counters {
            launches: zero(),
            programs_built: zero(),
            programs_loaded: zero(),
            host_fallbacks: zero(),
            bytes_uploaded: zero(),
            bytes_downloaded: zero(),
            bytes_copied_on_write: zero(),
            bytes_live: AtomicU64::new(0),
            bytes_peak: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn allocated(&self, bytes: usize) {
        let before = ALLOCATED.get();
        ALLOCATED
            .set(Allocated { bytes: before.bytes.saturating_add(bytes), largest: before.largest.max(bytes) });
        let live = self.bytes_live.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        if live > self.bytes_peak.load(Relaxed) {
            self.bytes_peak.fetch_max(live, Relaxed);
        }
    }

    #[inline]
    pub fn freed(&self, bytes: usize) {
        self.bytes_live.fetch_sub(bytes as u64, Relaxed);
    }

    pub fn snapshot(&self, bytes_pooled: usize) -> Stats {
        Stats {
            launches: self.launches.0.load(Relaxed),
            programs_built: self.programs_built.0.load(Relaxed),
            programs_loaded: self.programs_loaded.0.load(Relaxed),
            host_fallbacks: self.host_fallbacks.0.load(Relaxed),
            bytes_uploaded: self.bytes_uploaded.0.load(Relaxed),
            bytes_downloaded: self.bytes_downloaded.0.load(Relaxed),
            bytes_copied_on_write: self.bytes_copied_on_write.0.load(Relaxed),
            bytes_live: self.bytes_live.load(Relaxed),
            bytes_peak: self.bytes_peak.load(Relaxed),
            bytes_pooled: bytes_pooled as u64,
        }
    }
}
