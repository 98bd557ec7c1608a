//! Numbers as text, which reads back to the same bits.

use std::fmt::{self, Display};

use half::{bf16, f16};
use num_complex::Complex;

use crate::Element;
use crate::dtype::DType;

/// Shows an element in the fewest digits that read back to the same bits; a half gets the digits of its `f32` value. A
/// complex number is written as in Python, `1.0+2.0j`, or with the alternate flag as two numbers, `1.0 2.0`.
pub(crate) struct Exact<T>(pub T);

impl<T: Element> Display for Exact<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use bytemuck::checked::cast;
        match T::DTYPE {
            DType::Bool => write!(f, "{}", cast::<T, u8>(self.0)),
            DType::F16 => float(cast::<T, f16>(self.0).to_f32(), f),
            DType::BF16 => float(cast::<T, bf16>(self.0).to_f32(), f),
            DType::F32 => float(cast::<T, f32>(self.0), f),
            DType::F64 => float(cast::<T, f64>(self.0), f),
            DType::ComplexF32 => complex(cast::<T, Complex<f32>>(self.0), f),
            DType::ComplexF64 => complex(cast::<T, Complex<f64>>(self.0), f),
            _ => write!(f, "{}", self.0),
        }
    }
}

fn float<F: num_traits::Float + fmt::Debug>(x: F, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match (x.is_nan(), x.is_sign_negative()) {
        (true, true) => f.write_str("-nan"),
        (true, false) => f.write_str("nan"),
        // Unlike `Display`, this uses an exponent for very large and very small numbers.
        _ => write!(f, "{x:?}"),
    }
}

fn complex<F: num_traits::Float + fmt::Debug>(z: Complex<F>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (between, after) = match (f.alternate(), z.im.is_sign_negative()) {
        (true, _) => (" ", ""),
        (false, true) => ("", "j"),
        (false, false) => ("+", "j"),
    };
    float(z.re, f)?;
    f.write_str(between)?;
    float(z.im, f)?;
    f.write_str(after)
}

/// The whole number that a decimal such as `12`, `12.0` or `1.2e1` stands for, with no rounding on the way.
pub(crate) fn whole(text: &str) -> Option<i128> {
    text.parse().ok().or_else(|| {
        // This checks the syntax.
        text.parse::<f64>().ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [integer, fraction].concat();
        let significant = digits.trim_end_matches('0');
        if matches!(significant, "" | "+" | "-") {
            return Some(0);
        }
        let shift = integer.len() as i64 - significant.len() as i64;
        let scale = u32::try_from(exponent.parse::<i64>().ok()?.checked_add(shift)?).ok()?;
        significant.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(scale)?)
    })
}
