//! Lowers operations on half and complex types to operations on `f32` and on real parts.
//!
//! They are rewritten as they are added to the code. So a back end meets those types only in loads, stores, casts
//! between halves and `f32`, selections of halves, and the joining and splitting of complex parts, unless it asks
//! `pairs` to restore complex operations.

use half::{bf16, f16};
use smallvec::SmallVec;

use super::code::{Code, Value};
use super::complex;
use crate::dtype::DType;
use crate::op::Op;

impl Code {
    /// Adds an operation on any types, whose result has type `dtype`.
    #[inline]
    pub fn apply(&mut self, op: Op, dtype: DType, args: &[Value]) -> Value {
        if op != Op::Cast && dtype.is_plain() && self.dtype(args[0]).is_plain() {
            return self.primitive(op, dtype, args);
        }
        self.rewrite(op, dtype, args)
    }

    fn rewrite(&mut self, op: Op, dtype: DType, args: &[Value]) -> Value {
        if op == Op::Cast && self.dtype(args[0]) == dtype {
            return args[0];
        }
        if dtype.is_complex() || self.dtype(args[0]).is_complex() {
            self.rewritten = true;
            return complex::expand(self, op, dtype, args);
        }
        match op {
            Op::Select => self.primitive(op, dtype, args),
            Op::Cast => self.cast(args[0], dtype),
            Op::NextAfter => self.next_half(dtype, args[0], args[1]),
            _ => {
                let wide: SmallVec<[Value; 3]> =
                    args.iter().map(|&arg| self.cast(arg, self.dtype(arg).widened())).collect();
                let result = self.primitive(op, dtype.widened(), &wide);
                self.cast(result, dtype)
            }
        }
    }

    /// `nextafter` for a 16-bit float. It adds between 0.5 and 1.5 times the gap to the neighbour in `f32`, so that the
    /// sum rounds to that neighbour.
    fn next_half(&mut self, dtype: DType, x: Value, toward: Value) -> Value {
        use {
            DType::{Bool, F32},
            Op::*,
        };
        let (epsilon, tiniest, largest): (f64, f64, f64) = match dtype {
            DType::F16 => (f16::EPSILON.into(), f16::MIN_POSITIVE_SUBNORMAL.into(), f16::MAX.into()),
            _ => (bf16::EPSILON.into(), bf16::MIN_POSITIVE_SUBNORMAL.into(), bf16::MAX.into()),
        };
        let [share, tiniest, largest, zero] =
            [0.625 * epsilon, tiniest, largest, 0.0].map(|value| self.constant(F32, value));
        let (x, toward) = (self.cast(x, F32), self.cast(toward, F32));
        let mut apply = |op, dtype, args: &[Value]| self.primitive(op, dtype, args);
        let (size, gap) = (apply(Abs, F32, &[x]), apply(Sub, F32, &[toward, x]));
        let step = apply(Mul, F32, &[size, share]);
        let step = apply(Maximum, F32, &[step, tiniest]);
        let step = apply(Copysign, F32, &[step, gap]);
        let (next, is_infinite) = (apply(Add, F32, &[x, step]), apply(IsInfinite, Bool, &[x]));
        let next = apply(Select, F32, &[is_infinite, largest, next]);
        let (signed, is_zero) = (apply(Copysign, F32, &[next, x]), apply(Equal, Bool, &[x, zero]));
        let next = apply(Select, F32, &[is_zero, step, signed]);
        let (is_there, is_nan) = (apply(Equal, Bool, &[x, toward]), apply(IsNan, Bool, &[toward]));
        let stays = apply(Or, Bool, &[is_there, is_nan]);
        let next = apply(Select, F32, &[stays, toward, next]);
        self.cast(next, dtype)
    }

    /// Converts between types that are not complex.
    fn cast(&mut self, value: Value, to: DType) -> Value {
        let from = self.dtype(value);
        if from == to {
            return value;
        }
        let value = match from {
            DType::F32 => value,
            _ if from.is_half() && to != DType::F32 => self.primitive(Op::Cast, DType::F32, &[value]),
            DType::F64 if to.is_half() => self.primitive(Op::Narrow, DType::F32, &[value]),
            _ if to.is_half() && from.size() > 2 => {
                let wide = self.cast(value, if from.is_signed() { DType::I64 } else { DType::U64 });
                self.primitive(Op::Narrow, DType::F32, &[wide])
            }
            _ if to.is_half() => self.primitive(Op::Cast, DType::F32, &[value]),
            _ => value,
        };
        if to == DType::Bool {
            let zero = self.constant(self.dtype(value), 0.0);
            return self.primitive(Op::NotEqual, to, &[value, zero]);
        }
        self.primitive(Op::Cast, to, &[value])
    }
}
