//! Builds faster variants of programs on a background thread, while launches go on using the existing ones.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::batch::Order;
use crate::backend::opencl::Context;
use crate::error::Result;

/// After a build that a launch waited for, the background thread pauses for this long. Another such build is likely to
/// follow, and drivers build only one program at a time.
const QUIET: Duration = Duration::from_millis(30);
/// An exiting process waits for the background build in progress. Limiting its kernels, and the instructions in each,
/// keeps that wait short.
const MAX_BATCH: usize = 4;
const MAX_CODE: usize = 256;
/// Background builds are optional, so a burst of new kernels may not queue more than this.
const MAX_QUEUED: usize = 256;
/// During this many first builds, a driver's compiler may still register exit handlers.
const EARLY_BUILDS: usize = 16;

struct BuildQueue {
    orders: VecDeque<(Weak<Context>, Order)>,
    has_thread: bool,
    /// How many threads are waiting for a build.
    waiting: usize,
    /// When the last awaited build ended, not counting hits in the disk cache.
    last_wait: Option<Instant>,
}

static QUEUE: Mutex<BuildQueue> =
    Mutex::new(BuildQueue { orders: VecDeque::new(), has_thread: false, waiting: 0, last_wait: None });

/// Whether the process is exiting. The background thread holds this lock while it builds.
static IS_ENDING: Mutex<bool> = Mutex::new(false);

/// Waits for the background build in progress, and prevents any further one. Drivers crash if their static objects are
/// destroyed during a build.
extern "C" fn stop() {
    QUEUE.lock().orders.clear();
    *IS_ENDING.lock() = true;
}

/// Calls [`stop`] when the main thread ends, which is before any exit handler runs.
struct StopGuard;

impl Drop for StopGuard {
    fn drop(&mut self) {
        stop();
    }
}

thread_local! {
    static STOP_GUARD: StopGuard = const { StopGuard };
}

/// Installs [`StopGuard`] at program start, since the main thread may never use an array itself. [`stop_at_exit`] alone
/// is not enough: a compiler registers exit handlers during a build, and those would run before ours.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: `.init_array` is a list of pointers to C functions, and this one needs nothing that `main` sets up.
#[unsafe(link_section = ".init_array")]
static GUARD_THE_MAIN_THREAD: extern "C" fn() = {
    extern "C" fn guard() {
        // SAFETY: neither call has a precondition.
        let is_main = unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) };
        // In a shared library this runs on whichever thread loads it, which need not be the main one.
        if is_main {
            STOP_GUARD.with(|_| ());
        }
    }
    guard
};

/// Registers [`stop`] to run at exit, whichever thread exits. Handlers run in reverse order of registration, and a
/// compiler registers its own during its first builds, so this is repeated before each of those builds.
fn stop_at_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    static REGISTERED: AtomicUsize = AtomicUsize::new(0);
    if REGISTERED.fetch_add(1, Relaxed) < EARLY_BUILDS {
        atexit(stop);
    }
}

impl Order {
    /// Whether the background thread builds the variants of this kernel.
    fn is_short(&self) -> bool {
        self.key.instrs.len() <= MAX_CODE && self.key.calls.is_empty()
    }

    /// Whether the background thread has been given this program.
    pub(super) fn is_queued(&self) -> bool {
        self.slot.is_queued.load(Relaxed) && self.is_short()
    }
}

impl Context {
    /// Builds programs that a launch is waiting for.
    pub(crate) fn build_now(&self, orders: &[Order]) -> Result<()> {
        #[cfg(test)]
        crate::backend::opencl::WAITS.with(|waits| waits.update(|count| count + 1));
        QUEUE.lock().waiting += 1;
        let suspect = |error: &_| orders.iter().for_each(|order| self.suspect_sm_90a(&order.key, error));
        let compiled = self.fulfil(orders).inspect_err(suspect);
        let mut queue = QUEUE.lock();
        queue.waiting -= 1;
        if compiled? {
            queue.last_wait = Some(Instant::now());
        }
        Ok(())
    }

    /// Queues a program for the background thread, unless it was queued before, the queue is full, or its code is long
    /// or includes a user's snippet. An urgent one goes to the front.
    pub(super) fn build_later(self: &Arc<Self>, order: Order, is_urgent: bool) {
        let mut queue = QUEUE.lock();
        if queue.orders.len() == MAX_QUEUED || order.slot.is_queued.swap(true, Relaxed) || !order.is_short() {
            return;
        }
        if std::thread::current().name() == Some("main") {
            _ = STOP_GUARD.try_with(|_| ());
        }
        let at = if is_urgent { 0 } else { queue.orders.len() };
        queue.orders.insert(at, (Arc::downgrade(self), order));
        // If no thread can be started, the existing programs simply stay in use.
        queue.has_thread = queue.has_thread
            || std::thread::Builder::new().name("ndfuse-specialise".into()).spawn(work).is_ok();
    }
}

fn work() {
    loop {
        let mut queue = QUEUE.lock();
        let Some((owner, _)) = queue.orders.front().cloned() else { return queue.has_thread = false };
        if queue.waiting > 0 || queue.last_wait.is_some_and(|end| end.elapsed() < QUIET) {
            drop(queue);
            std::thread::sleep(QUIET / 4);
            continue;
        }
        let count = queue.orders.iter().take(MAX_BATCH).take_while(|(other, _)| other.ptr_eq(&owner)).count();
        let orders: Vec<Order> = queue.orders.drain(..count).map(|(_, order)| order).collect();
        drop(queue);

        stop_at_exit();
        let is_ending = IS_ENDING.lock();
        if let Some(context) = owner.upgrade().filter(|_| !*is_ending)
            && let Err(error) = context.fulfil(&orders)
        {
            log::warn!("a program could not be specialised, so a slower one stays in use: {error}");
        }
        parking_lot::MutexGuard::unlock_fair(is_ending);
    }
}
