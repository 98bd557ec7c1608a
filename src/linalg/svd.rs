//! The singular value decomposition. A matrix that is not square is first reduced to its triangle by QR.

use super::backend::beside;
use super::batch::{UNSETTLED, identities, refuse_any, scaled, sides, with_matrices};
use super::host;
use super::parts::{adjoint, real};
use super::qr::Basis;
use crate::{Inexact, NdArray, Result};

/// The result of [`svd`], which has an example: `a = u diag(s) vt`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Svd<T: Inexact> {
    /// The left singular vectors, as orthonormal columns. Their signs or phases are arbitrary, and may differ between
    /// devices.
    pub u: NdArray<T>,
    /// The singular values, in descending order. None is negative.
    pub s: NdArray<T::Part>,
    /// The conjugate transpose of the right singular vectors. Its rows are orthonormal.
    pub vt: NdArray<T>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vectors {
    /// Only the values are wanted, and `u` and `vt` are placeholders.
    None,
    Thin,
    Full,
}

/// The values, and the left and the right vectors as columns.
type Singular<T> = (NdArray<<T as Inexact>::Part>, [NdArray<T>; 2]);

#[cfg(feature = "opencl")]
fn of_square_on_device<T: Inexact>(a: &NdArray<T>, with_vectors: bool) -> Result<Singular<T>> {
    use super::parts::abs;
    use super::qr::orthonormalise;
    use super::tridiagonal::{eigensystem, in_order, rotations};

    let (a, n) = (a.eval()?, sides(a)[1]);
    let is_small = n <= super::opencl::MAX_JACOBI;
    let (values, v) = if is_small {
        let [images, v] = rotations(&a, &a)?;
        in_order(&abs(&images).norm_l2_axis(1), &v)
    } else {
        // The eigenvalues of [0 a; aᴴ 0] are the singular values and their negatives. Each eigenvector is a column of u
        // stacked on a column of v.
        let corner = a.pad(&[(0, 0), (0, n), (n, 0)], T::zero());
        let (values, vectors) = eigensystem(&(&corner + adjoint(&corner)), n, with_vectors)?;
        (values.maximum(real::<T>(0.0)), vectors.slice(crate::s![.., n..]))
    };
    let (values, mut v) = (values.flip(1), v.flip(2));
    if !with_vectors {
        return Ok((values, [v.clone(), v]));
    }
    // Only the vectors of tiny singular values are far from orthogonal. They come last, so a QR corrects them without
    // disturbing the others.
    if !is_small {
        [v, _] = orthonormalise(&v, n)?;
    }
    let [u, _] = orthonormalise(&a.dot(&v), n)?;
    Ok((values, [u, v]))
}

fn of_square<T: Inexact>(a: &NdArray<T>, with_vectors: bool) -> Result<Singular<T>> {
    match () {
        _ if a.is_empty() => Ok((a.filled_here(&a.shape()[..2], real::<T>(0.0))?, [a.clone(), a.clone()])),
        #[cfg(feature = "opencl")]
        _ if super::backend::is_for_opencl(a) => of_square_on_device(a, with_vectors),
        _ => {
            let [values, u, v] = host::svd(&a.view, with_vectors)?;
            Ok((beside::<T, T>(a, values)?.remove_axis(2).cast(), [beside(a, u)?, beside(a, v)?]))
        }
    }
}

fn of_tall<T: Inexact>(a: &NdArray<T>, vectors: Vectors) -> Result<Singular<T>> {
    let ([_, m, n], with_vectors) = (sides(a), vectors != Vectors::None);
    if m == n {
        return of_square(a, with_vectors);
    }
    let (basis, r) = Basis::of(a, vectors != Vectors::Full)?;
    let (values, [mut u, v]) = of_square(&r, with_vectors)?;
    if vectors == Vectors::Full {
        let rest = identities(a, [m - n; 2])?.pad(&[(0, 0), (n, 0), (n, 0)], T::zero());
        u = u.pad(&[(0, 0), (0, m - n), (0, m - n)], T::zero()) + rest;
    }
    Ok((values, [if with_vectors { basis.times(&u, false)? } else { u }, v]))
}

/// The SVD of each matrix of a `[batch, m, n]`. The vectors may not have been evaluated yet.
pub(super) fn decompose<T: Inexact>(a: &NdArray<T>, vectors: Vectors) -> Result<Svd<T>> {
    let ([_, m, n], (a, scales)) = (sides(a), scaled(a, &[1, 2])?);
    let (values, [left, right]) = of_tall(&if m < n { adjoint(&a) } else { a }, vectors)?;
    let (u, v) = if m < n { (right, left) } else { (left, right) };
    refuse_any(&!values.is_finite(), UNSETTLED)?;
    Ok(Svd { u, s: (values * scales.remove_axis(2)).eval()?, vt: adjoint(&v) })
}

fn with_vectors<T: Inexact>(operation: &'static str, a: &NdArray<T>, vectors: Vectors) -> Result<Svd<T>> {
    with_matrices(operation, a, |batch, a| {
        let Svd { u, s, vt } = decompose(&a, vectors)?;
        Ok(Svd { u: batch.finish(&u)?, s: batch.finish(&s)?, vt: batch.finish(&vt)? })
    })
}

/// The singular value decomposition. For `m` rows and `n` columns, and with `k` the lesser of those, `u` is `m × k` and
/// `vt` is `k × n`.
///
/// # Errors
/// If `a` has fewer than two axes or is not finite, or the iteration does not converge.
///
/// ```
/// use ndfuse::{array, linalg::svd};
/// let a = array![[3.0, 0.0], [0.0, -4.0], [0.0, 0.0]];
/// let found = svd(&a)?;
/// assert_eq!(format!("{:.3}", found.s), "[4.000, 3.000]");
/// assert!(((found.u * found.s).dot(&found.vt) - a).abs().max().item()? < 1e-14);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn svd<T: Inexact>(a: &NdArray<T>) -> Result<Svd<T>> {
    with_vectors("svd", a, Vectors::Thin)
}

/// Like [`svd`], but `u` and `vt` are square.
///
/// # Errors
/// As for [`svd`].
///
/// ```
/// let found = ndfuse::linalg::svd_full(&ndfuse::array![[1.0, 2.0, 2.0]])?;
/// assert_eq!((found.u.shape(), found.vt.shape()), (&[1, 1][..], &[3, 3][..]));
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn svd_full<T: Inexact>(a: &NdArray<T>) -> Result<Svd<T>> {
    with_vectors("svd_full", a, Vectors::Full)
}

/// Only the values of [`svd`], which is quicker.
///
/// # Errors
/// As for [`svd`].
///
/// ```
/// let values = ndfuse::linalg::svdvals(&ndfuse::array![[1.0, 2.0, 2.0]])?;
/// assert_eq!(format!("{values:.3}"), "[3.000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn svdvals<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T::Part>> {
    with_matrices("svdvals", a, |batch, a| batch.finish(&decompose(&a, Vectors::None)?.s))
}
