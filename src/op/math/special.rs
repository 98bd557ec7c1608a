//! The error function and the gamma function.

use std::f64::consts::{FRAC_1_PI, LOG2_E};

use super::arithmetic::Arithmetic;
use super::coefficients::{ERF, ERFC, LN_2, LN_GAMMA, LN_GAMMA_MIDDLE, STIRLING, STIRLING_CONSTANT};
use super::exponential::{Exponent, exp_m1_near_zero, exp_of_wide};
use super::logarithm::wide_ln;
use super::trig::size_of_sin_pi;
use super::wide::Wide;

/// From here on, `erf` rounds to 1 in `f32`, and in `f64`.
const ERF_IS_ONE_F32: f64 = 4.0;
const ERF_IS_ONE_F64: f64 = 6.0;
/// From here on, `erfc` underflows to 0 in `f32`, and in `f64`.
const ERFC_IS_ZERO_F32: f64 = 11.0;
const ERFC_IS_ZERO_F64: f64 = 28.0;
/// Below this magnitude, `ln_gamma(-x)` and `ln_gamma(x)` are equal to within rounding.
const SYMMETRIC_BELOW: f64 = 1e-17;

/// Computed as `-exp_m1(ln(erfc(x)))`, which is accurate near 0 and near 1 with a single polynomial.
#[inline(always)]
pub(crate) fn erf<F: Arithmetic>(x: F) -> F {
    let size = x.abs().at_most(if F::IS_DOUBLE { ERF_IS_ONE_F64 } else { ERF_IS_ONE_F32 });
    let ln_erfc = (-size).mul_add(size.polynomial(ERF), -size);
    let n = Exponent::normal(ln_erfc, LOG2_E, 0);
    // The low part of `ln(2)` is left out. It matters only for a large `n`, where the power is too small to affect the
    // result.
    let rest = n.value().mul_add(-F::entry(LN_2, 0), ln_erfc);
    exp_m1_near_zero(rest).mul_add(n.power(), n.power() - 1.0).copysign(x)
}

/// Computed as `exp(-x²) / (1 + 2x)` times a factor that is near 1 everywhere.
#[inline(always)]
pub(crate) fn erfc<F: Arithmetic>(x: F) -> F {
    let size = x.abs().at_most(if F::IS_DOUBLE { ERFC_IS_ZERO_F64 } else { ERFC_IS_ZERO_F32 });
    let (share, bell) = (size / (size + 3.0), exp_of_wide(Wide::product(size, -size)));
    let tail = bell.mul_add(share * (share - 0.5).polynomial(ERFC), bell) / size.mul_add(2.0, 1.0);
    F::select(x.less(0.0), -tail + 2.0, tail)
}

/// From here on, Stirling's series is used.
const STIRLING_FROM: u8 = 8;

/// Whether `x` is outside the range of [`ln_gamma`].
#[inline(always)]
pub(crate) fn is_negative<F: Arithmetic>(x: F) -> F::Bool {
    x.less(0.0)
}

/// `ln_gamma` of a positive number, before its last rounding.
#[inline(always)]
fn wide_ln_gamma<F: Arithmetic>(x: F) -> Wide<F> {
    // Γ(x + 1) is x Γ(x), which brings a small argument to between 1 and 2.
    let (mut lowered, mut product, mut steps) = (x, F::from(1.0), 2);
    while steps < STIRLING_FROM {
        let is_above = lowered.greater(2.0);
        lowered = F::select(is_above, lowered - 1.0, lowered);
        (product, steps) = (F::select(is_above, product * lowered, product), steps + 1);
    }
    let (is_below, is_large) = (x.less(1.0), x.greater(f64::from(STIRLING_FROM)));
    let logarithm = wide_ln(F::select(is_below | is_large, x, product));

    // Taking the zeros at 1 and 2 out of the polynomial keeps the result accurate near them.
    let past_one = F::select(is_below, x, lowered - 1.0);
    let (gap, middle) = (past_one - 0.5, Wide::<F>::constant(LN_GAMMA_MIDDLE));
    let ratio = Wide::ordered_sum(middle.high, gap.mul_add(gap.polynomial(LN_GAMMA), middle.low));
    let small =
        Wide::product(past_one, past_one - 1.0) * ratio + Wide::select(is_below, -logarithm, logarithm);

    let inverse = F::from(1.0) / x;
    let series = inverse.mul_add((inverse * inverse).polynomial(STIRLING), F::entry(STIRLING_CONSTANT, 0));
    let large = Wide::new(logarithm.high - 1.0, logarithm.low).times(x - 0.5);
    Wide::select(is_large, Wide::ordered_sum(large.high, series).with_more(large.low), small)
}

#[inline(always)]
pub(crate) fn ln_gamma<F: Arithmetic>(x: F) -> F {
    // Only a NaN argument should give NaN. Any other NaN here comes from an infinite intermediate, and the result is
    // then infinite.
    let result = wide_ln_gamma(x).rounded();
    F::select(result.is_finite(), result, x.abs() + f64::INFINITY)
}

/// `ln_gamma` of a negative number, by Euler's reflection formula. Its terms cancel near the zeros that lie between -17
/// and -2.
#[inline(always)]
pub(crate) fn ln_gamma_of_negative<F: Arithmetic>(x: F) -> F {
    let (size, mirrored) = (-x, wide_ln_gamma(-x));
    let reflected = -(wide_ln(size_of_sin_pi(x) * FRAC_1_PI * size) + mirrored);
    // Next to 0 the product would underflow, so the value at `-x` is used.
    let result = Wide::select(size.less(SYMMETRIC_BELOW), mirrored, reflected).rounded();
    F::select(size.round_ties_even().equal(size), f64::INFINITY, result)
}
