//! Eigenvalues and eigenvectors of any square matrices, on the host.

use super::batch::{UNSETTLED, refuse_any, scaled, sides, with_squares};
use super::host;
use super::parts::{abs, over, times};
use crate::{Complex, Inexact, NdArray, Result};

/// What [`eig`], which has an example, gives: `a v = λ v` for each value and its column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eig<T: Inexact> {
    /// In no particular order. Those of a real matrix are real, or come in conjugate pairs.
    pub values: NdArray<T::AsComplex>,
    /// Columns of length 1.
    pub vectors: NdArray<T::AsComplex>,
}

/// The values, and unless `with_vectors` something in place of the vectors.
fn decompose<T: Inexact>(a: &NdArray<T>, with_vectors: bool) -> Result<[NdArray<T::AsComplex>; 2]> {
    if a.is_empty() {
        return Ok([a.reshape(&sides(a)[..2])?.cast(), a.cast()]);
    }
    let (scaled, scales) = scaled(a, &[1, 2])?;
    // In `f32`, faer loses more digits than it should where eigenvalues repeat.
    let here = scaled.to_host()?;
    let wide = if T::DTYPE.is_complex() { here.cast::<Complex<f64>>().view } else { here.cast::<f64>().view };
    let [values, vectors] =
        host::eig(&wide, with_vectors)?.map(|x| NdArray::<Complex<f64>>::new(x).cast::<T::AsComplex>());
    let (values, vectors) = (values.to_device(&a.device())?, vectors.to_device(&a.device())?);
    refuse_any(&!(values.is_finite().all_axis([1, 2]) & vectors.is_finite().all_axis([1, 2])), UNSETTLED)?;
    Ok([
        times(&values, &scales.cast()).remove_axis(2),
        over(&vectors, &abs(&vectors).norm_l2_axis(1).insert_axis(1)),
    ])
}

/// The complex eigenvalues and eigenvectors of a square matrix. For a symmetric or Hermitian one, [`eigh`](super::eigh) is
/// quicker and more accurate.
///
/// This runs on the host: a device's matrices are moved there, and the results back.
///
/// # Errors
/// If `a` is not square or not finite, or the iteration does not converge.
///
/// ```
/// use ndfuse::{Complex, array, linalg::eig};
/// let turn = array![[0.0, -1.0], [1.0, 0.0]];
/// let found = eig(&turn)?;
/// assert_eq!(found.values.im().sorted(0), array![-1.0, 1.0]);
/// let images = turn.cast::<Complex<f64>>().dot(&found.vectors);
/// assert!((images - &found.vectors * &found.values).abs().max().item()? < 1e-14);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn eig<T: Inexact>(a: &NdArray<T>) -> Result<Eig<T>> {
    with_squares("eig", a, |batch, a| {
        let [values, vectors] = decompose(&a, true)?;
        Ok(Eig { values: batch.finish(&values)?, vectors: batch.finish(&vectors)? })
    })
}

/// Only the values of [`eig`], which is quicker. It too runs on the host.
///
/// # Errors
/// As for [`eig`].
///
/// ```
/// let values = ndfuse::linalg::eigvals(&ndfuse::array![[1.0, 5.0], [0.0, 2.0]])?;
/// assert_eq!(values.re().sorted(0), ndfuse::array![1.0, 2.0]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn eigvals<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T::AsComplex>> {
    with_squares("eigvals", a, |batch, a| batch.finish(&decompose(&a, false)?[0]))
}
