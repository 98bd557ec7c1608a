//! The element types.

use std::fmt::{Debug, Display};

use half::{bf16, f16};
use num_complex::Complex;

use crate::dtype::{DType, Scalar};

mod sealed {
    #[diagnostic::on_unimplemented(
        message = "an array cannot hold `{Self}`",
        note = "elements are bool, i8 to i64, u8 to u64, f16, bf16, f32, f64 and Complex; for usize, take i64"
    )]
    pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
        /// The value that `a[index]` refers to when it fails inside `checked`, since it must return a reference.
        const PLACEHOLDER: &'static Self;
    }
}

/// A type that arrays can hold: `bool`, the integers of 8 to 64 bits, [`f16`](struct@f16), [`bf16`],
/// `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
///
/// ```
/// use ndfuse::{Element, NdArray, array};
/// fn reversed<T: Element>(a: &NdArray<T>) -> NdArray<T> {
///     a.flip(0)
/// }
/// assert_eq!(reversed(&array![true, false]), array![false, true]);
/// ```
pub trait Element:
    sealed::Element + Copy + Default + PartialEq + Debug + Display + Send + Sync + 'static
{
    /// This type as a value.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($ty:ty: $dtype:ident, $zero:expr;)*) => {$(
        impl sealed::Element for $ty {
            const PLACEHOLDER: &'static Self = &$zero;
        }
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements! {
    bool: Bool, false;
    i8: I8, 0;
    i16: I16, 0;
    i32: I32, 0;
    i64: I64, 0;
    u8: U8, 0;
    u16: U16, 0;
    u32: U32, 0;
    u64: U64, 0;
    f16: F16, f16::ZERO;
    bf16: BF16, bf16::ZERO;
    f32: F32, 0.0;
    f64: F64, 0.0;
    Complex<f32>: ComplexF32, Complex::new(0.0, 0.0);
    Complex<f64>: ComplexF64, Complex::new(0.0, 0.0);
}

#[inline]
pub(crate) fn erase<T: Element>(value: T) -> Scalar {
    Scalar::from_bytes(T::DTYPE, bytemuck::bytes_of(&value))
}

pub(super) fn placeholder<T: Element>() -> &'static T {
    T::PLACEHOLDER
}
