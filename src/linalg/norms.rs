//! Norms of vectors and matrices, and the condition number.

use super::batch::with_matrices;
use super::parts::{abs, over};
use super::svd::{Vectors, decompose};
use crate::array::{Working, composite};
use crate::{Error, Float, Inexact, IntoAxes, NdArray, Result, s};

/// A norm of matrices. See [`matrix_norm`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The root of the sum of the squared magnitudes.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The largest sum of a column's magnitudes.
    One,
    /// The largest singular value.
    Two,
    /// The largest sum of a row's magnitudes.
    Infinity,
}

/// The largest of `sizes` along `axes`, or 0 if there are none.
fn largest<R: Float>(sizes: &NdArray<R>, axes: &[usize]) -> NdArray<R> {
    if sizes.is_empty() { sizes.sum_axis(axes) } else { sizes.max_axis(axes) }
}

fn p_norm<R: Float>(sizes: &NdArray<R>, axes: &[usize], p: f64) -> Result<NdArray<R>> {
    let least = || sizes.reduce_axis(axes, R::infinity(), |a, b| a.minimum(b));
    Ok(match p {
        0.0 => sizes.count_nonzero_axis(axes).cast(),
        1.0 => sizes.sum_axis(axes),
        2.0 => sizes.norm_l2_axis(axes),
        f64::INFINITY => largest(sizes, axes),
        f64::NEG_INFINITY => least(),
        // Such powers lie nearer to 1 than the elements do, whereas their ratios could underflow.
        _ if p.abs() < 1.0 => sizes.powf(R::lit(p)).sum_axis(axes).powf(R::lit(p.recip())),
        _ => {
            // Dividing by the dominant element first keeps the powers from overflowing.
            let scale = if p > 0.0 { largest(sizes, axes) } else { least() }.eval()?;
            let kept =
                (0..sizes.ndim()).map(|axis| if axes.contains(&axis) { 1 } else { sizes.shape()[axis] });
            let ratios = over(sizes, &scale.reshape(kept.collect::<Vec<_>>())?);
            let norm = ratios.powf(R::lit(p)).sum_axis(axes).powf(R::lit(p.recip())) * &scale;
            (scale.is_finite() & scale.greater(R::zero())).if_else(norm, &scale)
        }
    })
}

/// `(Σ |x|ᵖ)^(1/p)` over `axes`, which are dropped. With a `p` of ∞ or −∞ that is the largest or the least magnitude,
/// and with 0 it is the count of elements that are not zero. No power overflows or underflows on the way.
///
/// # Errors
/// If `p` is NaN, or an axis is out of range or repeated.
///
/// ```
/// use ndfuse::{array, linalg::vector_norm};
/// let x = array![[3.0f64, -4.0], [0.0, 1.0]];
/// assert_eq!(vector_norm(&x, 1, 2.0)?, array![5.0, 1.0]);
/// assert_eq!(vector_norm(&x, [0, 1], f64::INFINITY)?.item()?, 4.0);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[doc(alias = "norm")]
pub fn vector_norm<T: Inexact>(a: &NdArray<T>, axes: impl IntoAxes, p: f64) -> Result<NdArray<T::Part>> {
    if p.is_nan() {
        return Err(Error::argument("vector_norm", "p is NaN"));
    }
    let axes = a.view.layout.distinct_axes("vector_norm", &axes.axes())?;
    composite("vector_norm", &[&a.view], || p_norm(&abs(&a.cast::<Working<T>>()), &axes, p)?.cast().eval())
}

/// A norm of each matrix.
///
/// # Errors
/// If `a` has fewer than two axes; or for the norms that take singular values, if it is not finite.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::linalg::{Norm, matrix_norm};
/// assert_eq!(matrix_norm(&array![[1.0f64, -2.0], [3.0, 4.0]], Norm::Infinity)?.item()?, 7.0);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn matrix_norm<T: Inexact>(a: &NdArray<T>, norm: Norm) -> Result<NdArray<T::Part>> {
    with_matrices("matrix_norm", a, |batch, a| {
        batch.finish(&match norm {
            Norm::Frobenius => abs(&a).norm_l2_axis([1, 2]),
            Norm::One => largest(&abs(&a).sum_axis(1), &[1]),
            Norm::Infinity => largest(&abs(&a).sum_axis(2), &[1]),
            Norm::Two => largest(&decompose(&a, Vectors::None)?.s, &[1]),
            Norm::Nuclear => decompose(&a, Vectors::None)?.s.sum_axis(1),
        })
    })
}

/// The condition number: the largest singular value divided by the smallest, or infinity if the smallest is zero.
/// Solving a system may lose about `log10` of this many decimal digits.
///
/// # Errors
/// If `a` has no rows or no columns, or is not finite.
///
/// ```
/// let ratio = ndfuse::linalg::cond(&ndfuse::array![[100.0, 0.0], [0.0, -0.5]])?;
/// assert_eq!(format!("{ratio:.3}"), "200.000");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn cond<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T::Part>> {
    with_matrices("cond", a, |batch, matrices| {
        if matrices.shape()[1..].contains(&0) {
            return Err(Error::shape("cond", a.shape(), "the matrix has no singular values"));
        }
        let values = decompose(&matrices, Vectors::None)?.s;
        let (most, least) = (values.slice(s![.., 0]), values.slice(s![.., -1]));
        batch.finish(
            &least.cast::<bool>().if_else(most / &least, super::parts::real::<Working<T>>(f64::INFINITY)),
        )
    })
}
