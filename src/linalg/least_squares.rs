//! Least squares, the pseudo-inverse and the rank, all from the singular values.

use super::batch::{sides, with_matrices};
use super::parts::{adjoint, epsilon, over, real};
use super::svd::{Svd, Vectors, decompose};
use crate::{Inexact, NdArray, Result, s};

/// What [`lstsq`], which has an example, gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Inexact> {
    /// Of all that make `‖a x - b‖` least, the shortest.
    pub x: NdArray<T>,
    /// As by [`matrix_rank`].
    pub rank: NdArray<i64>,
    /// Those of `a`, in falling order.
    pub singular_values: NdArray<T::Part>,
}

/// For each singular value of `a`, whether it counts as more than zero.
fn counted<T: Inexact>(a: &NdArray<T>, values: &NdArray<T::Part>) -> NdArray<bool> {
    let [_, m, n] = sides(a);
    values.greater(values.slice(s![.., ..m.min(n).min(1)]) * real::<T>(m.max(n) as f64 * epsilon::<T>()))
}

/// Divides each row of `x` by its singular value, or clears it if that does not count.
fn divided<T: Inexact>(x: &NdArray<T>, values: &NdArray<T::Part>, counts: &NdArray<bool>) -> NdArray<T> {
    counts.insert_axis(2).if_else(over(x, &values.insert_axis(2)), T::zero())
}

/// The shortest `x` that makes `‖a x - b‖` least, for `a` of any shape and rank. `b` is as for [`solve`](super::solve).
///
/// # Errors
/// If `a` does not suit `b` or is not finite.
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

/// The pseudo-inverse of Moore and Penrose. Singular values count as for [`matrix_rank`].
///
/// # Errors
/// If `a` has fewer than two axes or is not finite.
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

/// How many singular values are above `max(m, n) ε` of the largest, for `m` rows and `n` columns. For halves, `ε` is that
/// of `f32`.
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
