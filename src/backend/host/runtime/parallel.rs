//! Spreads numbered tasks over rayon without ever running unrelated jobs while waiting.
//!
//! A thread that is evaluating an array holds that array's lock. In `join` or `par_iter` it could
//! steal a job that reads the same array, and wait for itself. So the caller spawns helpers, takes
//! tasks alongside them, and waits only for helpers that have already started.

use std::any::Any;
use std::cell::Cell;
use std::error::Error as _;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, RwLock};

use crate::backend::host::try_collect;
use crate::error::{Error, Result};

/// How many threads can share work: those of the current rayon pool, or only this one if rayon cannot
/// start its own.
pub(crate) fn threads() -> usize {
    // Left to start its pool by itself, rayon would panic on a failure.
    static HAS_POOL: LazyLock<bool> = LazyLock::new(|| {
        // An error without a cause only says that the pool is running already.
        let failure = rayon::ThreadPoolBuilder::new().build_global().err().filter(|e| e.source().is_some());
        failure.inspect(|error| log::warn!("cannot start threads, so the host uses one: {error}")).is_none()
    });
    if rayon::current_thread_index().is_some() || *HAS_POOL { rayon::current_num_threads() } else { 1 }
}

/// One thread's iterator over the tasks that no thread has taken yet.
pub(crate) struct Tasks<'a> {
    next: &'a AtomicUsize,
    count: usize,
    has_taken: Cell<bool>,
}

impl Iterator for &Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let task = Some(self.next.fetch_add(1, Relaxed)).filter(|&task| task < self.count)?;
        self.has_taken.set(true);
        Some(task)
    }
}

type WorkerFn<'a> = &'a (dyn Fn(&Tasks<'_>) -> Result<()> + Sync);

struct SharedWork {
    next: AtomicUsize,
    count: usize,
    /// Helpers hold this for reading while they work; the caller empties it before returning.
    worker: RwLock<Option<WorkerFn<'static>>>,
    /// The error of a thread that had taken a task.
    failure: Mutex<Option<Error>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl SharedWork {
    /// Runs `worker` on this thread. An error before its first task is returned, and the other threads go on. A later
    /// error or a panic is recorded, and cancels the remaining tasks.
    fn work(&self, worker: WorkerFn<'_>) -> Result<()> {
        let tasks = Tasks { next: &self.next, count: self.count, has_taken: Cell::new(false) };
        match catch_unwind(AssertUnwindSafe(|| worker(&tasks))) {
            Ok(Err(error)) if tasks.has_taken.get() => *self.failure.lock() = Some(error),
            Ok(outcome) => return outcome,
            Err(panic) => *self.panic.lock() = Some(panic),
        }
        self.next.store(self.count, Relaxed);
        Ok(())
    }
}

/// Calls `worker` once on each thread that takes part; it should run the tasks it is given.
pub(crate) fn share(count: usize, worker: &(dyn Fn(&Tasks<'_>) + Sync)) {
    let infallible = |tasks: &Tasks<'_>| {
        worker(tasks);
        Ok(())
    };
    try_share(count, &infallible).expect("no worker fails")
}

/// Like [`share`], for a worker that can fail. If it only ever fails before taking its first task, then either all
/// tasks are run or none is.
pub(crate) fn try_share(count: usize, worker: WorkerFn<'_>) -> Result<()> {
    let (next, threads) = (AtomicUsize::new(0), if count > 1 { threads().min(count) } else { 1 });
    if threads == 1 {
        return worker(&Tasks { next: &next, count, has_taken: Cell::new(false) });
    }
    // SAFETY: the reference is removed from `shared` below, once no helper is using it, and nothing unwinds before
    // then.
    let lent = RwLock::new(Some(unsafe { std::mem::transmute::<WorkerFn<'_>, WorkerFn<'static>>(worker) }));
    let shared = Arc::new(SharedWork {
        next,
        count,
        worker: lent,
        failure: Mutex::new(None),
        panic: Mutex::new(None),
    });
    for _ in 1..threads {
        let shared = Arc::clone(&shared);
        rayon::spawn(move || {
            if let Some(Some(worker)) = shared.worker.try_read().as_deref() {
                _ = shared.work(worker);
            }
        });
    }
    let own = shared.work(worker);
    *shared.worker.write() = None;
    if let Some(panic) = shared.panic.lock().take() {
        resume_unwind(panic);
    }
    match shared.failure.lock().take() {
        Some(error) => Err(error),
        None if shared.next.load(Relaxed) >= count => Ok(()),
        None => own,
    }
}

/// The results of `count` tasks, in order.
pub(crate) fn collect<R: Send>(count: usize, task: &(dyn Fn(usize) -> R + Sync)) -> Result<Vec<R>> {
    let results = try_collect((0..count).map(|_| Mutex::new(None)))?;
    share(count, &|tasks| tasks.for_each(|index| *results[index].lock() = Some(task(index))));
    try_collect(results.into_iter().map(|result| result.into_inner().expect("every task has run")))
}

/// The `index`th of the ranges of `step` that cover `0..len`.
#[inline]
pub(crate) fn piece(index: usize, step: usize, len: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}

/// A pointer that tasks use for disjoint parts of a buffer.
pub(crate) struct Shared<T>(pub *mut T);

// SAFETY: holding a pointer is harmless; whoever uses it must ensure that the parts are disjoint.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

/// Copies `bytes` on all cores.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    /// Whole huge pages keep threads from waiting on each other's page faults, but it takes this many to go round.
    const MIN_HUGE_PAGES: usize = 16;
    let step = if bytes >= MIN_HUGE_PAGES * HUGE_PAGE { HUGE_PAGE } else { HUGE_PAGE / 4 };
    let (from, to) = (Shared(from.cast_mut()), Shared(to));
    share(bytes.div_ceil(step), &|tasks| {
        for range in tasks.map(|task| piece(task, step, bytes)) {
            // SAFETY: the ranges are disjoint and inside what the caller vouched for.
            unsafe { to.at(range.start).copy_from_nonoverlapping(from.at(range.start), range.len()) }
        }
    });
}
