//! Bounds checks of indices, which a device makes without the host waiting for them.
//!
//! A check is attached to a buffer, and passes on to every buffer computed from that one. Whatever reads
//! such a buffer looks at the verdict first.

use std::sync::Arc;

use parking_lot::Mutex;

use super::storage::{Bounds, Buffer, CheckState, DeferredCheck};
use crate::dtype::DType;
use crate::error::{Error, Result};

/// When a buffer has more open checks than this, the host waits for their verdicts, which keeps the list short.
const MAX_OPEN: usize = 32;

impl Bounds {
    /// Turns a check's status into a result. The status is zero if all indices are in range, and otherwise the bits of
    /// one that is not.
    pub fn judge(&self, status: u64) -> Result<()> {
        let (Bounds { operation, shape, axis }, index) = (self.clone(), status.cast_signed().into());
        if status == 0 { Ok(()) } else { Err(Error::IndexOutOfRange { operation, index, axis, shape }) }
    }
}

impl DeferredCheck {
    fn verdict(&self) -> Result<()> {
        let mut state = self.0.lock();
        let verdict = match &*state {
            CheckState::Closed(verdict) => return verdict.clone(),
            CheckState::Open(status, bounds) => match status.element(DType::U64, 0) {
                Ok(status) => bounds.judge(status.parts[0]),
                Err(error @ Error::IndexOutOfRange { .. }) => Err(error),
                Err(error) => return Err(error),
            },
        };
        *state = CheckState::Closed(verdict.clone());
        verdict
    }
}

impl Buffer {
    pub(super) fn add_check(&self, status: &Buffer, bounds: &Bounds) {
        let check = DeferredCheck(Mutex::new(CheckState::Open(status.clone(), bounds.clone())));
        self.checks().0.get_or_init(Box::default).lock().push(Arc::new(check));
    }

    /// Adds the checks of `input`, a buffer that this one was computed from.
    #[inline]
    pub(crate) fn inherit_checks(&self, input: &Buffer) {
        let Some(theirs) = input.checks().0.get().map(|checks| checks.lock().clone()) else { return };
        let mut own = self.checks().0.get_or_init(Box::default).lock();
        for check in theirs {
            if !own.iter().any(|known| Arc::ptr_eq(known, &check)) {
                own.push(check);
            }
        }
        if own.len() > MAX_OPEN {
            // One failed check is enough to keep. A check whose status cannot be read now stays open.
            let is_bad =
                |check: &&Arc<DeferredCheck>| matches!(check.verdict(), Err(Error::IndexOutOfRange { .. }));
            match own.iter().find(is_bad).cloned() {
                Some(bad) => *own = vec![bad],
                None => own.retain(|check| check.verdict().is_err()),
            }
        }
    }

    /// Drops the buffer's checks, after it has been overwritten with elements that do not depend on them.
    pub(crate) fn forget_checks(&self) {
        if let Some(checks) = self.checks().0.get() {
            checks.lock().clear();
        }
    }

    #[inline]
    pub(crate) fn has_checks(&self) -> bool {
        self.checks().0.get().is_some()
    }

    /// Waits for the buffer's checks, and returns the error of the first that failed.
    #[inline]
    pub(crate) fn verify(&self) -> Result<()> {
        let Some(checks) = self.checks().0.get() else { return Ok(()) };
        let open = checks.lock().clone();
        open.iter().try_for_each(|check| check.verdict())?;
        checks.lock().clear();
        Ok(())
    }
}
