//! Double-length arithmetic: a number with about twice the precision, as the unevaluated sum of two floats.

use std::ops::{Add, Div, Mul, Neg};

use super::arithmetic::{Arithmetic, Constants};

/// `high + low`, where `low` is at most a few units in the last place of `high`.
#[derive(Clone, Copy)]
pub(super) struct Wide<F> {
    pub high: F,
    pub low: F,
}

impl<F: Arithmetic> Wide<F> {
    #[inline(always)]
    pub fn new(high: impl Into<F>, low: impl Into<F>) -> Self {
        Wide { high: high.into(), low: low.into() }
    }

    #[inline(always)]
    pub fn constant(parts: Constants) -> Self {
        Wide { high: F::entry(parts, 0), low: F::entry(parts, 1) }
    }

    /// `a + b`, exactly.
    #[inline(always)]
    pub fn sum(a: F, b: F) -> Self {
        let high = a + b;
        let from_b = high - a;
        Wide { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// `large + small`, exactly if `large` is a multiple of the last place of `small`.
    #[inline(always)]
    pub fn ordered_sum(large: F, small: F) -> Self {
        let high = large + small;
        Wide { high, low: (large - high) + small }
    }

    /// `a * b`, exactly.
    #[inline(always)]
    pub fn product(a: F, b: F) -> Self {
        let high = a * b;
        Wide { high, low: a.mul_add(b, -high) }
    }

    /// `self + small`, on the condition of [`ordered_sum`](Self::ordered_sum).
    #[inline(always)]
    pub fn plus_smaller(self, small: Self) -> Self {
        Wide::ordered_sum(self.high, small.high).with_more(self.low + small.low)
    }

    /// Adds a term that is as small as the low part.
    #[inline(always)]
    pub fn with_more(self, low: F) -> Self {
        Wide { high: self.high, low: self.low + low }
    }

    #[inline(always)]
    pub fn times(self, factor: F) -> Self {
        let Wide { high, low } = Wide::product(self.high, factor);
        Wide { high, low: self.low.mul_add(factor, low) }
    }

    #[inline(always)]
    pub fn select(condition: F::Bool, yes: Self, no: Self) -> Self {
        Wide { high: F::select(condition, yes.high, no.high), low: F::select(condition, yes.low, no.low) }
    }

    #[inline(always)]
    pub fn rounded(self) -> F {
        self.high + self.low
    }
}

impl<F: Arithmetic> Neg for Wide<F> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Wide { high: -self.high, low: -self.low }
    }
}

impl<F: Arithmetic> Add for Wide<F> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Wide::sum(self.high, other.high).with_more(self.low + other.low)
    }
}

impl<F: Arithmetic> Mul for Wide<F> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let Wide { high, low } = self.times(other.high);
        Wide { high, low: self.high.mul_add(other.low, low) }
    }
}

impl<F: Arithmetic> Div for Wide<F> {
    type Output = Self;

    #[inline(always)]
    fn div(self, divisor: Self) -> Self {
        let inverse = F::from(1.0) / divisor.high;
        let high = self.high * inverse;
        let remainder = (-high).mul_add(divisor.high, self.high) + (-high).mul_add(divisor.low, self.low);
        Wide { high, low: remainder * inverse }
    }
}
