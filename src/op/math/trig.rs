//! `sin`, `cos` and `tan`.

use std::f64::consts::FRAC_2_PI;

use super::arithmetic::{Arithmetic, two_to};
use super::coefficients::{COS, HALF_PI, SIN, TWO_OVER_PI_DIGITS};
use super::wide::Wide;

/// The largest angles, in `f32` and in `f64`, that are reduced with a three-part `π / 2`. Its error grows with the
/// angle.
const MAX_MODERATE_F32: f64 = 1e6;
const MAX_MODERATE_F64: f64 = 1e13;

/// An angle as a whole number of right angles, and a remainder of at most 0.85 radians.
#[derive(Clone, Copy)]
struct Reduced<F> {
    /// The number of right angles, in the low bits of a sum with [`Arithmetic::ROUNDER`].
    quarters: F,
    rest: Wide<F>,
}

impl<F: Arithmetic> Reduced<F> {
    /// Cody and Waite's reduction, which subtracts the multiple of `π / 2` in three parts.
    #[inline(always)]
    fn of(x: F) -> Self {
        let quarters = x.mul_add(FRAC_2_PI, F::ROUNDER);
        let back = F::from(F::ROUNDER) - quarters;
        let (first, second) =
            (back.mul_add(F::entry(HALF_PI, 0), x), Wide::product(back, F::entry(HALF_PI, 1)));
        let rest =
            Wide::ordered_sum(first, second.high).with_more(back.mul_add(F::entry(HALF_PI, 2), second.low));
        Reduced { quarters, rest }
    }

    /// Payne and Hanek's method, which multiplies by only those digits of `2 / π` that matter.
    #[inline(always)]
    fn of_huge(x: F) -> Self {
        let (digit_bits, digit) = (F::FRACTION_BITS as i32 + 1, |place| F::entry(TWO_OVER_PI_DIGITS, place));
        let (mut scaled, mut kept, mut next) = (x, [digit(0), digit(1), digit(2), digit(3), digit(4)], 5);
        while next < F::count(TWO_OVER_PI_DIGITS) {
            // From this size on, the product with the first kept digit is a whole number of turns, so that digit can be
            // skipped.
            let skips = !scaled.abs().less(two_to(2 * digit_bits + 1));
            let [a, b, c, d, e] = kept;
            let shift = |new: F, old: F| F::select(skips, new, old);
            kept = [shift(b, a), shift(c, b), shift(d, c), shift(e, d), shift(digit(next), e)];
            (scaled, next) = (shift(scaled * two_to(-digit_bits), scaled), next + 1);
        }
        let term = |k: usize| Wide::product(scaled * two_to(-digit_bits * (k as i32 + 1)), kept[k]);
        let zero = Reduced { quarters: F::from(F::ROUNDER), rest: Wide::new(0.0, 0.0) };
        let sum = zero.plus(term(0)).plus(term(1)).plus(term(2)).plus(term(3)).plus(term(4));
        Reduced { rest: sum.rest * Wide::constant(HALF_PI), ..sum }
    }

    /// Adds `term`, which is in units of right angles. At this stage `rest` is in those units too.
    #[inline(always)]
    fn plus(mut self, term: Wide<F>) -> Self {
        for part in [term.high, term.low] {
            let sum = Wide::sum(self.rest.high, (part * 0.25).round_ties_even().mul_add(-4.0, part));
            let whole = sum.high.round_ties_even();
            self.quarters = self.quarters + whole;
            self.rest = Wide::sum(sum.high - whole, sum.low + self.rest.low);
        }
        self
    }

    /// The sine and the cosine of the remainder.
    #[inline(always)]
    fn sin_cos(self) -> (F, F) {
        let Wide { high, low } = self.rest;
        let square = high * high;
        let sin = high + (high * square).mul_add(square.polynomial(SIN), low);
        (sin, square.mul_add(square.polynomial(COS), -high * low) + 1.0)
    }

    #[inline(always)]
    fn sin(self) -> F {
        let (sin, cos) = self.sin_cos();
        let size = F::select(self.quarters.has_bits(1), cos, sin);
        F::select(self.quarters.has_bits(2), -size, size)
    }

    #[inline(always)]
    fn cos(self) -> F {
        Reduced { quarters: self.quarters + 1.0, ..self }.sin()
    }

    #[inline(always)]
    fn tan(self) -> F {
        let ((sin, cos), is_odd) = (self.sin_cos(), self.quarters.has_bits(1));
        F::select(is_odd, -cos, sin) / F::select(is_odd, sin, cos)
    }
}

/// Whether `x` is beyond the range of [`sin`], [`cos`] and [`tan`].
#[inline(always)]
pub(crate) fn is_huge_angle<F: Arithmetic>(x: F) -> F::Bool {
    x.abs().greater(if F::IS_DOUBLE { MAX_MODERATE_F64 } else { MAX_MODERATE_F32 })
}

#[inline(always)]
pub(crate) fn sin<F: Arithmetic>(x: F) -> F {
    F::select(x.equal(0.0), x, Reduced::of(x).sin())
}

#[inline(always)]
pub(crate) fn cos<F: Arithmetic>(x: F) -> F {
    Reduced::of(x).cos()
}

#[inline(always)]
pub(crate) fn tan<F: Arithmetic>(x: F) -> F {
    F::select(x.equal(0.0), x, Reduced::of(x).tan())
}

#[inline(always)]
pub(crate) fn sin_of_huge<F: Arithmetic>(x: F) -> F {
    Reduced::of_huge(x).sin()
}

#[inline(always)]
pub(crate) fn cos_of_huge<F: Arithmetic>(x: F) -> F {
    Reduced::of_huge(x).cos()
}

#[inline(always)]
pub(crate) fn tan_of_huge<F: Arithmetic>(x: F) -> F {
    Reduced::of_huge(x).tan()
}

/// `|sin(π x)|`.
#[inline(always)]
pub(super) fn size_of_sin_pi<F: Arithmetic>(x: F) -> F {
    let halves = ((x - x.round_ties_even()) * 2.0).abs();
    let whole = halves.round_ties_even();
    Reduced { quarters: whole + F::ROUNDER, rest: Wide::constant(HALF_PI).times(halves - whole) }.sin()
}
