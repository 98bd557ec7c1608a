//! Runs pending work, and keeps it from piling up.

mod defer;
mod evaluate;
mod explain;
mod flush;
mod primitives;
mod retention;
mod run;
mod small;
mod views;

pub(crate) use defer::{defer, defer_at};
pub(crate) use evaluate::{evaluate, evaluate_all};
pub(crate) use explain::explain;
pub(crate) use primitives::{invoke, invoke_all, is_narrowed};
pub(crate) use small::write_now;
#[cfg(feature = "opencl")]
pub(crate) use views::write_into;
pub(crate) use views::{
    converted, copy, dense, detached, make_exclusive, readable, ready, standard, to_device,
};
