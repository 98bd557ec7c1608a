//! The trait of operations that the math functions are written in.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Shl, Shr, Sub};

/// A longer polynomial is split into its odd and even powers, which a processor can work on at once.
const LONGEST_CHAIN: usize = 10;

/// A table of constants, in one version for `f32` and one for `f64`.
#[derive(Clone, Copy)]
pub(crate) struct Constants {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

/// An `f32` or `f64`, with operations that are exact or correctly rounded. An `f64` operand is a constant.
pub(crate) trait Arithmetic:
    Copy
    + From<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type Bool: Copy + Not<Output = Self::Bool> + BitAnd<Output = Self::Bool> + BitOr<Output = Self::Bool>;
    /// An unsigned integer of the same width, which wraps.
    type Bits: Copy
        + Add<Output = Self::Bits>
        + Sub<Output = Self::Bits>
        + BitAnd<Output = Self::Bits>
        + Shl<usize, Output = Self::Bits>
        + Shr<usize, Output = Self::Bits>;
    type I32: Copy;

    const IS_DOUBLE: bool;
    const FRACTION_BITS: usize = if Self::IS_DOUBLE { 52 } else { 23 };
    const BIAS: i32 = if Self::IS_DOUBLE { 1023 } else { 127 };
    /// Adding this rounds a small number to an integer, which is then in the low bits of the sum.
    const ROUNDER: f64 = 1.5 * two_to(Self::FRACTION_BITS as i32);

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self;
    fn less(self, other: impl Into<Self>) -> Self::Bool;
    fn equal(self, other: impl Into<Self>) -> Self::Bool;
    fn select(condition: Self::Bool, yes: impl Into<Self>, no: impl Into<Self>) -> Self;

    fn to_bits(self) -> Self::Bits;
    fn from_bits(bits: Self::Bits) -> Self;
    fn bits(constant: u64) -> Self::Bits;
    /// Whether any of the bits in `mask` is set.
    fn has_bits(self, mask: u64) -> Self::Bool;
    /// `n & mask`, converted to a float.
    fn from_masked(n: Self::I32, mask: i32) -> Self;

    #[inline(always)]
    fn greater(self, other: impl Into<Self>) -> Self::Bool {
        other.into().less(self)
    }

    /// The lesser of the two, or NaN if `self` is.
    #[inline(always)]
    fn at_most(self, bound: f64) -> Self {
        Self::select(self.greater(bound), bound, self)
    }

    /// The greater of the two, or NaN if `self` is.
    #[inline(always)]
    fn at_least(self, bound: f64) -> Self {
        Self::select(self.less(bound), bound, self)
    }

    #[inline(always)]
    fn is_finite(self) -> Self::Bool {
        self.abs().less(f64::INFINITY)
    }

    #[inline(always)]
    fn is_sign_negative(self) -> Self::Bool {
        self.has_bits(if Self::IS_DOUBLE { 1 << 63 } else { 1 << 31 })
    }

    /// The table's number at `index`.
    #[inline(always)]
    fn entry(table: Constants, index: usize) -> Self {
        Self::from(if Self::IS_DOUBLE { table.double[index] } else { table.single[index].into() })
    }

    #[inline(always)]
    fn count(table: Constants) -> usize {
        if Self::IS_DOUBLE { table.double.len() } else { table.single.len() }
    }

    /// Horner's rule, with the coefficients from `first` on that are `step` apart.
    #[inline(always)]
    fn horner(self, coefficients: Constants, first: usize, step: usize) -> Self {
        let mut place = first + (Self::count(coefficients) - 1 - first) / step * step;
        let mut sum = Self::entry(coefficients, place);
        while place > first {
            place -= step;
            sum = sum.mul_add(self, Self::entry(coefficients, place));
        }
        sum
    }

    #[inline(always)]
    fn polynomial(self, coefficients: Constants) -> Self {
        if Self::count(coefficients) <= LONGEST_CHAIN {
            return self.horner(coefficients, 0, 1);
        }
        let square = self * self;
        let rest = square.horner(coefficients, 2, 2).mul_add(self, square.horner(coefficients, 1, 2));
        rest.mul_add(self, Self::entry(coefficients, 0))
    }

    /// The number whose exponent field is the low bits of `field`, and whose fraction is 0.
    #[inline(always)]
    fn with_exponent(field: Self::Bits) -> Self {
        Self::from_bits(field << Self::FRACTION_BITS)
    }

    /// Two to the power of a whole number in the range of normal exponents.
    #[inline(always)]
    fn exp2_of_whole(self) -> Self {
        Self::with_exponent((self + (Self::ROUNDER + f64::from(Self::BIAS))).to_bits())
    }

    /// Splits a positive normal number into `m * 2^e`, with `m` from `√½` to `√2`, and gives `(m, e)`.
    #[inline(always)]
    fn split_normal(self) -> (Self, Self) {
        let low = Self::from(FRAC_1_SQRT_2).to_bits();
        let moved = self.to_bits() + (Self::from(1.0).to_bits() - low);
        let fraction = moved & Self::bits((1 << Self::FRACTION_BITS) - 1);
        // Adding the exponent to the bits of `ROUNDER` converts it to a float without an instruction that AVX2 lacks.
        let biased = Self::from_bits(Self::from(Self::ROUNDER).to_bits() + (moved >> Self::FRACTION_BITS));
        (Self::from_bits(fraction + low), biased - (Self::ROUNDER + f64::from(Self::BIAS)))
    }

    /// Like [`split_normal`](Self::split_normal), for subnormal numbers too.
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let is_subnormal = self.less(two_to(1 - Self::BIAS));
        let (mantissa, exponent) = Self::select(is_subnormal, self * two_to(60), self).split_normal();
        (mantissa, Self::select(is_subnormal, exponent - 60.0, exponent))
    }
}

/// Two to the power `n`, in the range of normal `f64`.
#[inline(always)]
pub(super) const fn two_to(n: i32) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}
