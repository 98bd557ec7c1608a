//! Takes floats apart into a mantissa and a power of two, and puts them together again, without branches.

pub(crate) trait FloatParts: Copy {
    /// The exponent of the highest set bit. For a zero, an infinity or a NaN it is meaningless, but of about the size
    /// of other exponents.
    fn exponent(self) -> i32;
    /// The number divided by two to its exponent, which has a magnitude in `[1, 2)`. A zero, an infinity or a NaN is
    /// unchanged.
    fn mantissa(self) -> Self;
    /// A mantissa times two to the power `n`, rounded once.
    fn scale(self, n: i32) -> Self;
}

/// Numbers below two to this power, which include the subnormal ones, are first multiplied by two to `LIFT`.
const TINY: i32 = -100;
const LIFT: i32 = 64;

macro_rules! parts {
    ($($T:ident $U:ident),*) => {$(const _: () = {
        const FRACTION_BITS: u32 = $T::MANTISSA_DIGITS - 1;
        const BIAS: i32 = $T::MAX_EXP - 1;

        #[inline(always)]
        fn power_of_two(n: i32) -> $T {
            $T::from_bits(((n + BIAS) as $U) << FRACTION_BITS)
        }

        /// The bits of the number after scaling it to be normal, and how much that raised its exponent.
        #[inline(always)]
        fn lifted(x: $T) -> ($U, i32) {
            let lift = if x.abs() < power_of_two(TINY) { LIFT } else { 0 };
            ((x * power_of_two(lift)).to_bits(), lift)
        }

        impl FloatParts for $T {
            #[inline(always)]
            fn exponent(self) -> i32 {
                let (bits, lift) = lifted(self);
                ((bits >> FRACTION_BITS) as i32 & (2 * BIAS + 1)) - BIAS - lift
            }

            #[inline(always)]
            fn mantissa(self) -> $T {
                let bits = (lifted(self).0 & !$T::INFINITY.to_bits()) | power_of_two(0).to_bits();
                if (self != 0.0) & self.is_finite() { $T::from_bits(bits) } else { self }
            }

            #[inline(always)]
            fn scale(self, n: i32) -> $T {
                // Half of `n` is always the exponent of a normal number, and multiplying a mantissa by that is exact.
                // So only the second product rounds.
                let n = n.clamp(2 - 2 * BIAS, 2 * BIAS);
                self * power_of_two(n / 2) * power_of_two(n - n / 2)
            }
        }
    };)*};
}

parts!(f32 u32, f64 u64);
