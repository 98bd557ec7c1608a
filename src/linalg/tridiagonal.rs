//! Eigenvalues of Hermitian matrices on a device. Small matrices use Jacobi rotations. Larger ones are reduced to
//! tridiagonal form, which is solved by divide and conquer.

use super::backend::reflect;
use super::batch::{identities, sides};
use super::opencl::{MAX_JACOBI, jacobi, join_halves, tridiagonalise};
use super::parts::{abs, conj, over, phase};
use crate::{Float, Inexact, NdArray, Result, concatenate, s};

/// The largest piece of a tridiagonal matrix that is solved by rotations.
const MAX_PIECE: usize = 32;

/// Values in rising order, as `[batch, n]`, and their vectors.
pub(super) type Eigensystem<T> = (NdArray<<T as Inexact>::Part>, NdArray<T>);

/// One-sided Jacobi on small matrices. Finds the unitary `v` that makes the columns of `of` times `v` orthogonal, and
/// returns `applied_to` times `v`, and `v`.
pub(super) fn rotations<T: Inexact>(of: &NdArray<T>, applied_to: &NdArray<T>) -> Result<[NdArray<T>; 2]> {
    // Rounding in hundreds of rotations changes the columns' lengths a little, so they are normalised.
    let v = NdArray::<T>::new(jacobi(&of.view)?);
    let v = over(&v, &abs(&v).norm_l2_axis(1).insert_axis(1)).eval()?;
    Ok([applied_to.dot(&v), v])
}

/// Puts values in rising order, and the columns of `vectors` with them.
pub(super) fn in_order<T: Inexact>(values: &NdArray<T::Part>, vectors: &NdArray<T>) -> Eigensystem<T> {
    let order = values.argsort(1);
    (values.take_along_axis(1, &order), vectors.take_along_axis(2, &order.insert_axis(1)))
}

fn of_small<T: Inexact>(a: &NdArray<T>) -> Result<Eigensystem<T>> {
    // A shift by a bound on the norm leaves no eigenvalue negative, and the singular vectors are then eigenvectors.
    let (a, n) = (a.eval()?, sides(a)[1]);
    let bound = abs(&a).sum_axis(2).max_axis(1).cast::<T>().insert_axis(1).insert_axis(2);
    let [images, vectors] = rotations(&(&a + identities(&a, [n; 2])? * bound), &a)?;
    Ok(in_order(&(conj(&vectors) * images).cast::<T::Part>().sum_axis(1), &vectors))
}

/// The eigensystems of real tridiagonal matrices, by divide and conquer. `couplings` is the subdiagonal, and must not
/// be negative.
fn of_tridiagonal<R: Float>(diagonal: &NdArray<R>, couplings: &NdArray<R>) -> Result<Eigensystem<R>> {
    let (batch, n) = (diagonal.nrows(), diagonal.ncols());
    let pieces = n.div_ceil(MAX_PIECE).next_power_of_two();
    let side = n.div_ceil(pieces).next_multiple_of(4);
    // The padding is not coupled to the matrix and exceeds all its eigenvalues, so the extra eigenvalues sort last.
    let (len, count) = (pieces * side, batch * pieces);
    let above =
        ((diagonal.abs().max_axis(1) + couplings.max_axis(1) * R::lit(2.0)) * R::lit(1.25)).maximum(R::one());
    let diagonal = concatenate(1, &[diagonal.clone(), above.insert_axis(1).broadcast((batch, len - n))?])?;
    let below = couplings.pad(&[(0, 0), (0, len + 1 - n)], R::zero()).reshape((count, side, 1))?.eval()?;
    let before = couplings.pad(&[(0, 0), (1, len - n)], R::zero()).reshape((count, side, 1))?.eval()?;

    // Splitting two pieces subtracts their coupling from the diagonal elements on both sides.
    let (col, zero) = (NdArray::range(0, side as i32, 1), R::zero());
    let (row, last) = (col.insert_axis(1), side as i32 - 1);
    let torn = diagonal.reshape((count, side, 1))?
        - row.equal(0).if_else(&before, zero)
        - row.equal(last).if_else(&below, zero);
    let beside = row.equal(&col + 1).if_else(&before, row.equal(&col - 1).if_else(&below, zero));
    let (values, vectors) = of_small(&row.equal(&col).if_else(torn, beside))?;

    let [vectors, values] = join_halves(&vectors.view, &values.insert_axis(2).view, &below.view, batch)?;
    let values = NdArray::<R>::new(values).reshape((batch, len))?;
    Ok((values.slice(s![.., ..n]), NdArray::new(vectors).slice(s![.., ..n, ..n])))
}

/// The `count` largest eigenvalues of scaled Hermitian matrices with both triangles filled in. The vectors are
/// meaningful only if `with_vectors`.
pub(super) fn eigensystem<T: Inexact>(
    a: &NdArray<T>,
    count: usize,
    with_vectors: bool,
) -> Result<Eigensystem<T>> {
    let n = sides(a)[1];
    if n <= MAX_JACOBI {
        return of_small(a).map(|(values, vectors)| {
            (values.slice(s![.., n - count..]), vectors.slice(s![.., .., n - count..]))
        });
    }
    let [reflections, bands] = tridiagonalise(&a.view)?.map(NdArray::<T>::new);
    let below = bands.slice(s![.., ..n - 1, 1]);
    let (values, vectors) = of_tridiagonal(&bands.slice(s![.., .., 0]).cast::<T::Part>(), &abs(&below))?;
    let (values, vectors) =
        (values.slice(s![.., n - count..]), vectors.slice(s![.., .., n - count..]).cast::<T>());
    if !with_vectors {
        return Ok((values, vectors));
    }
    // Taking the couplings' magnitudes was a similarity transform by a diagonal matrix of phases, which is undone here.
    let phases = phase(&phase(&below).pad(&[(0, 0), (1, 0)], T::one()).cumprod(1));
    Ok((values, reflect(&reflections, &(vectors * phases.insert_axis(2)), false)?))
}
