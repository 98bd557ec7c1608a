//! Host memory: the caller's own `Vec`s, and pooled allocations for results.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use crate::backend::host::{COUNTERS, NAME};
use crate::error::{Error, Result};
use crate::memory::{Pool, Stats, size_class};

/// Smaller buffers are not pooled, since the allocator serves them without asking the system for fresh pages.
const MIN_POOLED: usize = 128 << 10;
const POOL_LIMIT: usize = if usize::BITS > 32 { 2 << 30 } else { 256 << 20 };
const CACHE_LINE: usize = 64;
/// Two huge pages of 2 MiB, so that an allocation of this size contains a whole one wherever it starts.
#[cfg(target_os = "linux")]
const MIN_ADVISED: usize = 4 << 20;

static POOL: Pool<Allocation> = Pool::new(POOL_LIMIT);

pub(crate) fn stats() -> Stats {
    COUNTERS.snapshot(POOL.bytes())
}

pub(crate) fn release_cached_memory() {
    POOL.clear();
}

/// Memory from the global allocator, or none if the layout's size is 0.
#[derive(Debug)]
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: an allocation is plain bytes with one owner.
unsafe impl Send for Allocation {}
// SAFETY: as above; it hands out only raw pointers.
unsafe impl Sync for Allocation {}

impl Allocation {
    const NONE: Allocation = Allocation { start: NonNull::dangling(), layout: Layout::new::<()>() };

    /// Allocates a cache line more than `bytes`, so that the data can start on a line. Asking the allocator for that
    /// alignment is slower.
    #[inline]
    fn new(bytes: usize) -> Option<Allocation> {
        let layout = Layout::from_size_align(bytes.checked_add(CACHE_LINE)?, 8).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        advise_huge_pages(start.as_ptr(), layout.size());
        Some(Allocation { start, layout })
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the memory came from the global allocator with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}

/// Asks for huge pages, because with small ones the page faults of a large result take longer than computing it.
#[inline]
pub(super) fn advise_huge_pages(start: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    if bytes >= MIN_ADVISED {
        /// The advice must start on a page, whichever size the system uses.
        const LARGEST_PAGE: usize = 64 << 10;
        let skip = start.align_offset(LARGEST_PAGE);
        let len = (bytes - skip) / LARGEST_PAGE * LARGEST_PAGE;
        // SAFETY: the range lies inside the allocation, and the advice does not change its contents.
        unsafe { libc::madvise(start.add(skip).cast(), len, libc::MADV_HUGEPAGE) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, bytes);
}

/// Asks the system to map fresh memory all at once, which is much faster than a fault for each page.
#[cfg(feature = "opencl")]
pub(crate) fn prefault(start: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no contents, and fails harmlessly on a bad range or an old kernel.
    unsafe {
        libc::madvise(start.wrapping_sub(start.addr() % 4096).cast(), bytes, libc::MADV_POPULATE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, bytes);
}

/// Tries `allocate`, and again after emptying the pool.
#[inline]
pub(super) fn with_retry<R>(len: usize, size: usize, mut allocate: impl FnMut() -> Option<R>) -> Result<R> {
    let retried = allocate().or_else(|| {
        POOL.clear();
        allocate()
    });
    retried.ok_or_else(|| Error::out_of_memory(NAME, len as u128 * size as u128))
}

#[derive(Debug)]
pub(crate) struct HostBuffer {
    allocation: Allocation,
    /// Where the elements start in the allocation.
    skip: usize,
    bytes: usize,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    Vec,
    Allocator,
    Pool,
}

impl HostBuffer {
    /// Uninitialised room for `len` elements of `size` bytes.
    #[inline]
    pub fn allocate(len: usize, size: usize) -> Result<HostBuffer> {
        #[cfg(all(test, feature = "opencl"))]
        crate::faults::step("allocate")?;
        let (allocation, origin) = with_retry(len, size, || match len.checked_mul(size)? {
            bytes if bytes < MIN_POOLED => Some((Allocation::new(bytes)?, Origin::Allocator)),
            bytes => {
                let class = size_class(bytes)?;
                Some((
                    POOL.take(class).map(|pooled| pooled.1).or_else(|| Allocation::new(class))?,
                    Origin::Pool,
                ))
            }
        })?;
        COUNTERS.allocated(len * size);
        let skip = allocation.start.align_offset(CACHE_LINE);
        Ok(HostBuffer { allocation, skip, bytes: len * size, origin })
    }

    pub fn from_vec<T: Copy>(vec: Vec<T>) -> HostBuffer {
        let mut vec = ManuallyDrop::new(vec);
        let layout = Layout::array::<T>(vec.capacity()).expect("a Vec's capacity has a layout");
        let start = NonNull::new(vec.as_mut_ptr().cast()).expect("a Vec's pointer is never null");
        let bytes = size_of_val(vec.as_slice());
        COUNTERS.allocated(bytes);
        HostBuffer { allocation: Allocation { start, layout }, skip: 0, bytes, origin: Origin::Vec }
    }

    /// Gives back the `Vec` that this buffer was made from, if it was, leaving the buffer empty.
    ///
    /// # Safety
    /// The buffer must hold elements of type `T`.
    pub unsafe fn take_vec<T>(&mut self) -> Option<Vec<T>> {
        let layout = self.allocation.layout;
        // A donated buffer may have started as a `Vec` of another type.
        if self.origin != Origin::Vec
            || layout.align() != align_of::<T>()
            || !layout.size().is_multiple_of(size_of::<T>())
        {
            return None;
        }
        let allocation = ManuallyDrop::new(std::mem::replace(&mut self.allocation, Allocation::NONE));
        let bytes = std::mem::take(&mut self.bytes);
        COUNTERS.freed(bytes);
        let (len, capacity) = (bytes / size_of::<T>(), layout.size() / size_of::<T>());
        // SAFETY: the memory came from a `Vec` whose elements had the size and alignment of `T`.
        Some(unsafe { Vec::from_raw_parts(allocation.start.as_ptr().cast(), len, capacity) })
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.allocation.start.as_ptr().wrapping_add(self.skip)
    }

    /// Whether the buffer could hold elements that need this alignment.
    pub fn is_aligned_to(&self, alignment: usize) -> bool {
        self.as_ptr().addr().is_multiple_of(alignment)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for HostBuffer {
    #[inline]
    fn drop(&mut self) {
        COUNTERS.freed(self.bytes);
        if self.origin == Origin::Pool {
            let allocation = std::mem::replace(&mut self.allocation, Allocation::NONE);
            POOL.put(allocation.layout.size() - CACHE_LINE, allocation);
        }
    }
}
