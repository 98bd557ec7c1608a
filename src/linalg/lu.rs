//! LU with partial pivoting, and the solves, inverses and determinants built on it.

use std::fmt;

use super::backend;
use super::batch::{
    Batch, NOT_FINITE, SINGULAR, diagonals, first, identities, refusal, sides, solved, with_squares,
};
use super::parts::{abs, phase, times};
use super::triangle::{Diagonal, Triangle};
use crate::array::Working;
use crate::{Inexact, NdArray, Number, Result};

/// The LU factorisation of square matrices, kept for solving with. `l u` is the matrix with its rows permuted.
///
/// A singular matrix is no error here, nor is one that is not finite: its solutions are NaN.
///
/// ```
/// use ndfuse::{array, linalg::Lu};
/// let a = array![[1.0, 2.0], [4.0, 4.0]];
/// let lu = Lu::new(&a)?;
/// assert_eq!(a.select(0, &lu.permutation()), lu.l().dot(&lu.u()));
/// assert_eq!(lu.solve(&array![3.0, 8.0]), array![1.0, 1.0]);
/// assert!(!lu.is_singular().item()?);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Lu<T: Inexact> {
    batch: Batch,
    /// `u` on and above the diagonal, and `l` below it.
    factors: NdArray<Working<T>>,
    pivots: NdArray<u32>,
    order: NdArray<u32>,
}

/// [`Lu`] has an example of these methods.
impl<T: Inexact> Lu<T> {
    /// Factors `a`.
    ///
    /// # Errors
    /// If `a` is not square, or the computation fails, for example for lack of memory.
    pub fn new(a: &NdArray<T>) -> Result<Lu<T>> {
        with_squares("Lu", a, |batch, a| Lu::of(batch, &a))
    }

    pub(super) fn of(batch: Batch, a: &NdArray<Working<T>>) -> Result<Lu<T>> {
        let (factors, [pivots, order]) = backend::lu(a)?;
        Ok(Lu { batch, factors, pivots, order })
    }

    /// For each pivot, whether it is zero or not finite. Any NaN or infinity in a matrix reaches one of its pivots.
    fn bad_pivots(&self) -> NdArray<bool> {
        let pivots = diagonals(&self.factors);
        !(pivots.is_finite() & pivots.cast::<bool>())
    }

    /// Fails for the first matrix of `a` that has one of `bad_pivots`.
    fn refuse(&self, a: &NdArray<Working<T>>, bad_pivots: &NdArray<bool>) -> Result<()> {
        let Some(matrix) = first(bad_pivots)? else { return Ok(()) };
        let is_finite = |x: &NdArray<Working<T>>| x.index_axis(0, matrix).is_finite().all().item();
        let reason = match () {
            _ if !is_finite(a)? => NOT_FINITE,
            _ if !is_finite(&self.factors)? => "overflows in its factors",
            _ => SINGULAR,
        };
        Err(refusal(matrix, reason))
    }

    /// For each matrix, whether it has a pivot of exactly zero, or is not finite. One that is only nearly singular is
    /// found by [`cond`](super::cond).
    #[must_use]
    pub fn is_singular(&self) -> NdArray<bool> {
        self.factors.compose("is_singular", &[], || self.batch.shaped(&self.bad_pivots().any_axis(1)))
    }

    /// The lower triangular factor, with ones on its diagonal.
    #[must_use]
    pub fn l(&self) -> NdArray<T> {
        let ones = || identities(&self.factors, [sides(&self.factors)[1]; 2]);
        self.factors.compose("l", &[], || self.batch.shaped(&(self.factors.tril(-1) + ones()?)))
    }

    /// The upper triangular factor.
    #[must_use]
    pub fn u(&self) -> NdArray<T> {
        self.factors.compose("u", &[], || self.batch.shaped(&self.factors.triu(0)))
    }

    /// The permutation of the rows: row `i` of `l u` is row `permutation[i]` of the matrix.
    #[must_use]
    pub fn permutation(&self) -> NdArray<i64> {
        self.order.compose("permutation", &[], || self.batch.shaped(&self.order))
    }

    /// The solution of `a x = b`, where `b` is as for [`solve`].
    ///
    /// # Panics
    /// If the shape of `b` does not match the matrices.
    #[must_use]
    #[track_caller]
    pub fn solve(&self, b: &NdArray<T>) -> NdArray<T> {
        solved(b, || self.solution(b, true))
    }

    fn solution(&self, b: &NdArray<T>, marks_bad: bool) -> Result<NdArray<T>> {
        self.batch.solve_with("solve", [sides(&self.factors)[1]; 2], b, |spread, b| {
            let permuted = b.take_along_axis(1, &spread.of(&self.order)?.cast().insert_axis(2));
            let x = substitute(&spread.of(&self.factors)?, &permuted)?;
            if !marks_bad {
                return Ok(x);
            }
            let is_bad = spread.of(&self.bad_pivots().any_axis(1))?;
            Ok(is_bad.insert_axis(1).insert_axis(2).if_else(<Working<T>>::lit(f64::NAN), x))
        })
    }

    /// The inverses of `a`, which must be the matrices that `self` was factored from.
    pub(super) fn inverses(&self, a: &NdArray<Working<T>>) -> Result<NdArray<Working<T>>> {
        let permuted = self.order.insert_axis(2).equal(NdArray::range(0, sides(a)[1] as u32, 1));
        let inverses = substitute(&self.factors, &permuted.cast())?;
        self.refuse(a, &self.bad_pivots()).map(|()| inverses)
    }

    /// The sign or phase of each determinant of `a`, and the magnitudes of its pivots.
    #[expect(clippy::type_complexity)]
    fn determinant(
        &self,
        a: &NdArray<Working<T>>,
    ) -> Result<(NdArray<Working<T>>, NdArray<<Working<T> as Inexact>::Part>)> {
        let pivots = diagonals(&self.factors);
        self.refuse(a, &!pivots.is_finite())?;
        let is_swapped = self.pivots.not_equal(NdArray::range(0, sides(a)[1] as u32, 1));
        let sign = phase(&is_swapped.if_else(-phase(&pivots), phase(&pivots)).product_axis(1));
        Ok((pivots.cast::<bool>().all_axis(1).if_else(sign, <Working<T>>::lit(0.0)), abs(&pivots)))
    }
}

fn substitute<T: Inexact>(factors: &NdArray<T>, permuted: &NdArray<T>) -> Result<NdArray<T>> {
    backend::solve_triangular(
        factors,
        &[(Triangle::Lower, Diagonal::Ones), (Triangle::Upper, Diagonal::Stored)],
        permuted,
    )
}

impl<T: Inexact> fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lu")
            .field("l", &self.l())
            .field("u", &self.u())
            .field("permutation", &self.permutation())
            .finish()
    }
}

/// Solves `a x = b`. With one axis, `b` is a vector. Otherwise its columns are the right-hand sides, and its batch
/// broadcasts with that of `a`.
///
/// # Errors
/// If `a` is not square, its shape does not match that of `b`, it is not finite, it has a pivot of exactly zero, or its
/// factors overflow.
///
/// ```
/// use ndfuse::{array, linalg::solve};
/// assert_eq!(solve(&array![[2.0, 4.0], [1.0, 3.0]], &array![10.0, 7.0])?, array![1.0, 2.0]);
/// assert!(solve(&array![[1.0, 2.0], [2.0, 4.0]], &array![1.0, 1.0]).is_err());
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn solve<T: Inexact>(a: &NdArray<T>, b: &NdArray<T>) -> Result<NdArray<T>> {
    with_squares("solve", a, |batch, a| {
        // A matrix on the host goes to its right-hand side's device before it is factored.
        let a = if a.device().is_host() { a.to_device(&b.device())? } else { a };
        let lu = Lu::of(batch, &a)?;
        let x = lu.solution(b, false)?;
        lu.refuse(&a, &lu.bad_pivots()).map(|()| x)
    })
}

/// The inverse. To solve a system, [`solve`] is quicker and more accurate.
///
/// # Errors
/// As for [`solve`].
///
/// ```
/// use ndfuse::{array, linalg::inv};
/// assert_eq!(inv(&array![[2.0, 1.0], [1.0, 1.0]])?, array![[1.0, -1.0], [-1.0, 2.0]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[doc(alias = "inverse")]
pub fn inv<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    with_squares("inv", a, |batch, a| batch.finish(&Lu::<T>::of(batch.clone(), &a)?.inverses(&a)?))
}

/// The determinant. For a large matrix it often overflows or underflows, which [`slogdet`] avoids.
///
/// # Errors
/// If `a` is not square or not finite, or its LU factors overflow.
///
/// ```
/// use ndfuse::{array, linalg::det};
/// assert_eq!(det(&array![[1.0, 2.0], [4.0, 4.0]])?.item()?, -4.0);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn det<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    with_squares("det", a, |batch, a| {
        let (sign, sizes) = Lu::<T>::of(batch.clone(), &a)?.determinant(&a)?;
        batch.finish(&times(&sign, &sizes.product_axis(1)))
    })
}

/// The determinant's sign or phase, and the natural logarithm of its magnitude. For a singular matrix they are 0 and
/// −∞.
///
/// # Errors
/// As for [`det`].
///
/// ```
/// use ndfuse::{array, linalg::slogdet};
/// let (sign, log) = slogdet(&array![[0.0, 1e300], [1e300, 0.0]])?;
/// assert_eq!(format!("{sign} {log:.2}"), "-1 1381.55");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn slogdet<T: Inexact>(a: &NdArray<T>) -> Result<(NdArray<T>, NdArray<T::Part>)> {
    with_squares("slogdet", a, |batch, a| {
        let (sign, sizes) = Lu::<T>::of(batch.clone(), &a)?.determinant(&a)?;
        Ok((batch.finish(&sign)?, batch.finish(&sizes.ln().sum_axis(1))?))
    })
}
