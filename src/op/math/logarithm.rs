//! `ln`, and the functions that are made from it.

use std::f64::consts::{LOG2_E, LOG10_E};

use super::arithmetic::{Arithmetic, two_to};
use super::coefficients::{ATANH, LN, LN_2, LOG10_2, TWO_THIRDS};
use super::exponential::exp_of_wide;
use super::wide::Wide;

/// From here on, 1 is negligible beside `x`. Up to here, the square of `x` is finite even in `f32`.
const LARGE: f64 = two_to(60);

/// `ln(1 + x)`, for `1 + x` from `√½` to `√2`.
#[inline(always)]
fn ln_1p_near_zero<F: Arithmetic>(x: F) -> F {
    (x * x).mul_add(x.polynomial(LN), x)
}

/// `result` if `x` is positive and finite, and else what any logarithm of it is.
#[inline(always)]
fn or_special<F: Arithmetic>(result: F, x: F) -> F {
    let at_most_zero = F::select(x.equal(0.0), f64::NEG_INFINITY, f64::NAN);
    F::select(x.greater(0.0), F::select(x.less(f64::INFINITY), result, x), at_most_zero)
}

#[inline(always)]
fn ln_of_parts<F: Arithmetic>((mantissa, exponent): (F, F)) -> F {
    exponent.mul_add(F::entry(LN_2, 0), ln_1p_near_zero(mantissa - 1.0))
}

#[inline(always)]
pub(crate) fn ln<F: Arithmetic>(x: F) -> F {
    or_special(ln_of_parts(x.split()), x)
}

/// Like [`ln`], for a positive normal number only.
#[inline(always)]
pub(super) fn ln_of_normal<F: Arithmetic>(x: F) -> F {
    ln_of_parts(x.split_normal())
}

#[inline(always)]
pub(crate) fn log2<F: Arithmetic>(x: F) -> F {
    let (mantissa, exponent) = x.split();
    or_special(ln_1p_near_zero(mantissa - 1.0).mul_add(LOG2_E, exponent), x)
}

#[inline(always)]
pub(crate) fn log10<F: Arithmetic>(x: F) -> F {
    let ((mantissa, exponent), step) = (x.split(), Wide::<F>::constant(LOG10_2));
    let small = ln_1p_near_zero(mantissa - 1.0).mul_add(LOG10_E, exponent * step.low);
    or_special(exponent.mul_add(step.high, small), x)
}

/// `ln(x)` with eleven more bits, which is what a power as large as `f64::MAX` needs.
#[inline(always)]
pub(super) fn wide_ln<F: Arithmetic>(x: F) -> Wide<F> {
    // ln(m) is 2 atanh(s), where s is (m - 1) / (m + 1).
    let (mantissa, exponent) = x.split();
    let s = Wide::new(mantissa - 1.0, 0.0) / Wide::ordered_sum(F::from(1.0), mantissa);
    let (square, lead) = (s * s, Wide::<F>::constant(TWO_THIRDS));
    let series =
        Wide::ordered_sum(lead.high, square.rounded().mul_add(square.high.polynomial(ATANH), lead.low));
    let of_mantissa = Wide::new(s.high * 2.0, s.low * 2.0).plus_smaller(s * square * series);
    let sum = Wide::constant(LN_2).times(exponent).plus_smaller(of_mantissa);
    Wide { high: or_special(sum.high, x), low: sum.low }
}

#[inline(always)]
pub(crate) fn log<F: Arithmetic>(x: F, base: F) -> F {
    let (above, below) = (wide_ln(x), wide_ln(base));
    let quotient = (above / below).rounded();
    F::select(quotient.abs().greater(0.0), quotient, above.high / below.high)
}

#[inline(always)]
pub(crate) fn ln_1p<F: Arithmetic>(x: F) -> F {
    let sum = x + 1.0;
    let (mantissa, exponent) = sum.split_normal();
    // This computes `mantissa - 1` from `x` itself, which keeps the bits that `sum` has lost.
    let down = (-exponent).exp2_of_whole();
    let gap = F::select(x.less(LARGE), x.mul_add(down, down - 1.0), mantissa - 1.0);
    let result = or_special(exponent.mul_add(F::entry(LN_2, 0), ln_1p_near_zero(gap)), sum);
    F::select(x.equal(0.0), x, result)
}

#[inline(always)]
pub(crate) fn logaddexp<F: Arithmetic>(x: F, y: F) -> F {
    let (large, small) = (F::select(x.greater(y), x, y), F::select(x.greater(y), y, x));
    large + F::select(x.equal(y), F::entry(LN_2, 0), ln_1p(exp_of_wide(Wide::sum(small, -large))))
}

/// `ln(1 + x + root)`, where `root` is about `x` if that is large, and may then have overflowed.
#[inline(always)]
fn ln_1p_of_sum<F: Arithmetic>(x: F, root: F) -> F {
    let is_large = x.greater(LARGE);
    ln_1p(F::select(is_large, x, x + root)) + F::select(is_large, F::entry(LN_2, 0), 0.0)
}

#[inline(always)]
pub(crate) fn asinh<F: Arithmetic>(x: F) -> F {
    ln_1p_of_sum(x.abs(), x * x / (x.mul_add(x, 1.0).sqrt() + 1.0)).copysign(x)
}

#[inline(always)]
pub(crate) fn acosh<F: Arithmetic>(x: F) -> F {
    F::select(x.less(1.0), f64::NAN, ln_1p_of_sum(x - 1.0, x.mul_add(x, -1.0).sqrt()))
}

#[inline(always)]
pub(crate) fn atanh<F: Arithmetic>(x: F) -> F {
    // 2a / (1 - a), in a form whose larger part is exact.
    let twice = x.abs() * 2.0;
    let ratio = twice.mul_add(x.abs() / (-x.abs() + 1.0), twice);
    F::select(x.abs().greater(1.0), f64::NAN, (ln_1p(ratio) * 0.5).copysign(x))
}
