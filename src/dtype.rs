//! Element types as values, for the layers that are not generic.

use std::fmt;

/// The type of an array's elements.
///
/// ```
/// use ndfuse::{DType, Element, array};
/// assert_eq!(array![1u8, 2].dtype(), DType::U8);
/// assert_eq!(f32::DTYPE.to_string(), "f32");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `i8`
    I8,
    /// `i16`
    I16,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `u8`
    U8,
    /// `u16`
    U16,
    /// `u32`
    U32,
    /// `u64`
    U64,
    /// [`f16`](struct@crate::f16)
    F16,
    /// [`bf16`](crate::bf16)
    BF16,
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`
    ComplexF32,
    /// `Complex<f64>`
    ComplexF64,
}

use DType::*;

impl DType {
    /// Bytes per element.
    pub(crate) const fn size(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | ComplexF32 => 8,
            ComplexF64 => 16,
        }
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    pub(crate) const fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, U8 | U16 | U32 | U64)
    }

    pub(crate) const fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    pub(crate) const fn is_complex(self) -> bool {
        matches!(self, ComplexF32 | ComplexF64)
    }

    /// Whether the back ends compute in this type directly, which they do for all but the half and complex types.
    #[inline]
    pub(crate) const fn is_plain(self) -> bool {
        !self.is_half() && !self.is_complex()
    }

    /// The type of a complex number's real and imaginary parts. Any other type gives itself.
    pub(crate) const fn part(self) -> DType {
        match self {
            ComplexF32 => F32,
            ComplexF64 => F64,
            other => other,
        }
    }

    /// The unsigned integer of the same size, for any but a complex type.
    pub(crate) const fn unsigned(self) -> DType {
        [U8, U16, U32, U64][self.size().ilog2() as usize]
    }

    /// The type that arithmetic on this one is carried out in.
    pub(crate) const fn widened(self) -> DType {
        if self.is_half() { F32 } else { self }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ComplexF32 | ComplexF64 => f.pad(&format!("Complex<{}>", self.part())),
            _ => f.pad(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// One element of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub dtype: DType,
    /// The bits of the real and imaginary parts, zero-extended.
    pub parts: [u64; 2],
}

impl Scalar {
    /// Reads an element from the bytes it has in memory.
    #[inline]
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Scalar {
        let bits = |part: &[u8]| match *part {
            [] => 0,
            [byte] => u64::from(byte),
            [_, _] => u64::from(bytemuck::pod_read_unaligned::<u16>(part)),
            [_, _, _, _] => u64::from(bytemuck::pod_read_unaligned::<u32>(part)),
            _ => bytemuck::pod_read_unaligned(part),
        };
        let (re, im) = bytes.split_at(dtype.part().size());
        Scalar { dtype, parts: [bits(re), bits(im)] }
    }
}

/// Evaluates `$body` with `$T` as the element type that `$dtype` names, which must be of the given kind.
macro_rules! by_dtype {
    ($dtype:expr, $T:ident => $body:expr; inexact) => {
        $crate::dtype::by_dtype!($dtype, $T => $body; [F16 half::f16, BF16 half::bf16, F32 f32, F64 f64,
            ComplexF32 num_complex::Complex<f32>, ComplexF64 num_complex::Complex<f64>])
    };
    ($dtype:expr, $T:ident => $body:expr; bits) => {
        $crate::dtype::by_dtype!($dtype.unsigned(), $T => $body; [U8 u8, U16 u16, U32 u32, U64 u64])
    };
    ($dtype:expr, $T:ident => $body:expr; real) => {
        $crate::dtype::by_dtype!($dtype, $T => $body; [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64])
    };
    ($dtype:expr, $T:ident => $body:expr; [$($variant:ident $ty:ty),*]) => {
        match $dtype {
            $($crate::dtype::DType::$variant => {
                type $T = $ty;
                $body
            })*
            other => unreachable!("{other} is not of this kind"),
        }
    };
}
pub(crate) use by_dtype;
