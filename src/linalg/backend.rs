//! The factorisations that the host and devices each have their own code for, on `[batch, rows, cols]`.

use super::batch::sides;
use super::host;
#[cfg(feature = "opencl")]
use super::opencl;
use super::triangle::{Diagonal, Triangle};
use crate::error::Result;
use crate::graph::View;
use crate::{Element, Inexact, NdArray};

/// Whether work on `x` runs on an OpenCL device, rather than on the host.
#[cfg(feature = "opencl")]
pub(super) fn is_for_opencl<T: Element>(x: &NdArray<T>) -> bool {
    !x.device().is_host() && !x.device().lacks(T::DTYPE)
}

/// Calls `$function` from `opencl` or from `host`, depending on where work on `$x` runs.
macro_rules! dispatch {
    ($x:expr, $function:ident $arguments:tt) => {
        match () {
            #[cfg(feature = "opencl")]
            _ if is_for_opencl($x) => opencl::$function $arguments,
            _ => host::$function $arguments,
        }
    };
}

/// Wraps `result` as an array on the device of `x`. The host may have computed it, if that device lacks the type.
pub(super) fn beside<T: Element, U: Element>(x: &NdArray<T>, result: View) -> Result<NdArray<U>> {
    NdArray::new(result).to_device(&x.device())
}

/// Brings both arrays to one device, by moving whichever is on the host. Two different OpenCL devices are an error.
pub(super) fn together<T: Element>(a: &NdArray<T>, b: &NdArray<T>) -> Result<[NdArray<T>; 2]> {
    match (a.device(), b.device()) {
        (left, right) if left == right => Ok([a.clone(), b.clone()]),
        (left, right) if left.is_host() => Ok([a.to_device(&right)?, b.clone()]),
        (left, right) if right.is_host() => Ok([a.clone(), b.to_device(&left)?]),
        (left, right) => {
            Err(crate::Error::DeviceMismatch { left: left.to_string(), right: right.to_string() })
        }
    }
}

/// The Cholesky factor, in the lower triangle of the result. A matrix that has no such factor gets a NaN on its
/// diagonal.
pub(super) fn cholesky<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    if a.is_empty() { Ok(a.clone()) } else { beside(a, dispatch!(a, cholesky(&a.view))?) }
}

/// LU with partial pivoting. Returns both factors in one matrix, the row that was swapped in at each step, and the
/// resulting order of the rows of `a`.
pub(super) fn lu<T: Inexact>(a: &NdArray<T>) -> Result<(NdArray<T>, [NdArray<u32>; 2])> {
    if a.is_empty() {
        let none = a.filled_here(&a.shape()[..2], 0)?;
        return Ok((a.clone(), [none.clone(), none]));
    }
    let [factors, pivots, order] = dispatch!(a, lu(&a.view))?;
    Ok((beside(a, factors)?, [beside(a, pivots)?.remove_axis(2), beside(a, order)?.remove_axis(2)]))
}

/// Solves with each triangle of `t` that `steps` names, in turn, starting from `b`.
pub(super) fn solve_triangular<T: Inexact>(
    t: &NdArray<T>,
    steps: &[(Triangle, Diagonal)],
    b: &NdArray<T>,
) -> Result<NdArray<T>> {
    let [t, b] = together(t, b)?;
    if b.is_empty() { Ok(b) } else { beside(&t, dispatch!(&t, solve_triangular(&t.view, steps, &b.view))?) }
}

/// Householder QR. Returns the Householder vectors and the square upper triangle `r`. `a` must be at least as tall as
/// it is wide, and must have been scaled by `batch::scaled`.
pub(super) fn householder<T: Inexact>(a: &NdArray<T>) -> Result<[NdArray<T>; 2]> {
    let [batch, _, n] = sides(a);
    if a.is_empty() {
        return Ok([a.clone(), a.filled_here(&[batch, n, n], T::zero())?]);
    }
    let [vectors, r] = dispatch!(a, householder(&a.view))?;
    Ok([beside(a, vectors)?, beside(a, r)?])
}

/// Multiplies `c` by the product of the Householder reflections that have these `vectors`. That is quicker if `c` is
/// known to be diagonal.
pub(super) fn reflect<T: Inexact>(
    vectors: &NdArray<T>,
    c: &NdArray<T>,
    is_diagonal: bool,
) -> Result<NdArray<T>> {
    if vectors.is_empty() || c.is_empty() {
        return Ok(c.clone());
    }
    beside(vectors, dispatch!(vectors, reflect(&vectors.view, &c.view, is_diagonal))?)
}
