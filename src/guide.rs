//! The manual, whose pages are also the files in the folder `docs`.

// Each page ends with the targets of its links, as files. Those given here come first, and so are the ones that count.

/// Coming from ndarray: what differs, and what each function is called.
///
#[doc = include_str!("../docs/ndarray.md")]
pub mod ndarray {}

/// Coming from NumPy: what differs, and what each function is called.
///
/// [laziness.md]: crate::guide::laziness
/// [numerics.md]: crate::guide::numerics
#[doc = include_str!("../docs/numpy.md")]
pub mod numpy {}

/// When work runs, what fuses, and what loops and writes cost.
///
/// [linear-algebra.md]: crate::guide::linear_algebra
#[doc = include_str!("../docs/laziness.md")]
pub mod laziness {}

/// What each operation means, and which give the same bits everywhere.
///
#[doc = include_str!("../docs/numerics.md")]
pub mod numerics {}

/// Products, convolution, decompositions, sparse matrices and solvers.
///
/// [files.md]: crate::guide::files
#[doc = include_str!("../docs/linear-algebra.md")]
pub mod linear_algebra {}

/// NumPy's files, model weights, tables, pictures and sparse matrices.
///
/// [chunked.md]: crate::guide::chunked
/// [limits.md]: crate::guide::limits
#[doc = include_str!("../docs/files.md")]
pub mod files {}

/// Files larger than memory, several devices, and MPI.
///
#[doc = include_str!("../docs/chunked.md")]
pub mod chunked {}

/// Formulas from text, inline OpenCL C, and sharing a context.
///
/// [limits.md]: crate::guide::limits
#[doc = include_str!("../docs/custom-kernels.md")]
pub mod custom_kernels {}

/// Choosing a device; drivers, features, settings and the disk cache.
///
/// [architecture.md]: crate::guide::architecture
/// [chunked.md]: crate::guide::chunked
/// [files.md]: crate::guide::files
/// [limits.md]: crate::guide::limits
#[doc = include_str!("../docs/devices.md")]
pub mod devices {}

/// Stated limits, how time and memory grow, and what has been tested.
///
/// [laziness.md]: crate::guide::laziness
#[doc = include_str!("../docs/limits.md")]
pub mod limits {}

/// Benchmarks, with their method and hardware.
///
#[doc = include_str!("../docs/performance.md")]
pub mod performance {}

/// How the crate works, and how it is tested.
///
#[doc = include_str!("../docs/architecture.md")]
pub mod architecture {}
