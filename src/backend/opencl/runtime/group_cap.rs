//! Retries with smaller work-groups when a driver refuses a size that its device allows in general.
//!
//! Only a launch reveals a kernel's true limit, since Rusticl runs far larger groups than it reports for a kernel. The
//! group size decides what fuses, so the remaining work is planned again under a cap. The cap is lifted when that work
//! ends, so that one kernel's limit does not change the order of another's sums. Running the same work again later
//! costs only one more refused launch.

use std::cell::Cell;

use crate::error::Result;

/// A cap that no device reaches.
const NONE: usize = 1 << 30;

thread_local! {
    static CAP: Cell<usize> = const { Cell::new(NONE) };
    /// The cap to retry with, if the last launch was refused.
    static WANTED: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The most work-items per group that this thread plans for.
#[inline]
pub(crate) fn current() -> usize {
    CAP.get()
}

/// Notes that a group of `size` was refused for a kernel whose limit the driver gives as `reported`.
pub(crate) fn note_refusal(size: usize, reported: Option<usize>) {
    let most = reported.filter(|limit| (1..size).contains(limit)).unwrap_or(size / 2);
    WANTED.set(most.checked_ilog2().map(|log| 1 << log));
}

/// Runs `work`, and repeats it with smaller groups for as long as the driver refuses their size. `work` must be safe to
/// repeat after a failure.
#[inline]
pub(crate) fn with_retries<R>(mut work: impl FnMut() -> Result<R>) -> Result<R> {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            CAP.set(self.0);
        }
    }
    let _restore = Restore(current());
    loop {
        let outcome = work();
        match WANTED.take() {
            Some(cap) if outcome.is_err() && cap < current() => {
                log::debug!("a group was too large for its kernel; trying groups of {cap}");
                CAP.set(cap);
            }
            _ => return outcome,
        }
    }
}
