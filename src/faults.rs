//! Lets tests make allocations, builds and launches fail.

use std::cell::Cell;

use crate::error::{Error, Result};

thread_local! {
    /// How many more steps succeed on this thread. All later ones fail, so retrying does not help.
    pub(crate) static STEPS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Called before each step that can fail.
pub(crate) fn step(action: &'static str) -> Result<()> {
    match STEPS_LEFT.replace(STEPS_LEFT.get().saturating_sub(1)) {
        0 if action == "allocate" => Err(Error::out_of_memory("injected", 1)),
        0 => Err(Error::Driver { device: "injected".into(), action, status: String::new() }),
        _ => Ok(()),
    }
}
