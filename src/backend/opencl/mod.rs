//! Runs kernels on an OpenCL device.
//!
//! Each kernel is given a `Division`, which says how work-items divide it. The kernel's code and its division form the
//! key of a memoized program, whose source is rendered only when the key is new.

mod codegen;
mod compile;
mod launch;
#[cfg(forward_opencl)]
mod loader;
mod runtime;
mod template;

pub(crate) use codegen::files::{KernelFile, kernel_file};
pub(crate) use codegen::key::LaunchPlan;
pub(crate) use codegen::scalar::raw_type;
pub(crate) use runtime::buffer::DeviceBuffer;
pub(crate) use runtime::context::Context;
pub(crate) use runtime::discover::discovered;
pub(crate) use runtime::entry::Program;
pub(crate) use runtime::events::marker;
pub(crate) use runtime::group_cap;
pub(crate) use runtime::limits::Limits;
pub(crate) use runtime::limits::Variant;
pub(crate) use runtime::limits::property;
pub(crate) use template::{Epilogue, TemplateLaunch, sum_type};

#[cfg(test)]
thread_local! {
    /// How often this thread has waited for programs.
    pub(crate) static WAITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
    /// While this is `Some`, a launch queues nothing and only adds the source of its tuned program to the list.
    pub(crate) static SOURCES: std::cell::RefCell<Option<Vec<String>>> = const { std::cell::RefCell::new(None) };
    /// The variant of this thread's last launch.
    pub(crate) static LAST_VARIANT: std::cell::Cell<Option<Variant>> = const { std::cell::Cell::new(None) };
}
