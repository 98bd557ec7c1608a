//! Triangular systems.

use super::backend;
use super::batch::{NOT_FINITE, SINGULAR, diagonals, first, refusal, sides, with_squares};
use super::triangle::{Diagonal, Triangle};
use crate::{Inexact, NdArray, Result};

/// Solves `a x = b`, taking only one triangle of `a`. `b` is as for [`solve`](super::solve).
///
/// # Errors
/// If `a` is not square, its shape does not match that of `b`, or its triangle has a zero on the diagonal or an element
/// that is not finite.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::linalg::{Triangle, solve_triangular};
/// let a = array![[2.0, 9.0], [1.0, 4.0]];
/// assert_eq!(solve_triangular(&a, &array![2.0, 9.0], Triangle::Lower)?, array![1.0, 2.0]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn solve_triangular<T: Inexact>(
    a: &NdArray<T>,
    b: &NdArray<T>,
    triangle: Triangle,
) -> Result<NdArray<T>> {
    const NAME: &str = "solve_triangular";
    with_squares(NAME, a, |batch, a| {
        let x = batch.solve_with(NAME, [sides(&a)[1]; 2], b, |spread, b| {
            backend::solve_triangular(&spread.of(&a)?, &[(triangle, Diagonal::Stored)], &b)
        })?;
        let taken = if triangle == Triangle::Lower { a.tril(0) } else { a.triu(0) };
        let is_finite = taken.is_finite().all_axis([1, 2]);
        match first(&(!&is_finite | !diagonals(&a).cast::<bool>().all_axis(1)))? {
            Some(matrix) => Err(refusal(matrix, if is_finite.get(matrix)? { SINGULAR } else { NOT_FINITE })),
            None => Ok(x),
        }
    })
}
