//! Reductions and scans.

mod across;
pub(crate) mod columns;
pub(crate) mod combiner;
pub(crate) mod locate;
pub(crate) mod moments;
pub(crate) mod native;
mod scan_floats;
pub(crate) mod stages;
pub(crate) mod states;
pub(crate) mod tasks;
pub(crate) mod worker;
