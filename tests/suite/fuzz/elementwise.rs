//! Elementwise operations as formulas of `a` and `b`, each with its meaning in plain Rust.

use ndfuse::{Complex, DType};

use super::plain::Value::{self, Pair, Real, Whole};
use super::plain::{Class, class, width};

fn floor_div(a: i128, b: i128) -> i128 {
    if b == 0 { 0 } else { a / b - i128::from(a % b != 0 && (a < 0) != (b < 0)) }
}

/// The low `bits` of `a`.
fn low(a: i128, bits: u32) -> u128 {
    a as u128 & ((1 << bits) - 1)
}

/// Of the two elements and the type's bits, before wrapping.
type OnIntegers = fn(i128, i128, u32) -> i128;

#[rustfmt::skip]
const INTEGERS: &[(&str, OnIntegers)] = &[
    ("a + b", |a, b, _| a + b), ("a - b", |a, b, _| a - b), ("a * b", |a, b, _| a.wrapping_mul(b)),
    ("3 * a + 1", |a, _, _| 3 * a + 1), ("-a", |a, _, _| -a), ("~a", |a, _, _| !a), ("abs(a)", |a, _, _| a.abs()),
    ("div(a, b)", |a, b, _| a.checked_div(b).unwrap_or(0)), ("rem(a, b)", |a, b, _| a.checked_rem(b).unwrap_or(0)),
    ("a // b", |a, b, _| floor_div(a, b)), ("a % b", |a, b, _| if b == 0 { 0 } else { a - floor_div(a, b) * b }),
    ("div_euclid(a, b)", |a, b, _| a.checked_div_euclid(b).unwrap_or(0)),
    ("rem_euclid(a, b)", |a, b, _| a.checked_rem_euclid(b).unwrap_or(0)),
    ("a & b", |a, b, _| a & b), ("a | b", |a, b, _| a | b), ("bitxor(a, b)", |a, b, _| a ^ b),
    ("a << b", |a, b, bits| if (0..bits.into()).contains(&b) { a << b } else { 0 }),
    ("a >> b", |a, b, _| a >> if (0..127).contains(&b) { b } else { 127 }),
    ("a ** 3", |a, _, _| a.wrapping_pow(3)), ("signum(a)", |a, _, _| a.signum()),
    ("maximum(a, b)", |a, b, _| a.max(b)), ("minimum(a, b)", |a, b, _| a.min(b)),
    ("(a < b) + (a == b) + (a >= b)", |a, b, _| 1 + i128::from(a == b)),
    ("where(a > b, a, 7)", |a, b, _| if a > b { a } else { 7 }),
    ("count_ones(a)", |a, _, bits| low(a, bits).count_ones().into()),
    ("leading_zeros(a)", |a, _, bits| (low(a, bits).leading_zeros() + bits - 128).into()),
    ("trailing_zeros(a)", |a, _, bits| a.trailing_zeros().min(bits).into()),
    ("rotate_left(a, 3)", |a, _, bits| (low(a, bits) << 3 | low(a, bits) >> (bits - 3)) as i128),
    ("swap_bytes(a)", |a, _, bits| (low(a, bits).swap_bytes() >> (128 - bits)) as i128),
    ("reverse_bits(a)", |a, _, bits| (low(a, bits).reverse_bits() >> (128 - bits)) as i128),
];

/// Of the two elements and a function that rounds to their type.
type OnFloats = fn(f64, f64, &dyn Fn(f64) -> f64) -> f64;

#[rustfmt::skip]
const FLOATS: &[(&str, OnFloats)] = &[
    ("a + b", |a, b, _| a + b), ("a - b", |a, b, _| a - b), ("a * b", |a, b, _| a * b), ("a / b", |a, b, _| a / b),
    ("(a - b)**2", |a, b, r| r(a - b) * r(a - b)), ("1 - a * b / 2", |a, b, r| 1.0 - r(r(a * b) / 2.0)),
    ("(a + b) * (a - b) + a", |a, b, r| r(r(a + b) * r(a - b)) + a), ("sqrt(a * a + b)", |a, b, r| r(r(a * a) + b).sqrt()),
    ("fma(a + 1, 2, a + 1)", |a, _, r| r(a + 1.0).mul_add(2.0, r(a + 1.0))),
    ("-a", |a, _, _| -a), ("abs(a)", |a, _, _| a.abs()), ("rem(a, b)", |a, b, _| a % b), ("recip(a)", |a, _, _| 1.0 / a),
    ("floor(a)", |a, _, _| a.floor()), ("ceil(a)", |a, _, _| a.ceil()), ("round(a)", |a, _, _| a.round()),
    ("rint(a)", |a, _, _| a.round_ties_even()), ("trunc(a)", |a, _, _| a.trunc()), ("fract(a)", |a, _, _| a.fract()),
    ("signum(a)", |a, _, _| a.signum()), ("is_nan(a) + is_finite(b)", |a, b, _| f64::from(a.is_nan()) + f64::from(b.is_finite())),
    ("maximum(a, b)", |a, b, _| if a >= b || a.is_nan() { a } else { b }),
    ("minimum(a, b)", |a, b, _| if a <= b || a.is_nan() { a } else { b }),
    ("where(a <= b or a != a, b, 0.5)", |a, b, _| if a <= b || a.is_nan() { b } else { 0.5 }),
];

/// Approximate functions, which are compared at a few arguments and to a few bits.
#[rustfmt::skip]
#[allow(clippy::type_complexity)]
const CURVES: &[(&str, fn(f64) -> f64)] = &[
    ("exp", f64::exp), ("exp2", f64::exp2), ("exp_m1", f64::exp_m1), ("ln", f64::ln), ("log2", f64::log2),
    ("log10", f64::log10), ("ln_1p", f64::ln_1p), ("sin", f64::sin), ("cos", f64::cos), ("tan", f64::tan),
    ("asin", f64::asin), ("acos", f64::acos), ("atan", f64::atan), ("sinh", f64::sinh), ("cosh", f64::cosh),
    ("tanh", f64::tanh), ("asinh", f64::asinh), ("atanh", f64::atanh), ("cbrt", f64::cbrt), ("erf", libm::erf),
];

pub type Meaning = Box<dyn Fn(Value, Value) -> Value>;

/// A formula that leaves only small whole numbers, whose sums are exact in any order.
pub fn tamed(dtype: DType) -> (&'static str, fn(Value) -> Value) {
    fn tame(x: f64) -> f64 {
        if x.abs() < 3.0 { x.round_ties_even() + 0.0 } else { 1.0 }
    }
    match class(dtype) {
        Class::Float => ("where(abs(a) < 3, rint(a) + 0, 1)", |a| Real(tame(a.real()))),
        Class::Complex => ("where(abs(re(a)) < 3, rint(re(a)) + 0, 1) + where(im(a) > 0, 1j, 0)", |a| {
            Pair(Complex::new(tame(a.real()), (a.pair().im > 0.0).into()))
        }),
        _ => ("a", |a| a),
    }
}

pub fn pick(rng: &mut fastrand::Rng, dtype: DType) -> (String, Meaning) {
    let part = if dtype == DType::ComplexF32 { DType::F32 } else { dtype };
    let round = move |x: f64| Real(x).cast(part).real();
    let (text, meaning): (&str, Meaning) = match class(dtype) {
        Class::Bool if rng.bool() => ("a & ~b", Box::new(|a, b| Whole(a.whole() & (1 - b.whole())))),
        Class::Bool => ("a != b", Box::new(|a, b| Whole(a.whole() ^ b.whole()))),
        Class::Integer => {
            let ((text, meaning), bits) = (INTEGERS[rng.usize(..INTEGERS.len())], width(dtype).0);
            (text, Box::new(move |a, b| Whole(meaning(a.whole(), b.whole(), bits))))
        }
        Class::Float if rng.u8(..5) == 0 => {
            let (name, curve) = CURVES[rng.usize(..CURVES.len())];
            let meaning = move |a: Value, _| {
                Real(
                    round(round(8.0 * round(curve(if a.real() < 1.0 { 0.375 } else { 0.75 }))) + 0.125)
                        .floor(),
                )
            };
            return (format!("floor(8 * {name}(where(a < 1, 0.375, 0.75)) + 0.125)"), Box::new(meaning));
        }
        Class::Float => {
            let (text, meaning) = FLOATS[rng.usize(..FLOATS.len())];
            (text, Box::new(move |a, b| Real(meaning(a.real(), b.real(), &round))))
        }
        Class::Complex if rng.bool() => ("conj(a) - b", Box::new(|a, b| Pair(a.pair().conj() - b.pair()))),
        Class::Complex => {
            let times = move |a: Complex<f64>, b: Complex<f64>| {
                Pair(Complex::new(
                    round(a.re * b.re) - round(a.im * b.im),
                    round(a.re * b.im) + round(a.im * b.re),
                ))
            };
            ("a * b", Box::new(move |a, b| times(a.pair(), b.pair())))
        }
    };
    (text.into(), meaning)
}
