//! An n-dimensional array that feels like `ndarray` and runs at the memory speed of a GPU. Views, broadcasts, maps
//! and reductions fuse into generated OpenCL programs. Without a GPU, the same code runs on all cores with SIMD.
//!
//! ```
//! use ndfuse::prelude::*;
//!
//! let x = array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]].to_device(&Device::best())?;
//! let totals = (x.flip(1) * 2.0 + x.row(0)).sum_axis(1); // nothing has run yet
//! assert_eq!(totals.to_vec()?, [18.0, 36.0]); // one kernel
//! # Ok::<(), ndfuse::Error>(())
//! ```
//!
//! Start with [`NdArray`] and [`Device`]. The README and the folder `docs` in the crate's source are the manual,
//! with guides for users of ndarray and NumPy.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

// In pipeline order: a module imports only those above it.
mod dtype;

mod error;
#[cfg(test)]
mod faults;

mod layout;

mod op;

mod ir;

mod memory;

mod backend;

mod device;

mod primitives;

mod graph;

mod schedule;

mod exec;

mod array;

mod choice;

mod formula;

pub mod io;

#[cfg(feature = "linalg")]
pub mod linalg;

pub mod sparse;

pub mod solvers;

pub mod chunked;

#[cfg(feature = "fft")]
pub mod fft;

#[cfg(feature = "opencl")]
pub mod opencl;

pub use half::{bf16, f16};
#[cfg(feature = "mpi")]
pub use mpi;
pub use num_complex::Complex;

pub use crate::array::{
    Bitwise, Element, Evaluate, Expr, Float, Grouped, Inexact, Integer, Masked, Mode, NdArray, Number,
    OpenClCode, Operand, Outputs, Padding, Real, Rng, Rolling, SliceMut, Zip, broadcast_arrays, concatenate,
    einsum, eval, meshgrid, stack,
};
pub use crate::device::Device;
pub use crate::dtype::DType;
pub use crate::error::{Error, Result, checked};
pub use crate::formula::Formula;
pub use crate::layout::{
    Axis, IntoAxes, IntoAxis, IntoIndex, IntoShape, NewAxis, SliceElem, broadcast_shapes,
};
pub use crate::memory::Stats;

/// What most programs need.
///
/// ```
/// use ndfuse::prelude::*;
/// assert_eq!(array![1, 2, 3].slice(s![1..]), NdArray::from_vec(vec![2, 3]));
/// ```
pub mod prelude {
    pub use crate::{Axis, Device, Expr, NdArray, NewAxis, array, s};
}

#[cfg(all(test, feature = "opencl"))]
extern crate self as ndfuse;
#[cfg(all(test, feature = "opencl"))]
mod tests;

/// The examples in the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/laziness.md")]
#[doc = include_str!("../docs/custom-kernels.md")]
#[doc = include_str!("../docs/numpy.md")]
#[doc = include_str!("../docs/ndarray.md")]
#[doc = include_str!("../docs/linear-algebra.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/chunked.md")]
struct Manual;
