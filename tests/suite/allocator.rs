//! The tests' global allocator, which can pause a thread or refuse memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

/// Smaller requests are always granted: their sizes do not depend on the input, and Rust aborts without them.
pub const LARGE: usize = 128 << 10;

static LARGEST: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The bytes of all live large allocations, and the most that there may be.
static LIVE: AtomicIsize = AtomicIsize::new(0);
static MOST_LIVE: AtomicIsize = AtomicIsize::new(isize::MAX);

/// How many more calls a thread makes before it pauses, and what it does then.
type Pause = (usize, *const dyn Fn());

thread_local! {
    static PAUSE: Cell<Option<Pause>> = const { Cell::new(None) };
}

/// Runs `work`, and calls `pause` in place before it allocates or frees for the `count`th time, from 0.
/// Says whether it got that far.
pub fn pausing(count: usize, pause: &dyn Fn(), work: impl FnOnce()) -> bool {
    struct Disarm;
    impl Drop for Disarm {
        fn drop(&mut self) {
            PAUSE.set(None);
        }
    }

    let _disarm = Disarm;
    // SAFETY: only the lifetime changes, and the pointer is taken away again before this function ends.
    PAUSE.set(Some((count, unsafe { std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(pause) })));
    work();
    PAUSE.get().is_none()
}

#[derive(Clone, Copy, Debug)]
pub enum Shortage {
    /// No request may be larger than so many bytes.
    Each(usize),
    /// Large requests may add up to so many more bytes.
    Total(usize),
}

/// Runs `work` while the whole process is short of memory.
pub fn short_of<R>(shortage: Shortage, work: impl FnOnce() -> R) -> R {
    match shortage {
        Shortage::Each(bytes) => LARGEST.store(bytes, Relaxed),
        Shortage::Total(bytes) => MOST_LIVE.store(LIVE.load(Relaxed) + bytes as isize, Relaxed),
    }
    let result = work();
    LARGEST.store(usize::MAX, Relaxed);
    MOST_LIVE.store(isize::MAX, Relaxed);
    result
}

fn count_down() {
    match PAUSE.take() {
        // SAFETY: `pausing` is still under way on this thread.
        Some((0, pause)) => unsafe { (*pause)() },
        other => PAUSE.set(other.map(|(count, pause)| (count - 1, pause))),
    }
}

fn large_bytes(layout: Layout) -> isize {
    if layout.size() < LARGE { 0 } else { layout.size() as isize }
}

fn granted(layout: Layout, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    count_down();
    let bytes = large_bytes(layout);
    if bytes == 0 {
        return allocate();
    }
    let fits = layout.size() <= LARGEST.load(Relaxed)
        && LIVE.load(Relaxed).saturating_add(bytes) <= MOST_LIVE.load(Relaxed);
    let start = if fits { allocate() } else { std::ptr::null_mut() };
    LIVE.fetch_add(if start.is_null() { 0 } else { bytes }, Relaxed);
    start
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: all memory comes from the system's allocator, and goes back to it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(layout, || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(layout, || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        count_down();
        if layout.size() >= LARGE {
            LIVE.fetch_sub(large_bytes(layout), Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}
