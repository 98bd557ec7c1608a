//! Eigenvalues and eigenvectors of Hermitian matrices.

use super::backend::beside;
use super::batch::{UNSETTLED, identities, refuse_any, scaled, sides, with_squares};
use super::host;
use super::parts::adjoint;
use crate::{Inexact, NdArray, Result};

/// The result of [`eigh`], which has an example: `a v = λ v` for each eigenvalue `λ` and its column `v`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigh<T: Inexact> {
    /// The eigenvalues, in ascending order.
    pub values: NdArray<T::Part>,
    /// The eigenvectors, as orthonormal columns. The sign or phase of each is arbitrary, and may differ between
    /// devices.
    pub vectors: NdArray<T>,
}

/// The eigenvalues and eigenvectors. Unless `with_vectors`, the second array is only a placeholder.
fn decompose<T: Inexact>(a: &NdArray<T>, with_vectors: bool) -> Result<(NdArray<T::Part>, NdArray<T>)> {
    let [batch, n, _] = sides(a);
    let is_diagonal = identities(a, [n; 2])?.cast::<bool>();
    let (lower, scales) = scaled(&is_diagonal.if_else(a.cast::<T::Part>().cast::<T>(), a.tril(-1)), &[1, 2])?;
    let whole = &lower + adjoint(&lower).triu(1);
    let (values, vectors) = match () {
        _ if a.is_empty() => (a.filled_here(&[batch, n], super::parts::real::<T>(0.0))?, a.clone()),
        #[cfg(feature = "opencl")]
        _ if super::backend::is_for_opencl(a) => super::tridiagonal::eigensystem(&whole, n, with_vectors)?,
        _ => {
            let [values, vectors] = host::eigh(&whole.view, with_vectors)?;
            (beside::<T, T>(a, values)?.remove_axis(2).cast(), beside(a, vectors)?)
        }
    };
    refuse_any(&!values.is_finite(), UNSETTLED)?;
    Ok((values * scales.remove_axis(2), vectors))
}

/// The eigenvalues and eigenvectors of a symmetric or Hermitian matrix. Only its lower triangle is read, and of the
/// diagonal only the real part.
///
/// # Errors
/// If `a` is not square or not finite, or the iteration does not converge.
///
/// ```
/// use ndfuse::{array, linalg::eigh};
/// let a = array![[2.0, 1.0], [1.0, 2.0]];
/// let found = eigh(&a)?;
/// assert_eq!(format!("{:.3}", found.values), "[1.000, 3.000]");
/// assert!((a.dot(&found.vectors) - &found.vectors * &found.values).abs().max().item()? < 1e-14);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn eigh<T: Inexact>(a: &NdArray<T>) -> Result<Eigh<T>> {
    with_squares("eigh", a, |batch, a| {
        let (values, vectors) = decompose(&a, true)?;
        Ok(Eigh { values: batch.finish(&values)?, vectors: batch.finish(&vectors)? })
    })
}

/// Only the values of [`eigh`], which is quicker.
///
/// # Errors
/// As for [`eigh`].
///
/// ```
/// let values = ndfuse::linalg::eigvalsh(&ndfuse::array![[0.0, 2.0], [2.0, 0.0]])?;
/// assert_eq!(format!("{values:.3}"), "[-2.000, 2.000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn eigvalsh<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T::Part>> {
    with_squares("eigvalsh", a, |batch, a| batch.finish(&decompose(&a, false)?.0))
}
