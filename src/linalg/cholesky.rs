//! The Cholesky factorisation.

use std::fmt;

use super::backend;
use super::batch::{Batch, NOT_FINITE, diagonals, first, refusal, sides, with_squares};
use super::parts::adjoint;
use super::triangle::{Diagonal, Triangle};
use crate::array::Working;
use crate::{Inexact, NdArray, Number, Result};

/// The factor `l` of Hermitian positive definite matrices, with `a = l lᴴ`, kept for solving with. It takes half the
/// work of [`Lu`](super::Lu).
///
/// A matrix that has no such factor is no error here: its factor and its solutions are NaN.
///
/// ```
/// use ndfuse::{array, linalg::Cholesky, s};
/// let factor = Cholesky::new(&array![[[4.0, 2.0], [2.0, 10.0]], [[1.0, 2.0], [2.0, 1.0]]])?;
/// assert_eq!(factor.is_positive_definite(), array![true, false]);
/// assert_eq!(factor.l().slice(s![0]), array![[2.0, 0.0], [1.0, 3.0]]);
/// assert_eq!(factor.solve(&array![6.0, 12.0]).to_string(), "[[1, 1],\n [NaN, NaN]]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Cholesky<T: Inexact> {
    batch: Batch,
    /// Only the lower triangle is meaningful.
    factor: NdArray<Working<T>>,
}

/// [`Cholesky`] has an example of these methods.
impl<T: Inexact> Cholesky<T> {
    /// Factors `a`, of which only the lower triangle is read.
    ///
    /// # Errors
    /// If `a` is not square, or the computation fails, for example for lack of memory.
    pub fn new(a: &NdArray<T>) -> Result<Cholesky<T>> {
        with_squares("Cholesky", a, Cholesky::of)
    }

    fn of(batch: Batch, a: NdArray<Working<T>>) -> Result<Cholesky<T>> {
        Ok(Cholesky { batch, factor: backend::cholesky(&a)? })
    }

    /// For each matrix, whether its factor exists. Any NaN or infinity in the triangle reaches the factor's diagonal,
    /// so only the diagonal is tested.
    fn is_sound(&self) -> NdArray<bool> {
        diagonals(&self.factor).is_finite().all_axis(1)
    }

    fn or_nan(is_sound: &NdArray<bool>, x: NdArray<Working<T>>) -> NdArray<Working<T>> {
        is_sound.insert_axis(1).insert_axis(2).if_else(x, <Working<T>>::lit(f64::NAN))
    }

    /// For each matrix, whether it is positive definite and finite.
    #[must_use]
    pub fn is_positive_definite(&self) -> NdArray<bool> {
        self.factor.compose("is_positive_definite", &[], || self.batch.shaped(&self.is_sound()))
    }

    /// The lower triangular factor, whose diagonal is real and above zero.
    #[must_use]
    pub fn l(&self) -> NdArray<T> {
        self.factor
            .compose("l", &[], || self.batch.shaped(&Self::or_nan(&self.is_sound(), self.factor.tril(0))))
    }

    /// The solution of `a x = b`, where `b` is as for [`solve`](super::solve).
    ///
    /// # Panics
    /// If the shape of `b` does not match the matrices.
    #[must_use]
    #[track_caller]
    pub fn solve(&self, b: &NdArray<T>) -> NdArray<T> {
        super::batch::solved(b, || {
            self.batch.solve_with("solve", [sides(&self.factor)[1]; 2], b, |spread, b| {
                let solve = |t: &_, triangle, b: &_| {
                    backend::solve_triangular(&spread.of(t)?, &[(triangle, Diagonal::Stored)], b)
                };
                let x = solve(
                    &adjoint(&self.factor),
                    Triangle::Upper,
                    &solve(&self.factor, Triangle::Lower, &b)?,
                )?;
                Ok(Self::or_nan(&spread.of(&self.is_sound())?, x))
            })
        })
    }
}

impl<T: Inexact> fmt::Debug for Cholesky<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cholesky").field("l", &self.l()).finish()
    }
}

/// The lower triangular `l` with `a = l lᴴ`. Only the lower triangle of `a` is read.
///
/// # Errors
/// If `a` is not square, not positive definite or not finite.
///
/// ```
/// use ndfuse::{array, linalg::cholesky};
/// assert_eq!(cholesky(&array![[4.0, 2.0], [2.0, 10.0]])?, array![[2.0, 0.0], [1.0, 3.0]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn cholesky<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    with_squares("cholesky", a, |batch, a| {
        let Cholesky::<T> { batch, factor } = Cholesky::of(batch, a.clone())?;
        let l = batch.finish(&factor.tril(0))?;
        let Some(matrix) = first(&!diagonals(&factor).is_finite())? else { return Ok(l) };
        let is_finite = a.index_axis(0, matrix).tril(0).is_finite().all().item()?;
        Err(refusal(matrix, if is_finite { "is not positive definite" } else { NOT_FINITE }))
    })
}
