//! The integration tests, in one binary because linking is slow.
//!
//! Tests of values run on the host and on every OpenCL device, against references that share no code
//! with the engine. Tests of counters run in a process of their own.

mod accuracy;
mod aggregates;
mod allocator;
mod api;
mod chains;
mod chunked;
// Loom switches stacks in a way that MinGW cannot unwind.
#[cfg(not(all(windows, target_env = "gnu")))]
mod claims;
mod columns;
mod complex;
mod correlate;
#[cfg(feature = "opencl")]
mod drivers;
mod extremes;
mod failures;
mod files;
mod floats;
mod formula;
mod functions;
mod fusion;
mod fuzz;
mod gathers;
mod integers;
mod krylov;
mod layouts;
#[cfg(feature = "linalg")]
mod linalg;
mod loops;
mod model;
mod narrow;
#[cfg(all(feature = "fft", feature = "npz"))]
mod numpy;
#[cfg(feature = "opencl")]
mod opencl;
mod opencl_code;
mod products;
mod programs;
mod races;
mod random;
mod ranges;
mod reductions;
mod retention;
mod same_bits;
mod selections;
mod shortage;
mod small;
mod soak;
mod solvers;
mod sorts;
mod sparse;
#[cfg(feature = "npz")]
mod statistics;
mod structure;
mod support;
mod threads;
#[cfg(feature = "fft")]
mod transforms;
mod writes;
