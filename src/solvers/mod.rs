//! Iterative solvers, written against the public array API alone. They run wherever their inputs are.

mod cg;
mod nmf;
mod operator;

use std::sync::Arc;

pub use cg::{CgOptions, Solution, cg, mixed_precision_cg};
pub use nmf::{Nmf, NmfOptions, nmf};
pub use operator::{Jacobi, LinearOperator};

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
    /// The matrix or the preconditioner is not positive definite, or a number was not finite.
    Breakdown,
}

/// Is given the iterations so far and the relative error.
type Progress = Option<Arc<dyn Fn(usize, f64) + Send + Sync>>;

/// The value of an array with one element.
fn number<T: crate::Float>(array: &crate::NdArray<T>) -> crate::Result<f64> {
    Ok(array.item()?.to_f64().expect("a float fits f64"))
}

/// A power of two near the largest magnitude in `array`, or that itself if it is zero or not finite. Dividing
/// by it is exact, and keeps squares in range.
fn magnitude<T: crate::Float>(array: &crate::NdArray<T>) -> crate::Result<f64> {
    let largest = if array.is_empty() { 0.0 } else { number(&array.abs().max())? };
    Ok(if largest > 0.0 && largest.is_finite() { libm::ldexp(1.0, libm::ilogb(largest)) } else { largest })
}
