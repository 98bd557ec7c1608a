//! Brings arguments to the form `[batch, rows, cols]` in a working type, and results back.

use super::parts::{larger_part, over, power_of_two_near};
use crate::array::{Working, composite};
use crate::error::{Error, Result};
use crate::layout::{Dims, check_shape, common_shape};
use crate::{Element, Inexact, NdArray};

pub(super) const NOT_FINITE: &str = "has an element that is not finite";
pub(super) const SINGULAR: &str = "is singular";
pub(super) const UNSETTLED: &str = "did not converge";

/// The axes before the last two.
#[derive(Clone)]
pub(super) struct Batch(pub Dims);

/// Runs `work` on `a` as `[batch, rows, cols]` in its working type. Errors are reported under the name `operation`.
pub(super) fn with_matrices<T: Inexact, R>(
    operation: &'static str,
    a: &NdArray<T>,
    work: impl FnOnce(Batch, NdArray<Working<T>>) -> Result<R>,
) -> Result<R> {
    composite(operation, &[&a.view], || {
        let [batch @ .., rows, cols] = a.shape() else {
            return Err(Error::shape(operation, a.shape(), "a matrix needs two axes"));
        };
        work(Batch(batch.into()), a.cast().reshape((check_shape(operation, batch)?, *rows, *cols))?)
    })
}

/// Like [`with_matrices`], but fails unless the matrices are square.
pub(super) fn with_squares<T: Inexact, R>(
    operation: &'static str,
    a: &NdArray<T>,
    work: impl FnOnce(Batch, NdArray<Working<T>>) -> Result<R>,
) -> Result<R> {
    with_matrices(operation, a, |batch, matrices| match sides(&matrices) {
        [_, rows, cols] if rows == cols => work(batch, matrices),
        _ => Err(Error::shape(operation, a.shape(), "the matrix must be square")),
    })
}

pub(super) fn sides<T: Element>(matrices: &NdArray<T>) -> [usize; 3] {
    matrices.shape().try_into().expect("three axes")
}

/// The diagonal of each matrix, as `[batch, len]`.
pub(super) fn diagonals<T: Element>(matrices: &NdArray<T>) -> NdArray<T> {
    let ([batch, rows, cols], layout) = (sides(matrices), &matrices.view.layout);
    let axes = [(batch, layout.strides[0]), (rows.min(cols), layout.strides[1] + layout.strides[2])];
    NdArray::new(matrices.view.with(crate::layout::Layout::from_axes(axes, layout.offset)))
}

/// The first `cols` columns of an identity, for each of `matrices`.
pub(super) fn identities<T: Inexact>(matrices: &NdArray<T>, [rows, cols]: [usize; 2]) -> Result<NdArray<T>> {
    let ones = matrices.filled_here(&[rows, cols], T::one())?;
    ones.tril(0).triu(0).broadcast((matrices.shape()[0], rows, cols))
}

/// The first index along the batch axis at which `is_bad` has a true element. Reading it makes the host wait for the
/// device.
pub(super) fn first(is_bad: &NdArray<bool>) -> Result<Option<usize>> {
    if is_bad.is_empty() {
        return Ok(None);
    }
    let mut shape = vec![1; is_bad.ndim()];
    shape[0] = is_bad.shape()[0];
    let places = NdArray::range(0, shape[0] as i64, 1).reshape(shape)?;
    let place = is_bad.if_else(places, i64::MAX).min().item()?;
    Ok((place < i64::MAX).then_some(place as usize))
}

/// The error for matrix number `matrix`. [`with_matrices`] later replaces the name of the operation.
pub(super) fn refusal(matrix: usize, reason: &'static str) -> Error {
    Error::Linalg { operation: "linalg", matrix, reason }
}

/// Fails if anything in `is_bad`, whose first axis is the batch, is true.
pub(super) fn refuse_any(is_bad: &NdArray<bool>, reason: &'static str) -> Result<()> {
    first(is_bad)?.map_or(Ok(()), |matrix| Err(refusal(matrix, reason)))
}

/// Scales by powers of two so that the largest element along `axes` is near 1. Also returns the divisors, with length 1
/// along each of `axes`. Fails if any element is not finite.
pub(super) fn scaled<T: Inexact>(
    matrices: &NdArray<T>,
    axes: &[usize],
) -> Result<(NdArray<T>, NdArray<T::Part>)> {
    let mut shape = sides(matrices);
    axes.iter().for_each(|&axis| shape[axis] = 1);
    if matrices.is_empty() {
        return Ok((matrices.clone(), matrices.filled_here(&shape, super::parts::real::<T>(1.0))?));
    }
    let largest = larger_part(matrices).max_axis(axes).reshape(shape)?.eval()?;
    refuse_any(&!largest.is_finite(), NOT_FINITE)?;
    let scales = power_of_two_near(&largest).eval()?;
    Ok((over(matrices, &scales), scales))
}

impl Batch {
    fn with(&self, rest: &[usize]) -> Dims {
        self.0.iter().chain(rest).copied().collect()
    }

    /// Replaces the first axis of `result` by the original batch axes, and casts it, without evaluating it.
    pub fn shaped<T: Element, U: Element>(&self, result: &NdArray<T>) -> Result<NdArray<U>> {
        result.reshape(&self.with(&result.shape()[1..])[..]).map(|result| result.cast())
    }

    /// Like [`shaped`](Self::shaped), but evaluates the result.
    pub fn finish<T: Element, U: Element>(&self, result: &NdArray<T>) -> Result<NdArray<U>> {
        self.shaped(result)?.eval()
    }

    /// Broadcasts this batch, of `rows × cols` matrices, with the batch of the right-hand side `b`, and calls `solve`.
    /// That gets a [`Spread`] to apply to its matrices, and the broadcast `b`. The result has the common batch, and is
    /// a vector if `b` is.
    pub fn solve_with<T: Inexact>(
        &self,
        operation: &'static str,
        [rows, cols]: [usize; 2],
        b: &NdArray<T>,
        solve: impl FnOnce(&Spread<'_>, NdArray<Working<T>>) -> Result<NdArray<Working<T>>>,
    ) -> Result<NdArray<T>> {
        let mismatch = || Error::mismatch(operation, &self.with(&[rows, cols]), b.shape());
        let sides = if b.ndim() == 1 { b.insert_axis(1) } else { b.clone() };
        let &[ref own @ .., len, count] = sides.shape() else { return Err(mismatch()) };
        let both =
            Batch(common_shape(operation, &self.0, own).ok().filter(|_| len == rows).ok_or_else(mismatch)?);
        let sides = Spread { from: &Batch(own.into()), to: &both }.of_shape(&sides.cast(), &[len, count])?;
        let x = solve(&Spread { from: self, to: &both }, sides)?;
        both.finish(&if b.ndim() == 1 { x.remove_axis(2) } else { x })
    }
}

/// The broadcast from one batch to a larger one.
pub(super) struct Spread<'a> {
    from: &'a Batch,
    to: &'a Batch,
}

impl Spread<'_> {
    fn of_shape<T: Element>(&self, x: &NdArray<T>, rest: &[usize]) -> Result<NdArray<T>> {
        let spread = x.reshape(&self.from.with(rest)[..])?.broadcast(&self.to.with(rest)[..])?;
        spread.reshape([&[check_shape("linalg", &self.to.0)?], rest].concat())
    }

    /// Broadcasts `x`, whose first axis is the smaller batch, to the larger batch.
    pub fn of<T: Element>(&self, x: &NdArray<T>) -> Result<NdArray<T>> {
        self.of_shape(x, &x.shape()[1..])
    }
}

/// Runs `solve` for a method that returns no `Result`. A wrong shape panics, and any other error is reported when the
/// result is read.
#[track_caller]
pub(super) fn solved<T: Element>(b: &NdArray<T>, solve: impl FnOnce() -> Result<NdArray<T>>) -> NdArray<T> {
    match composite("solve", &[&b.view], solve) {
        Ok(x) => x,
        Err(error @ (Error::ShapeMismatch { .. } | Error::InvalidShape { .. })) => {
            NdArray::or_raise(Err(error), &[&b.view])
        }
        Err(error) => NdArray::new(crate::array::unreadable(error, T::DTYPE, b.shape())),
    }
}
