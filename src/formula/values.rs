//! The values of a formula: arrays, and constants that get an element type only when they are combined with an array.

use std::f64::consts::{E, PI, TAU};

use num_complex::Complex;
use num_traits::NumCast;

pub(super) use super::whole::Constant;
use super::whole::is_arithmetic;
use super::{error_at, whole};
use crate::array::Number;
use crate::array::element::erase;
use crate::array::operand::{OperandRef, combine};
use crate::dtype::{DType, Scalar, by_dtype};
use crate::error::Result;
use crate::exec::converted;
use crate::graph::{Action, View};
use crate::op::math::{self, Immediate};
use crate::op::{Op, rounding};

use Constant::{Float, Integer, Truth};

impl Constant {
    pub const NAMED: [(&'static str, Constant); 7] = [
        ("pi", Float(PI)),
        ("e", Float(E)),
        ("tau", Float(TAU)),
        ("inf", Float(f64::INFINITY)),
        ("nan", Float(f64::NAN)),
        ("True", Integer(1)),
        ("False", Integer(0)),
    ];

    fn complex(self) -> Complex<f64> {
        match self {
            Integer(value) => (value as f64).into(),
            Float(value) => value.into(),
            Constant::Complex(value) => value,
            Truth(value) => {
                if value {
                    Complex::ONE
                } else {
                    Complex::ZERO
                }
            }
        }
    }

    /// Arithmetic on numbers alone is done as Python does it, before the result is given a type.
    pub fn fold(op: Op, a: Constant, b: Constant) -> Option<Constant> {
        let exact = match (a, b) {
            (Integer(_), Integer(_)) if is_arithmetic(op) => whole::fold(op, &[a, b]).and_then(Result::ok),
            _ => None,
        };
        let (z, w) = (a.complex(), b.complex());
        let is_real = [a, b].iter().all(|constant| !matches!(constant, Constant::Complex(_)));
        let either =
            |real: f64, complex| Some(if is_real { Float(real) } else { Constant::Complex(complex) });
        exact.or_else(|| match op {
            Op::Add => either(z.re + w.re, z + w),
            Op::Sub => either(z.re - w.re, z - w),
            Op::Mul => either(z.re * w.re, z * w),
            Op::Div => either(z.re / w.re, z / w),
            Op::Neg => either(-z.re, -z),
            Op::FloorDiv if is_real && w.re != 0.0 => Some(Float(rounding::floor_div(z.re, w.re))),
            Op::FloorMod if is_real && w.re != 0.0 => Some(Float(rounding::floor_mod(z.re, w.re))),
            Op::Powf if is_real => Some(Float(math::powf(Immediate(z.re), Immediate(w.re)).0)),
            _ => None,
        })
    }

    fn scalar(self, dtype: DType) -> Result<Scalar> {
        let z = self.complex();
        let scalar = match (dtype, self) {
            (DType::Bool, Constant::Complex(_)) => None,
            (DType::Bool, _) => Some(erase(z != Complex::ZERO)),
            (DType::ComplexF32, _) => Some(erase(Complex::new(z.re as f32, z.im as f32))),
            (DType::ComplexF64, _) => Some(erase(z)),
            (_, Constant::Complex(_)) => None,
            _ if dtype.is_integer() => {
                by_dtype!(dtype, T => self.whole().and_then(<T as NumCast>::from).map(erase); real)
            }
            _ => by_dtype!(dtype, T => Some(erase(T::lit(z.re))); real),
        };
        scalar.ok_or_else(|| {
            let shown = match self {
                Integer(value) => value.to_string(),
                Truth(value) => value.to_string(),
                Float(value) => format!("{value:?}"),
                Constant::Complex(value) => {
                    if value.re == 0.0 {
                        format!("{}j", value.im)
                    } else {
                        format!("{}{:+}j", value.re, value.im)
                    }
                }
            };
            error_at(
                0,
                format!("the number {shown} does not fit {dtype}; cast the inputs to a type that holds it"),
            )
        })
    }
}

#[derive(Clone)]
pub(super) enum FormulaValue {
    Constant(Constant),
    /// An array whose elements have the inputs' type, the type of its real part, or `bool`.
    Array(View),
}

impl FormulaValue {
    pub const ZERO: FormulaValue = FormulaValue::Constant(Integer(0));

    pub fn integer(value: i128) -> FormulaValue {
        FormulaValue::Constant(Integer(value))
    }

    pub fn is_complex(&self) -> bool {
        match self {
            FormulaValue::Constant(constant) => matches!(constant, Constant::Complex(_)),
            FormulaValue::Array(view) => view.node.dtype.is_complex(),
        }
    }

    pub fn is_bool(&self) -> bool {
        match self {
            FormulaValue::Constant(constant) => matches!(constant, Truth(_)),
            FormulaValue::Array(view) => view.node.dtype == DType::Bool,
        }
    }

    pub fn constant(&self) -> Option<Constant> {
        if let FormulaValue::Constant(constant) = self { Some(*constant) } else { None }
    }

    pub fn into_array(self, dtype: DType) -> Result<View> {
        match self {
            FormulaValue::Array(view) => Ok(converted(&view, dtype)),
            FormulaValue::Constant(constant) => Ok(OperandRef::scalar(constant.scalar(dtype)?).to_view()),
        }
    }

    /// Applies `op` to `args`, each first converted to the type that it is paired with.
    pub fn apply(op: Op, result: DType, args: &[(&FormulaValue, DType)]) -> Result<FormulaValue> {
        let arrays: Vec<Option<View>> = (args.iter())
            .map(
                |(value, dtype)| {
                    if let FormulaValue::Array(view) = value { Some(converted(view, *dtype)) } else { None }
                },
            )
            .collect();
        let arguments = args.iter().zip(&arrays).map(|(&(value, dtype), array)| match (value, array) {
            (FormulaValue::Constant(constant), _) => constant.scalar(dtype).map(OperandRef::scalar),
            (_, array) => Ok(OperandRef::array(array.as_ref().expect("converted above"))),
        });
        combine(op.name(), Action::Apply(op), result, &arguments.collect::<Result<Vec<_>>>()?)
            .map(FormulaValue::Array)
    }
}
