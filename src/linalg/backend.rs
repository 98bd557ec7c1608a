//! The factorisations that the host and devices each have their own code for, on `[batch, rows, cols]`.

use super::batch::sides;
use super::host;
#[cfg(feature = "opencl")]
use super::opencl;
use super::triangle::{Diagonal, Triangle};
use crate::error::Result;
use crate::graph::View;
use crate::{Element, Inexact, NdArray};

/// Whether work on `x` is for an OpenCL device.
#[cfg(feature = "opencl")]
pub(super) fn is_for_opencl<T: Element>(x: &NdArray<T>) -> bool {
    !x.device().is_host() && !x.device().lacks(T::DTYPE)
}

/// Calls the function of this name that suits `$x`.
macro_rules! dispatch {
    ($x:expr, $function:ident $arguments:tt) => {
        match () {
            #[cfg(feature = "opencl")]
            _ if is_for_opencl($x) => opencl::$function $arguments,
            _ => host::$function $arguments,
        }
    };
}

/// A result as an array on the device of `x`, which the host may have computed it for.
pub(super) fn beside<T: Element, U: Element>(x: &NdArray<T>, result: View) -> Result<NdArray<U>> {
    NdArray::new(result).to_device(&x.device())
}

/// `b` on the device of `a`, or the other way round if that is the host.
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

/// The factor is in the lower triangle. If there is none, its diagonal has a NaN.
pub(super) fn cholesky<T: Inexact>(a: &NdArray<T>) -> Result<NdArray<T>> {
    if a.is_empty() { Ok(a.clone()) } else { beside(a, dispatch!(a, cholesky(&a.view))?) }
}

/// Both factors in one matrix; the row that each was swapped with in turn; and the rows of `a` in their new order.
pub(super) fn lu<T: Inexact>(a: &NdArray<T>) -> Result<(NdArray<T>, [NdArray<u32>; 2])> {
    if a.is_empty() {
        let none = a.filled_here(&a.shape()[..2], 0)?;
        return Ok((a.clone(), [none.clone(), none]));
    }
    let [factors, pivots, order] = dispatch!(a, lu(&a.view))?;
    Ok((beside(a, factors)?, [beside(a, pivots)?.remove_axis(2), beside(a, order)?.remove_axis(2)]))
}

/// Solves with each of some triangles of `t` in turn.
pub(super) fn solve_triangular<T: Inexact>(
    t: &NdArray<T>,
    steps: &[(Triangle, Diagonal)],
    b: &NdArray<T>,
) -> Result<NdArray<T>> {
    let [t, b] = together(t, b)?;
    if b.is_empty() { Ok(b) } else { beside(&t, dispatch!(&t, solve_triangular(&t.view, steps, &b.view))?) }
}

/// The vectors of the reflections that make `a` triangular, and that square triangle. `a` must be at least as tall as it is
/// wide, and have been scaled.
pub(super) fn householder<T: Inexact>(a: &NdArray<T>) -> Result<[NdArray<T>; 2]> {
    let [batch, _, n] = sides(a);
    if a.is_empty() {
        return Ok([a.clone(), a.filled_here(&[batch, n, n], T::zero())?]);
    }
    let [vectors, r] = dispatch!(a, householder(&a.view))?;
    Ok([beside(a, vectors)?, beside(a, r)?])
}

/// The product of the reflections with these vectors, times `c`. That is quicker if `c` is known to be diagonal.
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
