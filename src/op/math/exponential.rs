//! `exp`, and the functions that are made from it.

use std::f64::consts::LOG2_E;

use super::arithmetic::Arithmetic;
use super::coefficients::{EXP, EXP2, LN_2};
use super::wide::Wide;

/// From here on, `exp(-x)` is negligible beside `exp(x)`.
const ONE_SIDED: f64 = 20.0;
/// Below this magnitude `exp(x) - 1` rounds to `x`, whose last bit could be lost by halving if it is subnormal.
const LINEAR_BELOW: f64 = 1e-20;

/// Limits an argument to a range at whose ends the exponential is 0 and infinite.
#[inline(always)]
fn limited<F: Arithmetic>(x: F) -> F {
    x.at_most(F::BIAS.into()).at_least((-F::BIAS).into())
}

/// A whole number `n`, kept in the low bits of a sum with [`Arithmetic::ROUNDER`] and `offset`.
#[derive(Clone, Copy)]
pub(super) struct Exponent<F> {
    sum: F,
    offset: f64,
}

impl<F: Arithmetic> Exponent<F> {
    /// Rounds `x * factor` to the integer `n`, such that [`power`](Self::power) gives 2 to the `n + shift`.
    #[inline(always)]
    pub fn normal(x: F, factor: f64, shift: i32) -> Self {
        let offset = F::ROUNDER + f64::from(F::BIAS + shift);
        Exponent { sum: x.mul_add(factor, offset), offset }
    }

    /// Like [`normal`](Self::normal), but for use with [`scale`](Self::scale), which takes twice the range of
    /// exponents.
    #[inline(always)]
    fn any(x: F, factor: f64, shift: i32) -> Self {
        Exponent::normal(x, factor, F::BIAS + shift)
    }

    #[inline(always)]
    pub fn value(self) -> F {
        self.sum - self.offset
    }

    #[inline(always)]
    pub fn power(self) -> F {
        F::with_exponent(self.sum.to_bits())
    }

    /// Multiplies by the power in two halves, so that subnormal and infinite results come out right.
    #[inline(always)]
    fn scale(self, x: F) -> F {
        let first = F::with_exponent(self.sum.to_bits() >> 1);
        x * first * F::from_bits(self.power().to_bits() - first.to_bits())
    }

    /// `x - n ln(2)`.
    #[inline(always)]
    fn remainder(self, x: F) -> F {
        let ln_2 = Wide::<F>::constant(LN_2);
        self.value().mul_add(-ln_2.low, self.value().mul_add(-ln_2.high, x))
    }
}

/// `exp(x) - 1`, for an `x` within `ln(2) / 2` of 0.
#[inline(always)]
pub(super) fn exp_m1_near_zero<F: Arithmetic>(x: F) -> F {
    (x * x).mul_add(x.polynomial(EXP), x)
}

/// `exp(x) * 2^shift`, for an `x` that is [`limited`].
#[inline(always)]
fn shifted_exp<F: Arithmetic>(x: F, shift: i32) -> F {
    let n = Exponent::any(x, LOG2_E, shift);
    let rest = n.remainder(x);
    n.scale(rest.polynomial(EXP).mul_add(rest, 1.0).mul_add(rest, 1.0))
}

/// `exp(x) - 1`, where `exp(x)` is far from overflow and underflow.
#[inline(always)]
fn moderate_exp_m1<F: Arithmetic>(x: F) -> F {
    let n = Exponent::normal(x, LOG2_E, 0);
    exp_m1_near_zero(n.remainder(x)).mul_add(n.power(), n.power() - 1.0)
}

#[inline(always)]
pub(crate) fn exp<F: Arithmetic>(x: F) -> F {
    shifted_exp(limited(x), 0)
}

/// `exp` of a double-length number. The error before the last rounding is under a quarter of an ulp, so a result that
/// the type can hold comes out exactly.
#[inline(always)]
pub(super) fn exp_of_wide<F: Arithmetic>(x: Wide<F>) -> F {
    let (high, ln_2) = (limited(x.high), Wide::<F>::constant(LN_2));
    let n = Exponent::any(high, LOG2_E, 0);
    let rest = n.value().mul_add(-ln_2.high, high);
    // The low part is dropped if the argument was clamped, since beside an infinity it is NaN.
    let low = n.value().mul_add(-ln_2.low, F::select(high.equal(x.high), x.low, 0.0));
    let head = Wide::ordered_sum(F::from(1.0), rest);
    let tail = (rest * rest).mul_add(rest.polynomial(EXP), head.low);
    n.scale(head.high + low.mul_add(head.high + tail, tail))
}

#[inline(always)]
pub(crate) fn exp2<F: Arithmetic>(x: F) -> F {
    let bound = 1.5 * f64::from(F::BIAS);
    let x = x.at_most(bound).at_least(-bound);
    let n = Exponent::any(x, 1.0, 0);
    let rest = x - n.value();
    n.scale(rest.polynomial(EXP2).mul_add(rest, 1.0))
}

#[inline(always)]
pub(crate) fn exp_m1<F: Arithmetic>(x: F) -> F {
    // Half of the result is found, since the last power of two overflows before the result does.
    let bounded = x.at_most((f64::from(F::BIAS) + 1.4) / LOG2_E).at_least(-2.0 * ONE_SIDED);
    let n = Exponent::normal(bounded, LOG2_E, -1);
    let half = exp_m1_near_zero(n.remainder(bounded)).mul_add(n.power(), n.power() - 0.5);
    F::select(x.abs().less(LINEAR_BELOW), x, half + half)
}

#[inline(always)]
pub(crate) fn sinh<F: Arithmetic>(x: F) -> F {
    let size = x.abs().at_most(F::BIAS.into());
    let gain = moderate_exp_m1(size);
    let both_sides = (gain + gain / (gain + 1.0)) * 0.5;
    F::select(size.less(ONE_SIDED), both_sides, shifted_exp(size, -1)).copysign(x)
}

#[inline(always)]
pub(crate) fn cosh<F: Arithmetic>(x: F) -> F {
    let half = shifted_exp(x.abs().at_most(F::BIAS.into()), -1);
    half + F::from(0.25) / half
}

#[inline(always)]
pub(crate) fn tanh<F: Arithmetic>(x: F) -> F {
    let gain = moderate_exp_m1(x.abs().at_most(ONE_SIDED) * 2.0);
    (gain / (gain + 2.0)).copysign(x)
}

#[inline(always)]
pub(crate) fn sigmoid<F: Arithmetic>(x: F) -> F {
    let small = shifted_exp(-x.abs().at_most(F::BIAS.into()), 0);
    F::select(x.less(0.0), small, 1.0) / (small + 1.0)
}
