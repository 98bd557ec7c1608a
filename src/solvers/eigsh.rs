//! A few eigenvalues at one end of the spectrum of a large symmetric operator, by Knyazev's LOBPCG.
//!
//! A whole block of vectors is improved at once, so a repeated value is found as often as it occurs, which Lanczos's
//! method with one vector does not promise.

use super::operator::image;
use super::{KrylovOptions, LinearOperator, Summed, number};
use crate::array::composite;
use crate::linalg::{Eigh, eigh, qr};
use crate::{Error, Float, NdArray, Number, Result, Rng, concatenate, s, stack};

const NAME: &str = "eigsh";
/// Extra vectors beyond those asked for, so that a nearby eigenvalue does not slow the last wanted one down.
const GUARDS: usize = 2;
/// The search has stalled once the residual has not improved for this many iterations, plus as many as it took to reach
/// the best one.
const PATIENCE: usize = 200;
/// A residual counts as an improvement only below this share of the best one, so that noise does not.
const IMPROVED: f64 = 0.99;

/// An end of the spectrum, by value and not by magnitude. See [`eigsh`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Which {
    /// The most positive.
    Largest,
    /// The most negative, or the least.
    Smallest,
}

/// The `k` largest or smallest eigenvalues of a symmetric operator on vectors of length `n`, in rising order, and their
/// eigenvectors. It needs the feature `linalg`.
///
/// It ends when each `‖A v - λ v‖` is within the tolerance, relative to the largest magnitude of an eigenvalue that it
/// has seen. An iteration takes `3 (k + 2)` products. The initial guess may be a vector, or have up to `k` columns. A
/// preconditioner speeds up the search for the smallest.
///
/// # Errors
/// [`Error::Linalg`] if it stalls or runs out of iterations, or the operator gives a number that is not finite. Also if
/// `k` is more than `n`, or the operator or the initial guess has the wrong shape.
///
/// ```
/// use ndfuse::NdArray;
/// use ndfuse::solvers::{KrylovOptions, Which, eigsh};
/// let diagonal = NdArray::range(1.0, 101.0, 1.0);
/// let found = eigsh(&|x: &NdArray<f64>| x * &diagonal, 100, 2, Which::Largest, &KrylovOptions::default())?;
/// assert_eq!(format!("{:.6}", found.values), "[99.000000, 100.000000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn eigsh<T: Float>(
    a: &(impl LinearOperator<T> + ?Sized),
    n: usize,
    k: usize,
    which: Which,
    options: &KrylovOptions<T>,
) -> Result<Eigh<T>> {
    options.check_tolerance(NAME)?;
    if k > n {
        return Err(Error::argument(NAME, format!("k is {k}, but there are only {n} eigenvalues")));
    }
    if k == 0 {
        return Ok(Eigh { values: NdArray::zeros(0), vectors: NdArray::zeros((n, 0)) });
    }
    let sign = Summed::<T>::lit(if which == Which::Largest { -1.0 } else { 1.0 });
    let signed =
        |x: &NdArray<Summed<T>>| Ok(image(NAME, &|x| a.apply(x), &x.cast())?.cast::<Summed<T>>() * sign);
    let (values, rows) = composite(NAME, &[], || smallest(&signed, start(n, k, options)?, k, options))?;
    let (values, rows) =
        if which == Which::Largest { (values.flip(0) * sign, rows.flip(0)) } else { (values, rows) };
    Ok(Eigh { values: values.cast().eval()?, vectors: rows.t().cast().eval()? })
}

/// The starting vectors, as rows. With few unknowns they span the whole space, and one step finds the answer.
fn start<T: Float>(n: usize, k: usize, options: &KrylovOptions<T>) -> Result<NdArray<Summed<T>>> {
    let count = if 3 * (k + GUARDS) >= n { n } else { k + GUARDS };
    let random = Rng::seed(0).normal((count, n), Summed::<T>::lit(0.0), Summed::<T>::lit(1.0));
    let Some(guess) = &options.initial_guess else { return Ok(random) };
    match *guess.shape() {
        [len] if len == n => concatenate(0, &[guess.insert_axis(0).cast(), random.slice(s![1..])]),
        [len, given] if len == n && given <= k => {
            concatenate(0, &[guess.t().cast(), random.slice(s![given..])])
        }
        _ => Err(Error::mismatch(NAME, guess.shape(), &[n, k])),
    }
}

fn of_each_row<W: Float>(
    map: &dyn Fn(&NdArray<W>) -> Result<NdArray<W>>,
    rows: &NdArray<W>,
) -> Result<NdArray<W>> {
    let images = (0..rows.nrows()).map(|row| map(&rows.row(row))?.eval()).collect::<Result<Vec<_>>>()?;
    stack(0, &images)?.eval()
}

/// The `k` smallest values, and their vectors as rows.
fn smallest<T: Float, W: Float>(
    a: &dyn Fn(&NdArray<W>) -> Result<NdArray<W>>,
    mut directions: NdArray<W>,
    k: usize,
    options: &KrylovOptions<T>,
) -> Result<(NdArray<W>, NdArray<W>)> {
    let (count, n) = (directions.nrows(), directions.ncols());
    let (mut scale, mut best, mut iterations) = (0f64, (f64::INFINITY, 0), 0);
    loop {
        let basis = qr(&directions.t())?.q.t().eval()?;
        let images = of_each_row(a, &basis)?;
        let basis = basis.to_device(&images.device())?;
        let Eigh { values, vectors } = eigh(&basis.dot(&images.t()))?;
        scale = scale.max(number(&values.abs().max())?);
        let (values, weights) = (values.slice(s![..count]), vectors.slice(s![.., ..count]).t());
        let x = weights.dot(&basis).eval()?;
        let residuals = (weights.dot(&images) - &x * values.insert_axis(1)).eval()?;
        let worst = number(&residuals.slice(s![..k]).norm_l2_axis(1).max())?;
        options.report(iterations, if worst == 0.0 { 0.0 } else { worst / scale });
        if worst <= options.tolerance * scale {
            return Ok((values.slice(s![..k]), x.slice(s![..k])));
        }
        best = if worst < IMPROVED * best.0 { (worst, iterations) } else { best };
        let reason = match () {
            _ if iterations >= options.limit(n) => Some("did not converge in the iterations allowed"),
            _ if count == n || iterations > 2 * best.1 + PATIENCE => {
                Some("stalled above the tolerance, or is not symmetric")
            }
            _ => None,
        };
        if let Some(reason) = reason {
            return Err(Error::Linalg { operation: NAME, matrix: 0, reason });
        }
        let mut parts = vec![x];
        parts.push(match options.preconditioner {
            Some(_) => of_each_row(&|r| options.precondition(NAME, r), &residuals)?,
            None => residuals,
        });
        if iterations > 0 {
            // The third block is the step just taken: the new vectors without their parts along the previous ones,
            // which are the first `count` of the basis.
            parts.push(weights.slice(s![.., count..]).dot(&basis.slice(s![count..])));
        }
        (directions, iterations) = (concatenate(0, &parts)?.eval()?, iterations + 1);
    }
}
