//! Smaller groups, for kernels that a driver will not run with as many work-items as their device allows.
//!
//! Only a launch shows this, since Rusticl runs far larger groups than it reports for a kernel. The size of a group
//! decides what fuses, so the work that is left is planned again, under a cap. The cap ends with that work, so that one
//! kernel does not change how another adds up. A later attempt costs only a refused launch.

use std::cell::Cell;

use crate::error::Result;

/// A cap that no device reaches.
const NONE: usize = 1 << 30;

thread_local! {
    static CAP: Cell<usize> = const { Cell::new(NONE) };
    /// The cap that the last launch asks for, if it was refused.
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

/// Runs `work`, which must be safe to repeat after a failure, with ever smaller groups while they are refused.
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
