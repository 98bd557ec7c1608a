//! Operations that are written once for real and complex elements.

use crate::op::Op;
use crate::{Element, Expr, Float, Inexact, NdArray, Number};

/// The largest exponents of a scale. The reciprocal of such a power of two is still a normal number.
const MAX_F64_EXPONENT: f64 = 1021.0;
const MAX_F32_EXPONENT: f64 = 125.0;

fn complex_op<T: Inexact, U: Element>(op: Op, x: &NdArray<T>) -> NdArray<U> {
    x.mapv(|x| Expr::apply(op, &[x.term()]))
}

pub(super) fn conj<T: Inexact>(x: &NdArray<T>) -> NdArray<T> {
    if T::DTYPE.is_complex() { complex_op(Op::Conj, x) } else { x.clone() }
}

/// The conjugate transpose of each matrix.
pub(super) fn adjoint<T: Inexact>(x: &NdArray<T>) -> NdArray<T> {
    conj(&x.swapped_axes(-1, -2))
}

pub(super) fn abs<T: Inexact>(x: &NdArray<T>) -> NdArray<T::Part> {
    complex_op(Op::Abs, x)
}

/// The larger of the magnitudes of the real and the imaginary part. Unlike the modulus, it cannot overflow.
pub(super) fn larger_part<T: Inexact>(x: &NdArray<T>) -> NdArray<T::Part> {
    let real = x.cast::<T::Part>().abs();
    if T::DTYPE.is_complex() { real.maximum(complex_op::<T, T::Part>(Op::Im, x).abs()) } else { real }
}

fn with_real<T: Inexact>(op: Op, x: &NdArray<T>, real: &NdArray<T::Part>) -> NdArray<T> {
    x.zip_map(real, |x, real| Expr::apply(op, &[x.term(), real.term()]))
}

pub(super) fn times<T: Inexact>(x: &NdArray<T>, factor: &NdArray<T::Part>) -> NdArray<T> {
    with_real(Op::Mul, x, factor)
}

/// `x / divisor`, or `x` itself where the divisor is zero.
pub(super) fn over<T: Inexact>(x: &NdArray<T>, divisor: &NdArray<T::Part>) -> NdArray<T> {
    with_real(Op::Div, x, &divisor.equal(real::<T>(0.0)).if_else(real::<T>(1.0), divisor))
}

/// The number of magnitude 1 in the direction of `x`, and 1 for 0.
pub(super) fn phase<T: Inexact>(x: &NdArray<T>) -> NdArray<T> {
    let scaled = over(x, &larger_part(x));
    x.equal(T::zero()).if_else(T::one(), over(&scaled, &abs(&scaled)))
}

pub(super) fn real<T: Inexact>(value: f64) -> T::Part {
    Number::lit(value)
}

pub(super) fn epsilon<T: Inexact>() -> f64 {
    if size_of::<T::Part>() == 8 { f64::EPSILON } else { f32::EPSILON.into() }
}

/// A power of two near each of `sizes`, or 0 for 0. Dividing by it is exact, and keeps squares in range.
pub(super) fn power_of_two_near<R: Float>(sizes: &NdArray<R>) -> NdArray<R> {
    let highest = R::lit(if size_of::<R>() == 8 { MAX_F64_EXPONENT } else { MAX_F32_EXPONENT });
    sizes.log2().floor().minimum(highest).exp2()
}
