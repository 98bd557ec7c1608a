//! The reference's numbers and arrays.

use ndarray::ArrayD;
use ndfuse::{Complex, DType, Number, bf16, f16};

/// An element of any type.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Whole(i128),
    Real(f64),
    Pair(Complex<f64>),
}

use Value::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Bool,
    Integer,
    Float,
    Complex,
}

pub fn class(dtype: DType) -> Class {
    match dtype {
        DType::Bool => Class::Bool,
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => Class::Float,
        DType::ComplexF32 | DType::ComplexF64 => Class::Complex,
        _ => Class::Integer,
    }
}

/// An integer type's bits, and whether it has a sign.
pub fn width(dtype: DType) -> (u32, bool) {
    let name = dtype.to_string();
    (name[1..].parse().unwrap(), name.starts_with('i'))
}

impl Value {
    pub fn pair(self) -> Complex<f64> {
        match self {
            Whole(n) => (n as f64).into(),
            Real(x) => x.into(),
            Pair(z) => z,
        }
    }

    pub fn real(self) -> f64 {
        self.pair().re
    }

    pub fn whole(self) -> i128 {
        if let Whole(n) = self { n } else { self.real() as i128 }
    }

    /// Rust's `as`.
    pub fn cast(self, dtype: DType) -> Value {
        let z = self.pair();
        match (dtype, self) {
            (DType::Bool, _) => Whole((z != Complex::ZERO).into()),
            (DType::F16, _) => Real(f16::lit(z.re).into()),
            (DType::BF16, _) => Real(bf16::lit(z.re).into()),
            (DType::F32, Whole(n)) => Real((n as f32).into()),
            (DType::F32, _) => Real((z.re as f32).into()),
            (DType::F64, _) => Real(z.re),
            (DType::ComplexF32, _) => Pair(Complex::new(self.cast(DType::F32).real(), (z.im as f32).into())),
            (DType::ComplexF64, _) => Pair(z),
            _ => {
                let (bits, is_signed) = width(dtype);
                let least = if is_signed { -(1i128 << (bits - 1)) } else { 0 };
                Whole(match self {
                    Whole(n) => n.wrapping_sub(least).rem_euclid(1 << bits) + least,
                    _ => self.whole().clamp(least, least + (1 << bits) - 1),
                })
            }
        }
    }

    /// Exact for whole numbers; the caller rounds or wraps.
    pub fn plus_product(self, a: Value, b: Value) -> Value {
        match (self, a, b) {
            (Whole(sum), Whole(a), Whole(b)) => Whole(sum.wrapping_add(a.wrapping_mul(b))),
            _ => Pair(self.pair() + a.pair() * b.pair()),
        }
    }

    /// The order of sorts, with NaN last.
    pub fn order(self, other: Value) -> std::cmp::Ordering {
        match (self, other, self.real(), other.real()) {
            (Whole(a), Whole(b), ..) => a.cmp(&b),
            (.., a, b) => a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        }
    }

    /// Equal in every bit, but for those of a NaN.
    pub fn is(self, other: Value) -> bool {
        let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        match (self, other, self.pair(), other.pair()) {
            (Whole(a), Whole(b), ..) => a == b,
            (.., a, b) => same(a.re, b.re) && same(a.im, b.im),
        }
    }
}

#[derive(Clone)]
pub struct Plain {
    pub dtype: DType,
    pub values: ArrayD<Value>,
}

impl Plain {
    /// In row-major order, rounded or wrapped to `dtype`.
    pub fn new(dtype: DType, values: ndarray::ArrayViewD<'_, Value>) -> Plain {
        let elements = values.iter().map(|value| value.cast(dtype)).collect();
        Plain { dtype, values: ArrayD::from_shape_vec(values.shape(), elements).unwrap() }
    }
}
