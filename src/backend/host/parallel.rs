//! Spreads numbered tasks over rayon without ever running other people's work while waiting.
//!
//! A thread that is evaluating an array holds that array's lock. In `join` or `par_iter` it could
//! steal a job that reads the same array, and wait for itself. So the caller spawns helpers, takes
//! tasks alongside them, and waits only for helpers that have already started.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

/// The tasks nobody has taken yet.
pub(crate) struct Tasks {
    next: AtomicUsize,
    count: usize,
}

impl Iterator for &Tasks {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&task| task < self.count)
    }
}

type Worker<'a> = &'a (dyn Fn(&Tasks) + Sync);

struct Job {
    tasks: Tasks,
    /// Helpers hold this for reading while they work; the caller empties it before returning.
    worker: RwLock<Option<Worker<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job {
    fn work(&self, worker: Worker<'_>) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| worker(&self.tasks))) {
            self.tasks.next.store(self.tasks.count, Relaxed);
            *self.panic.lock() = Some(panic);
        }
    }
}

/// Calls `worker` once on each thread that takes part; it should run the tasks it is given.
pub(crate) fn share(count: usize, worker: Worker<'_>) {
    let tasks = Tasks { next: AtomicUsize::new(0), count };
    let threads = if count > 1 { rayon::current_num_threads().min(count) } else { 1 };
    if threads == 1 {
        return worker(&tasks);
    }
    // SAFETY: the reference is taken out of the job below, once no helper is using it, and nothing
    // on the way there unwinds.
    let lent = unsafe { std::mem::transmute::<Worker<'_>, Worker<'static>>(worker) };
    let job = Arc::new(Job { tasks, worker: RwLock::new(Some(lent)), panic: Mutex::new(None) });
    for _ in 1..threads {
        let job = Arc::clone(&job);
        rayon::spawn(move || {
            if let Some(Some(worker)) = job.worker.try_read().as_deref() {
                job.work(worker);
            }
        });
    }
    job.work(worker);
    *job.worker.write() = None;
    if let Some(panic) = job.panic.lock().take() {
        resume_unwind(panic);
    }
}

/// The results of `count` tasks, in order.
pub(crate) fn collect<R: Send>(count: usize, task: &(dyn Fn(usize) -> R + Sync)) -> Vec<R> {
    let results: Vec<Mutex<Option<R>>> = (0..count).map(|_| Mutex::new(None)).collect();
    share(count, &|tasks| tasks.for_each(|index| *results[index].lock() = Some(task(index))));
    results.into_iter().filter_map(Mutex::into_inner).collect()
}

/// The `index`th of the ranges of `step` that cover `0..len`.
#[inline]
pub(crate) fn piece(index: usize, step: usize, len: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}

/// A pointer that tasks use for disjoint parts of a buffer.
pub(crate) struct Shared<T>(pub *mut T);

// SAFETY: holding a pointer is harmless; whoever uses it answers for the parts being disjoint.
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
    // Whole huge pages keep threads from waiting on each other's page faults.
    let step = if bytes >= 32 << 20 { 2 << 20 } else { 512 << 10 };
    let (from, to) = (Shared(from.cast_mut()), Shared(to));
    share(bytes.div_ceil(step), &|tasks| {
        for range in tasks.map(|task| piece(task, step, bytes)) {
            // SAFETY: the ranges are disjoint and inside what the caller vouched for.
            unsafe { to.at(range.start).copy_from_nonoverlapping(from.at(range.start), range.len()) }
        }
    });
}
