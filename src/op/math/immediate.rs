//! [`Arithmetic`] on the host's own numbers.

use std::num::Wrapping;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Arithmetic;

/// A number that a math function computes with directly, rather than recording code for it.
#[derive(Clone, Copy)]
pub(crate) struct Immediate<T>(pub T);

macro_rules! operators {
    ($T:ident: $($Trait:ident $method:ident),*) => {$(
        impl<Other: Into<Self>> $Trait<Other> for Immediate<$T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                Immediate(self.0.$method(other.into().0))
            }
        }
    )*};
}

macro_rules! arithmetic {
    ($T:ident $U:ident) => {
        operators!($T: Add add, Sub sub, Mul mul, Div div);

        impl From<f64> for Immediate<$T> {
            #[inline(always)]
            fn from(constant: f64) -> Self {
                Immediate(constant as $T)
            }
        }

        impl Neg for Immediate<$T> {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                Immediate(-self.0)
            }
        }

        impl Arithmetic for Immediate<$T> {
            type Bool = bool;
            type Bits = Wrapping<$U>;
            type I32 = Immediate<i32>;

            const IS_DOUBLE: bool = $U::BITS == 64;

            #[inline(always)]
            fn abs(self) -> Self {
                Immediate(self.0.abs())
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                Immediate(self.0.sqrt())
            }

            #[inline(always)]
            fn round_ties_even(self) -> Self {
                Immediate(self.0.round_ties_even())
            }

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Immediate(self.0.copysign(sign.0))
            }

            #[inline(always)]
            fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
                Immediate(self.0.mul_add(factor.into().0, term.into().0))
            }

            #[inline(always)]
            fn less(self, other: impl Into<Self>) -> bool {
                self.0 < other.into().0
            }

            #[inline(always)]
            fn equal(self, other: impl Into<Self>) -> bool {
                self.0 == other.into().0
            }

            #[inline(always)]
            fn select(condition: bool, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
                Immediate(std::hint::select_unpredictable(condition, yes.into().0, no.into().0))
            }

            #[inline(always)]
            fn to_bits(self) -> Wrapping<$U> {
                Wrapping(self.0.to_bits())
            }

            #[inline(always)]
            fn from_bits(bits: Wrapping<$U>) -> Self {
                Immediate($T::from_bits(bits.0))
            }

            #[inline(always)]
            fn bits(constant: u64) -> Wrapping<$U> {
                Wrapping(constant as $U)
            }

            #[inline(always)]
            fn has_bits(self, mask: u64) -> bool {
                self.0.to_bits() & mask as $U != 0
            }

            #[inline(always)]
            fn from_masked(n: Immediate<i32>, mask: i32) -> Self {
                Immediate((n.0 & mask) as $T)
            }
        }
    };
}

arithmetic!(f32 u32);
arithmetic!(f64 u64);
