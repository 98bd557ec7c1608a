//! Eigenvalues and eigenvectors of general square matrices, on the host.

use super::batch::{UNSETTLED, refuse_any, scaled, sides, with_squares};
use super::host;
use super::parts::{over, times};
use crate::{Complex, Inexact, NdArray, Result};

/// The result of [`eig`], which has an example: `a v = λ v` for each eigenvalue `λ` and its column `v`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eig<T: Inexact> {
    /// The eigenvalues, in no particular order. Those of a real matrix are real, or come in conjugate pairs; where
    /// values repeat or nearly do, that may hold only up to rounding.
    pub values: NdArray<T::AsComplex>,
    /// The eigenvectors, as columns of length 1.
    pub vectors: NdArray<T::AsComplex>,
}

/// An eigenvector is accepted if its residual is within this many times `n ε ‖a‖₁`, the scale of rounding errors.
const MAX_RESIDUAL: f64 = 4.0;

type Complexes = NdArray<Complex<f64>>;

/// The eigenvalues as a column, and the normalised eigenvectors. `a` must be on the host, and be `f64` or
/// `Complex<f64>`.
fn on_the_host<T: Inexact>(a: &NdArray<T>, with_vectors: bool) -> Result<[Complexes; 2]> {
    let [values, vectors] = host::eig(&a.view, with_vectors)?.map(Complexes::new);
    Ok([values, over(&vectors, &vectors.abs().norm_l2_axis(1).insert_axis(1)).eval()?])
}

/// Decomposes in real arithmetic, and again in complex arithmetic if a vector fails a test of its residual. Where
/// eigenvalues repeat or lie close, faer's real arithmetic may give a vector that is zero or inaccurate. Its complex
/// arithmetic does not, but is slower, and keeps pairs conjugate only up to rounding.
fn with_sound_vectors(a: &NdArray<f64>) -> Result<[Complexes; 2]> {
    let ([values, vectors], a) = (on_the_host(a, true)?, a.cast::<Complex<f64>>());
    let residuals = (a.dot(&vectors) - &vectors * values.swapped_axes(1, 2)).abs().norm_l2_axis(1);
    let limits =
        a.abs().sum_axis(1).max_axis(1).insert_axis(1) * (MAX_RESIDUAL * sides(&a)[1] as f64 * f64::EPSILON);
    let is_sound = (residuals.less_equal(limits) & vectors.cast::<bool>().any_axis(1)).all_axis(1).eval()?;
    if is_sound.all().item()? {
        return Ok([values, vectors]);
    }
    let ([other_values, other_vectors], is_sound) =
        (on_the_host(&a, true)?, is_sound.insert_axis(1).insert_axis(2));
    Ok([is_sound.if_else(values, other_values), is_sound.if_else(vectors, other_vectors)])
}

/// The eigenvalues and eigenvectors. Unless `with_vectors`, the second array is only a placeholder.
fn decompose<T: Inexact>(a: &NdArray<T>, with_vectors: bool) -> Result<[NdArray<T::AsComplex>; 2]> {
    if a.is_empty() {
        return Ok([a.reshape(&sides(a)[..2])?.cast(), a.cast()]);
    }
    let (scaled, scales) = scaled(a, &[1, 2])?;
    // The work is done in `f64`, because in `f32` faer loses more digits than it should where eigenvalues repeat.
    let here = scaled.to_host()?;
    let found = match (T::DTYPE.is_complex(), with_vectors) {
        (true, _) => on_the_host(&here.cast::<Complex<f64>>(), with_vectors)?,
        (false, true) => with_sound_vectors(&here.cast())?,
        (false, false) => on_the_host(&here.cast::<f64>(), false)?,
    };
    let [values, vectors] = found.map(|x| x.cast::<T::AsComplex>());
    let (values, vectors) = (values.to_device(&a.device())?, vectors.to_device(&a.device())?);
    refuse_any(&!(values.is_finite().all_axis([1, 2]) & vectors.is_finite().all_axis([1, 2])), UNSETTLED)?;
    Ok([times(&values, &scales.cast()).remove_axis(2), vectors])
}

/// The complex eigenvalues and eigenvectors of a square matrix. For a symmetric or Hermitian one, [`eigh`](super::eigh)
/// is quicker and more accurate.
///
/// This runs on the host: a device's matrices are moved there, and the results back.
///
/// # Errors
/// If `a` is not square or not finite, or the iteration does not converge. A Jordan block of about 20 rows or more is
/// also reported as not converging, but [`eigvals`] accepts it.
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
