//! Iterative solvers, written as ordinary array operations. They run wherever their inputs are.

mod bicgstab;
mod cg;
#[cfg(feature = "linalg")]
mod eigsh;
mod gmres;
mod nmf;
mod operator;
mod options;
mod restarts;

use std::sync::Arc;

pub use bicgstab::bicgstab;
pub use cg::{cg, mixed_precision_cg};
#[cfg(feature = "linalg")]
pub use eigsh::{Which, eigsh};
pub use gmres::gmres;
pub use nmf::{Nmf, NmfOptions, nmf};
pub use operator::{Jacobi, LinearOperator};
pub use options::{CgOptions, KrylovOptions, Solution};

/// Why a solver stopped.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{CgOptions, Stop, cg};
/// let indefinite = array![[1.0, 0.0], [0.0, -1.0]];
/// let solution = cg(&indefinite, &array![1.0, 1.0], &CgOptions::default())?;
/// assert_eq!((solution.converged, solution.stop), (false, Stop::Breakdown));
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The error is within the tolerance.
    Tolerance,
    /// The error has stopped falling.
    Stagnation,
    /// All the iterations allowed have been used.
    IterationLimit,
    /// The method cannot go on: a number was not finite or a divisor was zero, or for conjugate gradients the matrix or
    /// the preconditioner is not positive definite.
    Breakdown,
}

/// A callback that is given the iterations so far and the relative error.
type Progress = Option<Arc<dyn Fn(usize, f64) + Send + Sync>>;

/// The value of an array with one element.
fn number<T: crate::Float>(array: &crate::NdArray<T>) -> crate::Result<f64> {
    Ok(array.item()?.to_f64().expect("a float fits f64"))
}

/// A power of two near the largest magnitude in `array`, or that magnitude itself if it is zero or not finite. Dividing
/// by the power is exact, and keeps squares in range.
fn magnitude<T: crate::Float>(array: &crate::NdArray<T>) -> crate::Result<f64> {
    let largest = if array.is_empty() { 0.0 } else { number(&array.abs().max())? };
    Ok(if largest > 0.0 && largest.is_finite() { libm::ldexp(1.0, libm::ilogb(largest)) } else { largest })
}

/// The Euclidean norm, without overflow or underflow in the squares.
fn norm<T: crate::Float>(x: &crate::NdArray<T>) -> crate::Result<f64> {
    number(&x.cast::<Summed<T>>().norm_l2())
}

/// `f32` for a half, whose sums would overflow, and else `T`.
type Summed<T> = <crate::array::Working<T> as crate::Inexact>::Part;
