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
//! This page is a tour. The [guides](guide) go deeper, and have tables for users of [ndarray](guide::ndarray) and
//! [NumPy](guide::numpy). Build with `--release`: unoptimised, the host engine is up to some hundred times slower.
//!
//! # Making arrays
//!
//! An [`NdArray<T>`] has up to 32 axes, and elements that are `bool`, integers, floats of 16 to 64 bits, or complex.
//! The number of axes is not part of its type.
//!
//! ```
//! # use ndfuse::prelude::*;
//! let written = array![[1.0, 2.0], [3.0, 4.0]];
//! let from_data = NdArray::from_shape_vec((2, 2), vec![1.0, 2.0, 3.0, 4.0])?; // takes over the Vec
//! let generated = NdArray::linspace(1.0, 4.0, 4).reshape((2, 2))?; // needs no memory until it is stored
//! assert!(written == from_data && written == generated);
//!
//! let noise = ndfuse::Rng::seed(7).normal((2, 2), 0.0f32, 1.0);
//! assert_eq!(noise.shape(), [2, 2]);
//! # Ok::<(), ndfuse::Error>(())
//! ```
//!
//! Arrays also come from [files](guide::files): NumPy's, model weights, tables and pictures.
//!
//! # Views
//!
//! Slices, transposes, flips and broadcasts share their parent's elements, and are arrays like any other. Arrays are
//! values: cloning takes constant time, and a write never changes another array. So to change part of an array, call
//! [`set_slice`](NdArray::set_slice) or [`slice_mut`](NdArray::slice_mut) on that array, not on a view of it.
//!
//! ```
//! # use ndfuse::prelude::*;
//! let mut a = array![[1, 2, 3], [4, 5, 6]];
//! let corner = a.slice(s![.., 1..]).t();
//! a.set_slice(s![0, ..], 0);
//! assert_eq!(a, array![[0, 0, 0], [4, 5, 6]]);
//! assert_eq!(corner, array![[2, 5], [3, 6]]);
//! ```
//!
//! # Expressions
//!
//! Operators and methods broadcast as in NumPy, and are lazy: they check shapes at once, but run only when elements are
//! wanted, [fused](guide::laziness) into as few kernels as possible. Types never promote; [`cast`](NdArray::cast)
//! instead, which fuses too. A reduction gives an array with no axes, which [`item`](NdArray::item) reads.
//!
//! ```
//! # use ndfuse::prelude::*;
//! let points = array![[0.0f32, 0.0], [3.0, 4.0], [9.0, 9.0]];
//! let centres = array![[1.0, 1.0], [8.0, 8.0]];
//! let nearest = (points.insert_axis(1) - centres).powi(2).sum_axis(2).argmin_axis(1); // the differences are never stored
//! assert_eq!(nearest.to_vec()?, [0, 0, 1]);
//!
//! // The closure is called once, with an `Expr`, to record what it does.
//! let clipped = points.mapv(|v| v.greater(5.0).if_else(5.0, v));
//! assert_eq!(clipped.sum().item()?, 17.0);
//! # Ok::<(), ndfuse::Error>(())
//! ```
//!
//! # Loops
//!
//! Write a loop the obvious way. Pending work runs automatically before it grows large, buffers that nothing else holds
//! are overwritten in place, and each iteration reuses the compiled programs of the previous one.
//!
//! ```
//! # use ndfuse::prelude::*;
//! let mut rod = NdArray::<f32>::zeros(5);
//! rod.set(4, 1.0)?;
//! for _ in 0..200 {
//!     rod.set_slice(s![1..-1], (rod.slice(s![..-2]) + rod.slice(s![2..])) * 0.5);
//! }
//! assert!((rod.get(2)? - 0.5).abs() < 1e-6);
//! # Ok::<(), ndfuse::Error>(())
//! ```
//!
//! # Devices
//!
//! Data starts on the host, and [`to_device`](NdArray::to_device) moves it. Work on a host array and a device array
//! runs on the device. [`Device::best`] is a GPU if there is one that passes a check of its driver, and otherwise the
//! host.
//!
//! ```
//! # use ndfuse::prelude::*;
//! let device = Device::best();
//! let x = array![1.0f32, 2.0].to_device(&device)?;
//! let y = x.exp() * array![1.0, -1.0];
//! assert_eq!(y.device(), device);
//! assert_eq!(y.to_host()?, array![1.0, 2.0].exp() * array![1.0, -1.0]); // math functions give the same bits everywhere
//! # Ok::<(), ndfuse::Error>(())
//! ```
//!
//! For a file that is larger than memory, several devices at once, or a cluster, see [`chunked`].
//!
//! # Errors
//!
//! A call that runs work, touches files or takes outside data returns a [`Result`]; running out of memory is such an
//! error. A wrong shape or axis panics at your line, as in ndarray, unless you ask for an error with [`checked`].
//!
//! ```
//! # use ndfuse::prelude::*;
//! let (a, b) = (array![1, 2, 3], array![1, 2]);
//! let error = ndfuse::checked(|| (&a + &b).to_vec()).unwrap_err();
//! assert_eq!(error.to_string(), "add: shapes [3] and [2] do not fit together");
//! ```
//!
//! # Features
//!
//! OpenCL devices, fast matrix products, Fourier transforms and .npz archives are on by default. `linalg` adds
//! decompositions, and `csv`, `image`, `safetensors` and `zarr` add those file formats. `full` is every feature that
//! needs no system package, which is all but `mpi` and `link-opencl`. [The whole list](guide::devices#building) has the
//! rest, and each item's documentation names the feature that it needs.

#![cfg_attr(docsrs, feature(doc_cfg))]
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

#[cfg(any(doc, doctest))]
pub mod guide;

/// The README's example is a test too.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
