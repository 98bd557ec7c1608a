//! The types that the host adds up products in, and the loop that does so.

use std::marker::PhantomData;

use num_complex::Complex;
use num_traits::Float;

use crate::backend::host::simd::level::{Output, Routine, compiled};
use crate::op::rounding::mul_add;

pub(super) trait Ring: Copy + Default + Sync + 'static {
    fn is_finite(self) -> bool;
    fn plus(self, other: Self) -> Self;
    fn add_product<const FMA: bool>(self, a: Self, b: Self) -> Self;
}

macro_rules! rings {
    ($($ty:ty),+: |$sum:ident, $a:ident, $b:ident| $plus:expr, $add_product:expr) => {$(
        impl Ring for $ty {
            fn is_finite(self) -> bool {
                // Only an infinity or a NaN times zero is not zero.
                let zero = Self::default();
                zero.add_product::<false>(self, zero) == zero
            }

            #[inline(always)]
            fn plus(self, $a: Self) -> Self {
                let $sum = self;
                $plus
            }

            #[inline(always)]
            fn add_product<const FMA: bool>(self, $a: Self, $b: Self) -> Self {
                let $sum = self;
                $add_product
            }
        }
    )+};
}

rings!(u8, u16, u32, u64: |sum, a, b| sum.wrapping_add(a), sum.wrapping_add(a.wrapping_mul(b)));
rings!(f32, f64: |sum, a, b| sum + a, mul_add::<_, FMA>(a, b, sum));
rings!(Complex<f32>, Complex<f64>: |sum, a, b| sum + a, add_complex::<_, FMA>(sum, a, b));

#[inline(always)]
fn add_complex<T: Float, const FMA: bool>(sum: Complex<T>, a: Complex<T>, b: Complex<T>) -> Complex<T> {
    let add = mul_add::<T, FMA>;
    Complex::new(add(-a.im, b.im, add(a.re, b.re, sum.re)), add(a.im, b.re, add(a.re, b.im, sum.im)))
}

/// Evaluates `$body` with `$T` as the [`Ring`] of a number type that is not a half.
macro_rules! by_ring {
    ($dtype:expr, $T:ident => $body:expr) => {
        crate::dtype::by_dtype!($dtype, $T => $body; [I8 u8, U8 u8, I16 u16, U16 u16, I32 u32, U32 u32, I64 u64,
            U64 u64, F32 f32, F64 f64, ComplexF32 num_complex::Complex<f32>, ComplexF64 num_complex::Complex<f64>])
    };
}
pub(super) use by_ring;

struct Combination<T> {
    start: *const T,
    terms: *const [(T, isize)],
}

struct Combine<T>(PhantomData<T>);

impl<T: Ring> Combine<T> {
    /// Fills in whole runs of `N` elements, from `done` on, and returns the position after the last run.
    ///
    /// # Safety
    /// As for [`combine_rows`].
    #[inline(always)]
    unsafe fn runs<const N: usize, const FMA: bool>(
        to: *mut T,
        len: usize,
        mut done: usize,
        input: &Combination<T>,
    ) -> usize {
        while done + N <= len {
            let mut sums = [T::default(); N];
            // SAFETY: the caller's promise.
            unsafe {
                for &(weight, offset) in &*input.terms {
                    let row = input.start.offset(offset).add(done);
                    for (k, sum) in sums.iter_mut().enumerate() {
                        *sum = sum.add_product::<FMA>(row.add(k).read(), weight);
                    }
                }
                to.add(done).cast::<[T; N]>().write(sums);
            }
            done += N;
        }
        done
    }
}

impl<T: Ring> Routine for Combine<T> {
    type Input = Combination<T>;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, input: &Combination<T>) {
        let (to, len) = (output.as_mut_ptr().cast::<T>(), output.len() / size_of::<T>());
        // SAFETY: the caller's promise.
        unsafe {
            let done = if size_of::<T>() <= 8 { Self::runs::<64, FMA>(to, len, 0, input) } else { 0 };
            let done = Self::runs::<8, FMA>(to, len, done, input);
            Self::runs::<1, FMA>(to, len, done, input);
        }
    }
}

/// Writes a weighted sum of dense rows of `len` elements. Each term has a weight, and its row's offset
/// from `start`.
///
/// # Safety
/// The rows must be readable, and `to` writable and apart from them.
#[inline]
pub(super) unsafe fn combine_rows<T: Ring>(start: *const T, terms: &[(T, isize)], to: *mut T, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        compiled::<Combine<T>>()(
            std::slice::from_raw_parts_mut(to.cast(), len * size_of::<T>()),
            &Combination { start, terms },
        )
    }
}
