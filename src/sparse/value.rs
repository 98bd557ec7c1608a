//! A file's numbers, and their conversion to the element type that was asked for.

use num_complex::Complex;

use crate::Number;
use crate::dtype::DType;

/// A number as a file has it.
#[derive(Clone, Copy)]
pub(super) enum FileValue {
    Whole(i128),
    Inexact(Complex<f64>),
}

impl FileValue {
    /// Converts the number to `T`. A float may be rounded, but any other value that `T` cannot hold gives `None`.
    pub fn convert<T: Number>(self) -> Option<T> {
        let z = match self {
            FileValue::Whole(value) if T::DTYPE.is_integer() => return num_traits::cast::<_, T>(value),
            FileValue::Whole(value) => (value as f64).into(),
            FileValue::Inexact(z) => z,
        };
        let converted = match T::DTYPE {
            DType::ComplexF32 => bytemuck::checked::cast(Complex::new(z.re as f32, z.im as f32)),
            DType::ComplexF64 => bytemuck::checked::cast(z),
            _ if z.im != 0.0 => return None,
            dtype if dtype.is_integer() => {
                return num_traits::cast::<_, T>(z.re).filter(|_| z.re.fract() == 0.0);
            }
            _ => T::lit(z.re),
        };
        Some(converted).filter(|&value| !z.is_finite() || (value * T::zero()).is_zero())
    }
}
