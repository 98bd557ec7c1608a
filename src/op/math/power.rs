//! Powers and roots.

use super::arithmetic::{Arithmetic, two_to};
use super::coefficients::INVERSE_CBRT;
use super::exponential::{Exponent, exp_of_wide};
use super::logarithm::wide_ln;
use super::wide::Wide;

#[inline(always)]
fn is_whole<F: Arithmetic>(x: F) -> F::Bool {
    x.round_ties_even().equal(x)
}

#[inline(always)]
pub(crate) fn powf<F: Arithmetic>(x: F, y: F) -> F {
    let size = exp_of_wide(wide_ln(x.abs()).times(y));
    let signed = F::select(is_whole(y) & !is_whole(y * 0.5), size.copysign(x), size);
    let is_one = y.equal(0.0) | x.equal(1.0) | (x.equal(-1.0) & y.abs().equal(f64::INFINITY));
    F::select(is_one, 1.0, F::select(x.less(0.0) & x.is_finite() & !is_whole(y), f64::NAN, signed))
}

#[inline(always)]
pub(crate) fn powi<F: Arithmetic>(x: F, n: F::I32) -> F {
    // An `f32` cannot hold every `i32`, but the sum of two can.
    let y = Wide::sum(F::from_masked(n, !0xFF), F::from_masked(n, 0xFF));
    let size = exp_of_wide(wide_ln(x.abs()) * y);
    F::select(y.high.equal(0.0), 1.0, F::select(F::from_masked(n, 1).equal(1.0), size.copysign(x), size))
}

#[inline(always)]
pub(crate) fn cbrt<F: Arithmetic>(x: F) -> F {
    let (mantissa, exponent) = x.abs().split();
    let third = Exponent::normal(exponent, 1.0 / 3.0, 0);
    let rest = mantissa * third.value().mul_add(-3.0, exponent).exp2_of_whole();
    // Newton's method for the inverse root needs no division.
    let mut inverse = rest.polynomial(INVERSE_CBRT);
    let mut steps = if F::IS_DOUBLE { 3 } else { 2 };
    while steps > 0 {
        let miss = (-rest * inverse).mul_add(inverse * inverse, 1.0);
        (inverse, steps) = (miss.mul_add(inverse * (1.0 / 3.0), inverse), steps - 1);
    }
    // A last Newton step uses the exact cube, so that a root that the type can hold comes out exactly.
    let rough = rest * inverse * inverse;
    let square = Wide::product(rough, rough);
    let excess = square.low.mul_add(rough, square.high.mul_add(rough, -rest));
    let root = excess.mul_add(inverse * inverse * (-1.0 / 3.0), rough) * third.power();
    F::select(x.is_finite() & !x.equal(0.0), root.copysign(x), x)
}

#[inline(always)]
pub(crate) fn hypot<F: Arithmetic>(x: F, y: F) -> F {
    let (x, y) = (x.abs(), y.abs());
    let (large, small) = (F::select(x.greater(y), x, y), F::select(x.greater(y), y, x));
    // Very large and very small arguments are scaled by a power of two, which is exact.
    let (edge, down, up) = (F::BIAS / 3, 5 * F::BIAS / 9, 3 * F::BIAS / 4);
    let (is_large, is_small) = (large.greater(two_to(edge)), large.less(two_to(-edge)));
    let scale = F::select(is_large, two_to(-down), F::select(is_small, two_to(up), 1.0));
    let back = F::select(is_large, two_to(down), F::select(is_small, two_to(-up), 1.0));
    let (large, small) = (large * scale, small * scale);
    let length = large.mul_add(large, small * small).sqrt() * back;
    F::select(x.equal(f64::INFINITY) | y.equal(f64::INFINITY), f64::INFINITY, length)
}
