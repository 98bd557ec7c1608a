//! Powers and the exponential of square matrices.

use num_traits::ToPrimitive;

use super::batch::{Batch, NOT_FINITE, identities, refuse_any, sides, with_squares};
use super::lu::{Lu, solve};
use super::parts::{abs, real, times};
use crate::{Inexact, NdArray, Result};

/// The degree of the Padé approximant in [`expm`], and the norm up to which it is as accurate as `f64`, by Higham
/// (2005).
const DEGREE: usize = 13;
const MAX_NORM: f64 = 5.37;

/// `a` to the power `n`. A negative `n` gives a power of the inverse.
///
/// # Errors
/// If `a` is not square or not finite; or for a negative `n`, if it is singular.
///
/// ```
/// use ndfuse::{array, linalg::matrix_power};
/// assert_eq!(matrix_power(&array![[1.0, 1.0], [1.0, 0.0]], 10)?, array![[89.0, 55.0], [55.0, 34.0]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn matrix_power<T: Inexact>(a: &NdArray<T>, n: i32) -> Result<NdArray<T>> {
    with_squares("matrix_power", a, |batch, a| {
        let base = match n {
            ..0 => Lu::<T>::of(Batch(a.shape()[..1].into()), &a)?.inverses(&a)?,
            _ => refuse_any(&!a.is_finite(), NOT_FINITE).map(|()| a)?,
        };
        let Some(highest) = n.unsigned_abs().checked_ilog2() else {
            return batch.finish(&identities(&base, [sides(&base)[1]; 2])?);
        };
        batch.finish(&(0..highest).rev().try_fold(base.clone(), |power, bit| {
            let square = power.dot(&power);
            if n.unsigned_abs() >> bit & 1 == 1 { square.dot(&base) } else { square }.eval()
        })?)
    })
}

fn exponential<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    refuse_any(&!a.is_finite(), NOT_FINITE)?;
    if a.is_empty() {
        return Ok(a.clone());
    }
    // Each matrix is halved until its 1-norm is at most `MAX_NORM`, and its exponential is then squared as many times.
    let norms =
        abs(&times(a, &NdArray::scalar(real::<T>(0.25 / sides(a)[1] as f64)))).sum_axis(1).max_axis(1);
    let halvings = norms.log2() + real::<T>((4.0 * sides(a)[1] as f64 / MAX_NORM).log2());
    let halvings = halvings.ceil().maximum(real::<T>(0.0)).insert_axis(1).insert_axis(2).eval()?;
    let a = times(a, &(-&halvings).exp2()).eval()?;

    let mut coefficients = [1.0; DEGREE + 1];
    (1..=DEGREE).for_each(|k| {
        coefficients[k] = coefficients[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64
    });
    let square = a.dot(&a).eval()?;
    let fourth = square.dot(&square).eval()?;
    let (sixth, ones) = (fourth.dot(&square).eval()?, identities(&a, [sides(&a)[1]; 2])?);
    // The sum of the even powers up to the twelfth, with every second coefficient from `first` on.
    let series = |first: usize| {
        let term = |power: &NdArray<T>, k: usize| power * T::lit(coefficients[first + k]);
        let three = |k: usize| term(&square, k + 2) + term(&fourth, k + 4) + term(&sixth, k + 6);
        sixth.dot(&three(6)) + three(0) + term(&ones, 0)
    };
    let (even, odd) = (series(0).eval()?, a.dot(&series(1)).eval()?);
    let mut result = solve(&(&even - &odd), &(even + odd))?;
    for done in 0..halvings.max().item()?.to_u32().expect("the norm is finite") {
        result = halvings.greater(real::<T>(done.into())).if_else(result.dot(&result), &result).eval()?;
    }
    Ok(result)
}

/// The matrix exponential, `Σ aᵏ / k!`, by scaling and squaring.
///
/// # Errors
/// If `a` is not square or not finite.
///
/// ```
/// let turned = ndfuse::linalg::expm(&ndfuse::array![[0.0, -1.0], [1.0, 0.0]])?;
/// assert_eq!(format!("{:.4}", turned.row(1)), "[0.8415, 0.5403]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn expm<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    with_squares("expm", a, |batch, a| batch.finish(&exponential(&a)?))
}
