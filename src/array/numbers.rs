//! The traits that group element types by the operations that they have.

use std::iter::{Product, Sum};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use half::{bf16, f16};
use num_complex::Complex;
use num_traits::{Bounded, FloatConst, FromPrimitive, NumAssign, NumCast, PrimInt};

use super::{Element, Expr, NdArray};
use crate::op::rounding::narrow_float;

/// Any [`Element`] but `bool`.
///
/// ```
/// use ndfuse::{NdArray, Number, array};
/// fn complement<T: Number>(a: &NdArray<T>) -> NdArray<T> {
///     T::lit(10.0) - a
/// }
/// assert_eq!(complement(&array![3u8]), array![7]);
/// ```
#[diagnostic::on_unimplemented(
    message = "arrays of `{Self}` have no arithmetic",
    note = "`cast` to a number type first, or count true elements with `count_nonzero`"
)]
pub trait Number:
    Element
    + NumAssign
    + NumCast
    + FromPrimitive
    + Sum
    + Product
    + Add<NdArray<Self>, Output = NdArray<Self>>
    + Sub<NdArray<Self>, Output = NdArray<Self>>
    + Mul<NdArray<Self>, Output = NdArray<Self>>
    + Div<NdArray<Self>, Output = NdArray<Self>>
    + for<'a> Add<&'a NdArray<Self>, Output = NdArray<Self>>
    + for<'a> Sub<&'a NdArray<Self>, Output = NdArray<Self>>
    + for<'a> Mul<&'a NdArray<Self>, Output = NdArray<Self>>
    + for<'a> Div<&'a NdArray<Self>, Output = NdArray<Self>>
    + Add<Expr<Self>, Output = Expr<Self>>
    + Sub<Expr<Self>, Output = Expr<Self>>
    + Mul<Expr<Self>, Output = Expr<Self>>
    + Div<Expr<Self>, Output = Expr<Self>>
{
    /// A constant in generic code, converted as by `as`.
    ///
    /// ```
    /// use ndfuse::Number;
    /// assert_eq!((f32::lit(2.5), u8::lit(2.5)), (2.5, 2));
    /// ```
    fn lit(value: f64) -> Self;
}

/// An integer or a float: the numbers that have an order.
///
/// ```
/// use ndfuse::{NdArray, Real, array};
/// fn relu<T: Real>(a: &NdArray<T>) -> NdArray<T> {
///     a.maximum(T::zero())
/// }
/// assert_eq!(relu(&array![-1, 2]), array![0, 2]);
/// ```
pub trait Real: Number + PartialOrd + Bounded {}

/// An integer or `bool`: the types with `!`, `&`, `|` and `^`.
///
/// ```
/// use ndfuse::{Bitwise, NdArray, array};
/// fn without<T: Bitwise>(a: &NdArray<T>, b: &NdArray<T>) -> NdArray<T> {
///     a & !b
/// }
/// assert_eq!(without(&array![7], &array![2]), array![5]);
/// ```
pub trait Bitwise:
    Element + Not<Output = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
}

/// A signed or unsigned integer.
///
/// ```
/// use ndfuse::{Integer, NdArray, array};
/// fn halved<T: Integer>(a: &NdArray<T>) -> NdArray<T> {
///     a >> T::one()
/// }
/// assert_eq!(halved(&array![7u8]), array![3]);
/// ```
pub trait Integer: Real + Bitwise + PrimInt + Rem<Output = Self> {}

/// A float or a complex number.
///
/// ```
/// use ndfuse::{Inexact, NdArray, array};
/// fn sigmoid<T: Inexact>(a: &NdArray<T>) -> NdArray<T> {
///     ((-a).exp() + T::one()).recip()
/// }
/// assert_eq!(sigmoid(&array![0.0]), array![0.5]);
/// ```
#[diagnostic::on_unimplemented(
    message = "this needs float or complex elements, not `{Self}`",
    note = "types never promote: `cast::<f32>()` first"
)]
pub trait Inexact: Number + Neg<Output = Self> + sealed::Computed {
    /// The type itself if it is real, or else the type of its real and imaginary parts.
    type Part: Float;
    /// The narrowest complex type that can hold this type's values.
    type AsComplex: Inexact;
}

mod sealed {
    pub trait Computed {
        /// The type in which long computations on this type are carried out.
        type ComputedAs: super::Inexact;
    }
}

/// `f32` if `T` is `f16` or `bf16`, and otherwise `T`.
pub(crate) type Working<T> = <T as sealed::Computed>::ComputedAs;

macro_rules! inexact {
    ($($ty:ty: $part:ty, $complex:ty, $computed:ty;)*) => {$(
        impl Inexact for $ty {
            type Part = $part;
            type AsComplex = Complex<$complex>;
        }

        impl sealed::Computed for $ty {
            type ComputedAs = $computed;
        }
    )*};
}

inexact! {
    f16: f16, f32, f32;
    bf16: bf16, f32, f32;
    f32: f32, f32, f32;
    f64: f64, f64, f64;
    Complex<f32>: f32, f32, Complex<f32>;
    Complex<f64>: f64, f64, Complex<f64>;
}

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
///
/// ```
/// use ndfuse::{Float, NdArray, array};
/// fn to_tenths<T: Float>(a: &NdArray<T>) -> NdArray<T> {
///     (a * T::lit(10.0)).round()
/// }
/// assert_eq!(to_tenths(&array![0.26f32]), array![3.0]);
/// ```
#[diagnostic::on_unimplemented(
    message = "this needs float elements, not `{Self}`",
    note = "types never promote: `cast::<f32>()` first"
)]
pub trait Float: Real + Inexact<Part = Self> + num_traits::Float + FloatConst {}

impl Bitwise for bool {}

macro_rules! numbers {
    ($($ty:ty: |$value:ident| $lit:expr; $($trait:ident)*;)*) => {$(
        impl Number for $ty {
            #[inline]
            fn lit($value: f64) -> Self {
                $lit
            }
        }
        $(impl $trait for $ty {})*
    )*};
}

numbers! {
    i8: |v| v as i8; Real Bitwise Integer;
    i16: |v| v as i16; Real Bitwise Integer;
    i32: |v| v as i32; Real Bitwise Integer;
    i64: |v| v as i64; Real Bitwise Integer;
    u8: |v| v as u8; Real Bitwise Integer;
    u16: |v| v as u16; Real Bitwise Integer;
    u32: |v| v as u32; Real Bitwise Integer;
    u64: |v| v as u64; Real Bitwise Integer;
    f16: |v| f16::from_f32(narrow_float(v)); Real Float;
    bf16: |v| bf16::from_f32(narrow_float(v)); Real Float;
    f32: |v| v as f32; Real Float;
    f64: |v| v; Real Float;
    Complex<f32>: |v| Complex::new(v as f32, 0.0);;
    Complex<f64>: |v| Complex::new(v, 0.0);;
}
