//! QR by Householder reflections. A tall, thin matrix is cut into leaves whose triangles are factored again (TSQR).

use super::backend::{householder, reflect};
use super::batch::{diagonals, identities, scaled, sides, with_matrices};
use super::parts::{abs, adjoint, conj, phase, times};
use crate::{Inexact, NdArray, Result, concatenate, s};

/// A leaf of the tree has at least this many rows per column.
const LEAF_ASPECT: usize = 8;
/// A leaf has at least this many rows, however few its columns.
const MIN_LEAF: usize = 512;
/// A tree costs a second factorisation, of the leaves' triangles, so it is used only with at least this many leaves.
const MIN_LEAVES: usize = 4;

/// The result of [`qr`], which has an example: `a = q r`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Qr<T: Inexact> {
    /// The factor with orthonormal columns.
    pub q: NdArray<T>,
    /// The upper triangular factor, whose diagonal is real and not negative.
    pub r: NdArray<T>,
}

/// The factor `q` of matrices that are at least as tall as they are wide, kept as Householder vectors.
pub(super) struct Basis<T> {
    rows: usize,
    vectors: NdArray<T>,
    /// If the rows were divided among several leaves: the number of leaves, and the basis of their stacked triangles.
    tree: Option<(usize, Box<Basis<T>>)>,
}

impl<T: Inexact> Basis<T> {
    /// Factors `a`, which must have been scaled, into a basis and the triangle `r`. A tree is used only if `is_thin`,
    /// because a basis with a tree cannot be completed to a square `q`.
    pub fn of(a: &NdArray<T>, is_thin: bool) -> Result<(Basis<T>, NdArray<T>)> {
        let [batch, rows, n] = sides(a);
        let leaves = rows / n.saturating_mul(LEAF_ASPECT).max(MIN_LEAF);
        if !is_thin || leaves < MIN_LEAVES || a.is_empty() {
            let [vectors, r] = householder(a)?;
            return Ok((Basis { rows, vectors, tree: None }, r));
        }
        // Rows go to the leaves round-robin, so no leaf gets more than one row of padding, which stays zero.
        let height = rows.div_ceil(leaves);
        let dealt = padded(a, height * leaves).reshape((batch, height, leaves, n))?.swapped_axes(1, 2);
        let [vectors, triangles] = householder(&dealt.reshape((batch * leaves, height, n))?)?;
        let (upper, r) = Basis::of(&triangles.reshape((batch, leaves * n, n))?, true)?;
        Ok((Basis { rows, vectors, tree: Some((leaves, Box::new(upper))) }, r))
    }

    /// Multiplies `q` by `coordinates`, which is quicker if they are known to be diagonal matrices.
    pub fn times(&self, coordinates: &NdArray<T>, are_diagonal: bool) -> Result<NdArray<T>> {
        let Some((leaves, upper)) = &self.tree else {
            return reflect(&self.vectors, &padded(coordinates, self.rows), are_diagonal);
        };
        let ([batch, n, count], height) = (sides(coordinates), sides(&self.vectors)[1]);
        let in_leaves = upper.times(coordinates, are_diagonal)?.reshape((batch * leaves, n, count))?;
        let dealt = reflect(&self.vectors, &padded(&in_leaves, height), false)?
            .reshape((batch, *leaves, height, count))?;
        Ok(dealt.swapped_axes(1, 2).reshape((batch, height * leaves, count))?.slice(s![.., ..self.rows]))
    }
}

/// Appends rows of zeros to `x` until it has `rows` rows.
fn padded<T: Inexact>(x: &NdArray<T>, rows: usize) -> NdArray<T> {
    let lacking = rows - sides(x)[1];
    if lacking == 0 { x.clone() } else { x.pad(&[(0, 0), (0, lacking), (0, 0)], T::zero()) }
}

/// The first `count` columns of `q`, and the square `r`, of scaled matrices that are at least as tall as they are wide.
pub(super) fn orthonormalise<T: Inexact>(a: &NdArray<T>, count: usize) -> Result<[NdArray<T>; 2]> {
    let n = sides(a)[2];
    let (basis, r) = Basis::of(a, count == n)?;
    let (r, phases) = with_positive_diagonal(&r)?;
    let all_phases = phases.pad(&[(0, 0), (0, count - n)], T::one()).insert_axis(1);
    let q = basis.times(&(identities(a, [count; 2])? * all_phases), true)?;
    Ok([q, r])
}

/// Divides each row of `r` by the phase of its diagonal element, and also returns those phases. This makes the factors
/// unique, and so the same on every device up to rounding.
fn with_positive_diagonal<T: Inexact>(r: &NdArray<T>) -> Result<(NdArray<T>, NdArray<T>)> {
    let phases = phase(&diagonals(r)).eval()?;
    let is_diagonal = identities(r, [sides(r)[2]; 2])?.cast::<bool>();
    Ok((is_diagonal.if_else(abs(r).cast::<T>(), (r * conj(&phases).insert_axis(2)).triu(1)), phases))
}

/// The factor `r` of one matrix. `q` is computed only if the matrix is wide.
pub(crate) fn upper_factor<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    if a.nrows() < a.ncols() {
        return Ok(qr(a)?.r);
    }
    with_matrices("qr", a, |batch, a| {
        let (a, scales) = scaled(&a, &[1])?;
        batch.finish(&times(&with_positive_diagonal(&Basis::of(&a, true)?.1)?.0, &scales))
    })
}

fn factor<T: Inexact>(operation: &'static str, a: &NdArray<T>, is_full: bool) -> Result<Qr<T>> {
    with_matrices(operation, a, |batch, a| {
        let ([_, m, n], (a, scales)) = (sides(&a), scaled(&a, &[1])?);
        let count = if is_full { m } else { m.min(n) };
        let [q, mut r] = orthonormalise(&a.slice(s![.., .., ..m.min(n)]), count)?;
        if n > m {
            r = concatenate(2, &[r, adjoint(&q).dot(&a.slice(s![.., .., m..]))])?;
        }
        Ok(Qr { q: batch.finish(&q)?, r: batch.finish(&times(&padded(&r, count), &scales))? })
    })
}

/// The QR decomposition. For `m` rows and `n` columns, and with `k` the lesser of those, `q` is `m × k` and `r` is
/// `k × n`.
///
/// # Errors
/// If `a` has fewer than two axes or is not finite.
///
/// ```
/// use ndfuse::{array, linalg::qr};
/// let factors = qr(&array![[3.0], [4.0]])?;
/// assert_eq!(format!("{:.3} {:.3}", factors.q.t(), factors.r), "[[0.600, 0.800]] [[5.000]]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn qr<T: Inexact>(a: &NdArray<T>) -> Result<Qr<T>> {
    factor("qr", a, false)
}

/// Like [`qr`], but `q` is square, and `r` has the shape of `a`.
///
/// # Errors
/// As for [`qr`].
///
/// ```
/// let factors = ndfuse::linalg::qr_full(&ndfuse::array![[3.0], [4.0]])?;
/// assert_eq!((factors.q.shape(), factors.r.shape()), (&[2, 2][..], &[2, 1][..]));
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn qr_full<T: Inexact>(a: &NdArray<T>) -> Result<Qr<T>> {
    factor("qr_full", a, true)
}
