//! Least squares, the pseudo-inverse and the rank, all from the singular values.

use super::batch::{sides, with_matrices};
use super::parts::{adjoint, epsilon, over, real};
use super::svd::{Svd, Vectors, decompose};
use crate::{Inexact, NdArray, Result, s};

/// The result of [`lstsq`], which has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Inexact> {
    /// The solution: of all `x` that minimise `‖a x - b‖`, the one of least norm.
    pub x: NdArray<T>,
    /// The rank of `a`, as [`matrix_rank`] gives it.
    pub rank: NdArray<i64>,
    /// The singular values of `a`, in descending order.
    pub singular_values: NdArray<T::Part>,
}

/// For each singular value of `a`, whether it is above the cutoff of [`matrix_rank`].
fn counted<T: Inexact>(a: &NdArray<T>, values: &NdArray<T::Part>) -> NdArray<bool> {
    let [_, m, n] = sides(a);
    values.greater(values.slice(s![.., ..m.min(n).min(1)]) * real::<T>(m.max(n) as f64 * epsilon::<T>()))
}

/// Divides each row of `x` by its singular value, or zeroes the row where `counts` is false.
fn divided<T: Inexact>(x: &NdArray<T>, values: &NdArray<T::Part>, counts: &NdArray<bool>) -> NdArray<T> {
    counts.insert_axis(2).if_else(over(x, &values.insert_axis(2)), T::zero())
}

/// The `x` of least norm that minimises `‖a x - b‖`, for `a` of any shape and rank. `b` is as for
/// [`solve`](super::solve).
///
/// # Errors
/// If the shapes of `a` and `b` do not match, `a` is not finite, or its SVD does not converge.
///
/// ```
/// use ndfuse::{array, linalg::lstsq};
/// let fit = lstsq(&array![[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], &array![1.0, 2.0, 6.0])?;
/// assert_eq!((format!("{:.3}", fit.x).as_str(), fit.rank.item()?), ("[0.500, 2.500]", 2));
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn lstsq<T: Inexact>(a: &NdArray<T>, b: &NdArray<T>) -> Result<LeastSquares<T>> {
    with_matrices("lstsq", a, |batch, a| {
        let a = if a.device().is_host() { a.to_device(&b.device())? } else { a };
        let (Svd { u, s, vt }, [_, m, n]) = (decompose(&a, Vectors::Thin)?, sides(&a));
        let counts = counted(&a, &s);
        let x = batch.solve_with("lstsq", [m, n], b, |spread, b| {
            let along_u = adjoint(&spread.of(&u)?).dot(&b);
            Ok(adjoint(&spread.of(&vt)?).dot(&divided(&along_u, &spread.of(&s)?, &spread.of(&counts)?)))
        })?;
        Ok(LeastSquares {
            x,
            rank: batch.finish(&counts.count_nonzero_axis(1))?,
            singular_values: batch.finish(&s)?,
        })
    })
}

/// The Moore–Penrose pseudo-inverse. Singular values that [`matrix_rank`] does not count are treated as zero.
///
/// # Errors
/// If `a` has fewer than two axes or is not finite, or its SVD does not converge.
///
/// ```
/// let inverse = ndfuse::linalg::pinv(&ndfuse::array![[3.0], [4.0]])?;
/// assert_eq!(format!("{inverse:.3}"), "[[0.120, 0.160]]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn pinv<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    with_matrices("pinv", a, |batch, a| {
        let Svd { u, s, vt } = decompose(&a, Vectors::Thin)?;
        batch.finish(&adjoint(&divided(&vt, &s, &counted(&a, &s))).dot(&adjoint(&u)))
    })
}

/// The number of singular values above `max(m, n) ε` times the largest, for `m` rows and `n` columns. For halves, `ε`
/// is that of `f32`.
///
/// # Errors
/// As for [`pinv`].
///
/// ```
/// assert_eq!(ndfuse::linalg::matrix_rank(&ndfuse::array![[1.0, 2.0], [2.0, 4.0]])?.item()?, 1);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn matrix_rank<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<i64>> {
    with_matrices("matrix_rank", a, |batch, a| {
        batch.finish(&counted(&a, &decompose(&a, Vectors::None)?.s).count_nonzero_axis(1))
    })
}
