//! Complex operations, written once in terms of real ones.
//!
//! Division is Smith's method; the inverse functions and `tanh` follow Kahan, so that branch cuts
//! respect the sign of zero.

use std::cell::RefCell;
use std::f64::consts::{LN_2, LOG2_E, LOG10_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Code, Value};
use crate::dtype::DType;
use crate::op::Op;

/// If its larger part is between these, a number may be near the unit circle, where `ln(hypot)` would lose digits.
const NEAR_CIRCLE_FROM: f64 = 0.7;
const NEAR_CIRCLE_TO: f64 = 2.0;
/// Beyond these, `ln` scales the parts, so that their `hypot` is neither subnormal nor infinite in `f32`.
const TINY_PART: f64 = 1e-30;
const HUGE_PART: f64 = 1e30;
/// Beyond this real part, the real part of `tanh` rounds to ±1, and the general formula would soon overflow.
const TANH_SATURATES: f64 = 20.0;

/// A value in the code being written, with operators that add instructions.
#[derive(Clone, Copy)]
struct Part<'a> {
    code: &'a RefCell<Code>,
    value: Value,
}

type Pair<'a> = (Part<'a>, Part<'a>);

impl<'a> Part<'a> {
    fn dtype(self) -> DType {
        self.code.borrow().dtype(self.value)
    }

    fn apply(self, op: Op, dtype: DType, args: &[Value]) -> Self {
        Part { value: self.code.borrow_mut().apply(op, dtype, args), ..self }
    }

    fn map(self, op: Op) -> Self {
        self.apply(op, self.dtype(), &[self.value])
    }

    fn with(self, op: Op, other: Self) -> Self {
        self.apply(op, self.dtype(), &[self.value, other.value])
    }

    fn test(self, op: Op) -> Self {
        self.apply(op, DType::Bool, &[self.value])
    }

    fn compare(self, op: Op, other: Self) -> Self {
        self.apply(op, DType::Bool, &[self.value, other.value])
    }

    fn is(self, op: Op, constant: f64) -> Self {
        self.compare(op, self.constant(constant))
    }

    fn constant(self, value: f64) -> Self {
        let dtype = self.dtype();
        Part { value: self.code.borrow_mut().constant(dtype, value), ..self }
    }

    fn choose(self, yes: Self, no: Self) -> Self {
        self.apply(Op::Select, yes.dtype(), &[self.value, yes.value, no.value])
    }

    fn choose_pair(self, yes: Pair<'a>, no: Pair<'a>) -> Pair<'a> {
        (self.choose(yes.0, no.0), self.choose(yes.1, no.1))
    }

    fn cast(self, dtype: DType) -> Self {
        self.apply(Op::Cast, dtype, &[self.value])
    }

    fn abs(self) -> Self {
        self.map(Op::Abs)
    }

    fn parts(self) -> Pair<'a> {
        let dtype = self.dtype();
        let part =
            |op| Part { value: self.code.borrow_mut().primitive(op, dtype.part(), &[self.value]), ..self };
        (part(Op::Re), part(Op::Im))
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Part<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.with(Op::$trait, other)
            }
        }
        impl $trait<f64> for Part<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.with(Op::$trait, self.constant(other))
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Part<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(Op::Neg)
    }
}

/// Adds an operation whose result or first argument is complex.
pub(super) fn expand(code: &mut Code, op: Op, dtype: DType, args: &[Value]) -> Value {
    let shared = RefCell::new(std::mem::take(code));
    let args: Vec<Part<'_>> = args.iter().map(|&value| Part { code: &shared, value }).collect();
    let result = if dtype.is_complex() {
        let (re, im) = complex_result(op, dtype, &args);
        shared.borrow_mut().primitive(Op::Complex, dtype, &[re.value, im.value])
    } else {
        real_result(op, dtype, &args).value
    };
    *code = shared.into_inner();
    result
}

fn real_result<'a>(op: Op, dtype: DType, args: &[Part<'a>]) -> Part<'a> {
    let (a, b) = args[0].parts();
    let is_nan = || a.test(Op::IsNan).with(Op::Or, b.test(Op::IsNan));
    match op {
        Op::Re => a,
        Op::Im => b,
        Op::Abs => a.with(Op::Hypot, b),
        Op::Arg => b.with(Op::Atan2, a),
        Op::NormSqr => a * a + b * b,
        Op::Cast if dtype == DType::Bool => a.cast(dtype).with(Op::Or, b.cast(dtype)),
        Op::Cast => a.cast(dtype),
        Op::IsNan => is_nan(),
        Op::IsFinite => a.test(op).with(Op::And, b.test(op)),
        Op::IsInfinite => a.test(op).with(Op::Or, b.test(op)).with(Op::And, is_nan().map(Op::Not)),
        Op::Equal | Op::NotEqual => {
            let (c, d) = args[1].parts();
            a.compare(op, c).with(if op == Op::Equal { Op::And } else { Op::Or }, b.compare(op, d))
        }
        _ => unreachable!("{op:?} has no real result for complex numbers"),
    }
}

fn complex_result<'a>(op: Op, dtype: DType, args: &[Part<'a>]) -> Pair<'a> {
    let first = args[0];
    let is_real = |k: usize| args.get(k).is_some_and(|arg| !arg.dtype().is_complex());
    match op {
        Op::Complex => (first, args[1]),
        Op::Select => first.choose_pair(args[1].parts(), args[2].parts()),
        Op::Cast if is_real(0) => {
            let re = first.cast(dtype.part());
            (re, re.constant(0.0))
        }
        Op::Cast => {
            let (a, b) = first.parts();
            (a.cast(dtype.part()), b.cast(dtype.part()))
        }
        _ if is_real(0) => real_with_complex(op, first, args[1].parts()),
        _ if is_real(1) => complex_with_real(op, first.parts(), args[1]),
        _ if args.len() == 2 => binary(op, first.parts(), args[1].parts()),
        _ => unary(op, first.parts()),
    }
}

fn real_with_complex<'a>(op: Op, x: Part<'a>, (c, d): Pair<'a>) -> Pair<'a> {
    match op {
        Op::Sub => (x - c, -d),
        Op::Div => binary(op, (x, x.constant(0.0)), (c, d)),
        _ => complex_with_real(op, (c, d), x),
    }
}

fn complex_with_real<'a>(op: Op, (a, b): Pair<'a>, x: Part<'a>) -> Pair<'a> {
    match op {
        Op::Add | Op::Sub => (a.with(op, x), b),
        Op::Powf => {
            let (size, angle) = (a.with(Op::Hypot, b).with(op, x), b.with(Op::Atan2, a) * x);
            from_polar(size, angle)
        }
        _ => (a.with(op, x), b.with(op, x)),
    }
}

fn binary<'a>(op: Op, (a, b): Pair<'a>, (c, d): Pair<'a>) -> Pair<'a> {
    match op {
        Op::Add | Op::Sub => (a.with(op, c), b.with(op, d)),
        Op::Mul => (a * c - b * d, a * d + b * c),
        Op::Div => {
            let wide = c.abs().compare(Op::GreaterEqual, d.abs());
            let (large, small) = wide.choose_pair((c, d), (d, c));
            let ratio = small / large;
            let size = large + small * ratio;
            let (re, im) = wide.choose_pair((a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a));
            let zero = large.is(Op::Equal, 0.0);
            let ((re, im), size) = (zero.choose_pair((a, b), (re, im)), zero.choose(large.abs(), size));
            (re / size, im / size)
        }
        Op::Powf => {
            let power = unary(Op::Exp, binary(Op::Mul, unary(Op::Ln, (a, b)), (c, d)));
            let is_zero = |(re, im): Pair<'a>| re.is(Op::Equal, 0.0).with(Op::And, im.is(Op::Equal, 0.0));
            let (zero, one) = (a.constant(0.0), a.constant(1.0));
            let vanishes = is_zero((a, b)).with(Op::And, c.is(Op::Greater, 0.0));
            is_zero((c, d)).choose_pair((one, zero), vanishes.choose_pair((zero, zero), power))
        }
        _ => unreachable!("{op:?} is not defined for complex numbers"),
    }
}

fn unary<'a>(op: Op, (a, b): Pair<'a>) -> Pair<'a> {
    // Each circular function is a hyperbolic one with the parts swapped, and the other way round.
    let swapped = |op| {
        let (re, im) = unary(op, (b, a));
        (im, re)
    };
    let scaled = |(re, im): Pair<'a>, factor: f64| (re * factor, im * factor);
    let roots = || (sqrt((-a + 1.0, -b)), sqrt((a + 1.0, b)));
    match op {
        Op::Neg => (-a, -b),
        Op::Conj => (a, -b),
        Op::Recip => real_with_complex(Op::Div, a.constant(1.0), (a, b)),
        Op::Sqrt => sqrt((a, b)),
        Op::Exp => from_polar(a.map(op), b),
        Op::Exp2 => from_polar(a.map(op), b * LN_2),
        Op::Ln => ln((a, b)),
        Op::Log2 => scaled(ln((a, b)), LOG2_E),
        Op::Log10 => scaled(ln((a, b)), LOG10_E),
        Op::Sinh => (times(a.map(Op::Sinh), b.map(Op::Cos)), times(a.map(Op::Cosh), b.map(Op::Sin))),
        Op::Cosh => (times(a.map(Op::Cosh), b.map(Op::Cos)), times(a.map(Op::Sinh), b.map(Op::Sin))),
        Op::Tanh => tanh((a, b)),
        Op::Sin => swapped(Op::Sinh),
        Op::Cos => unary(Op::Cosh, (-b, a)),
        Op::Tan => swapped(Op::Tanh),
        Op::Asin => {
            let (p, q) = roots();
            (a.with(Op::Atan2, p.0 * q.0 - p.1 * q.1), (p.0 * q.1 - p.1 * q.0).map(Op::Asinh))
        }
        Op::Acos => {
            let (p, q) = roots();
            (p.0.with(Op::Atan2, q.0) * 2.0, (q.0 * p.1 - q.1 * p.0).map(Op::Asinh))
        }
        Op::Acosh => {
            let (p, q) = (sqrt((a - 1.0, b)), sqrt((a + 1.0, b)));
            ((p.0 * q.0 + p.1 * q.1).map(Op::Asinh), p.1.with(Op::Atan2, q.0) * 2.0)
        }
        Op::Atanh => {
            let (size, gap) = (a.abs(), -a.abs() + 1.0);
            let distance = gap.with(Op::Hypot, b);
            let re = (size / distance * 4.0 / distance).map(Op::Ln1p) * 0.25;
            (re.with(Op::Copysign, a), b.with(Op::Atan2, (gap * (size + 1.0) - b * b) * 0.5) * 0.5)
        }
        Op::Asinh => swapped(Op::Asin),
        Op::Atan => swapped(Op::Atanh),
        _ => unreachable!("{op:?} is not defined for complex numbers"),
    }
}

/// `large * factor`, but zero rather than NaN where `large` overflowed and `factor` is zero.
fn times<'a>(large: Part<'a>, factor: Part<'a>) -> Part<'a> {
    factor.is(Op::Equal, 0.0).choose(large.map(Op::Signum), large) * factor
}

fn from_polar<'a>(size: Part<'a>, angle: Part<'a>) -> Pair<'a> {
    (size * angle.map(Op::Cos), times(size, angle.map(Op::Sin)))
}

/// The larger and the smaller magnitude of the parts.
fn by_size<'a>((a, b): Pair<'a>) -> Pair<'a> {
    (a.abs().with(Op::Maximum, b.abs()), a.abs().with(Op::Minimum, b.abs()))
}

/// Uses only correctly rounded operations, so that it has the same bits everywhere.
fn sqrt<'a>((a, b): Pair<'a>) -> Pair<'a> {
    let (large, small) = by_size((a, b));
    let big = large.is(Op::Greater, 1.0);
    let pair = |x, y| (a.constant(x), a.constant(y));
    let (scale, unscale) = big.choose_pair(pair(0.25, 2.0), pair(2f64.powi(60), 2f64.powi(-30)));
    let ratio = small / large;
    let size = large * scale * (ratio * ratio + 1.0).map(Op::Sqrt);
    let major = ((a.abs() * scale + size) * 0.5).map(Op::Sqrt) * unscale;
    let minor = b.abs() / (major + major);
    let root = a.is(Op::GreaterEqual, 0.0).choose_pair((major, minor), (minor, major));
    let trivial = large.is(Op::Equal, 0.0).with(Op::Or, b.test(Op::IsInfinite));
    let (re, im) = trivial.choose_pair((b.abs(), b), root);
    (re, im.with(Op::Copysign, b))
}

fn ln<'a>((a, b): Pair<'a>) -> Pair<'a> {
    let (large, small) = by_size((a, b));
    let near_circle =
        large.is(Op::Greater, NEAR_CIRCLE_FROM).with(Op::And, large.is(Op::Less, NEAR_CIRCLE_TO));
    let near = ((large - 1.0) * (large + 1.0) + small * small).map(Op::Ln1p) * 0.5;
    // Scaling keeps the magnitude of finite parts from overflowing or turning subnormal.
    let pair = |x: f64| (a.constant(x), a.constant(-x.ln()));
    let plain = large.is(Op::Less, TINY_PART).choose_pair(pair(2f64.powi(60)), pair(1.0));
    let (scale, correction) = large.is(Op::Greater, HUGE_PART).choose_pair(pair(0.5), plain);
    let far = (a * scale).with(Op::Hypot, b * scale).map(Op::Ln) + correction;
    (near_circle.choose(near, far), b.with(Op::Atan2, a))
}

fn tanh<'a>((a, b): Pair<'a>) -> Pair<'a> {
    let (tan, sinh) = (b.map(Op::Tan), a.map(Op::Sinh));
    let secant_squared = tan * tan + 1.0;
    let divisor = secant_squared * sinh * sinh + 1.0;
    let near = (secant_squared * (sinh * sinh + 1.0).map(Op::Sqrt) * sinh / divisor, tan / divisor);
    let far = (a.map(Op::Signum), tan / secant_squared * 4.0 * (a.abs() * -2.0).map(Op::Exp));
    a.abs().is(Op::Greater, TANH_SATURATES).choose_pair(far, near)
}
