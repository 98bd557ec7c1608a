//! Formulas given as text.

use ndfuse::prelude::*;
use ndfuse::{Complex, Element, Error, Formula};

use crate::support::*;

fn value<T: Element>(text: &str, x: T) -> ndfuse::Result<T> {
    Formula::parse(text)?.apply(&[("x", &NdArray::scalar(x))])?.item()
}

#[test]
fn a_formula_is_its_spelling_with_operators() {
    let mut rng = fastrand::Rng::with_seed(1);
    let elements: Vec<f64> = (0..500).map(|_| rng.f64()).collect();
    for device in devices() {
        let (x, y) = (vector(&device, &elements), vector(&device, &[1.0, 2.0]).insert_axis(1));
        let spellings = [
            ("sqrt(1-x**2)", (1.0 - x.powi(2)).sqrt()),
            ("where(x < .5, -x, 2*pi*y)", x.less(0.5).if_else(-&x, std::f64::consts::TAU * &y)),
        ];
        for (text, by_operators) in spellings {
            let by_text = Formula::parse(text).unwrap().apply(&[("x", &x), ("y", &y)]).unwrap();
            assert_eq!(by_text.explain(), by_operators.explain());
            assert!((by_text - by_operators).to_host().unwrap().norm_l2().item().unwrap() < 1e-15);
        }
    }
}

#[test]
fn means_what_python_means() {
    #[rustfmt::skip]
    let floats = [
        ("-x**2", -9.0), ("2**-1 * x", 1.5), ("2**x**2", 512.0), ("x - 1 - 1", 1.0), ("12 / x / 2", 2.0),
        ("-x % 4", 1.0), ("-x // 2", -2.0), ("1 < x < 2", 0.0), ("1 < x <= 3 != 4", 1.0), ("not x > 4 and x", 1.0),
        ("(x > 1) + (x > 2)", 2.0), ("~(x > 1) | (x == 3)", 1.0), ("1_0.e-1 + .5 + 0x10 + 1E+1", 27.5),
        ("np.log(e) + log(8, 2)", 4.0), ("sign(x - 3) + signum(x - 3)", 1.0), ("rint(2.5) + round(2.5)", 5.0),
        ("clip(x, 0, 2,)", 2.0), ("\u{feff} x\t*\r\n2", 6.0), ("x ** 2.0 + 4 ** .5", 11.0), ("imag(x) + real(x)", 3.0),
    ];
    floats
        .iter()
        .for_each(|&(text, want)| assert!((value(text, 3.0f64).unwrap() - want).abs() < 1e-14, "{text}"));
    let integers =
        [("1 + x << 2 & 0b11100 | 1", 17), ("x ** 39", 3i64.pow(39)), ("2 ** x", 8), ("x ** -x", 0)];
    integers.iter().for_each(|&(text, want)| assert_eq!(value(text, 3i64).unwrap(), want, "{text}"));
    assert_eq!(value("(-1) ** x + 2 ** x", (1i64 << 32) + 1).unwrap(), -1);
    assert_eq!(value("x + 18446744073709551614", 1u64).unwrap(), u64::MAX);
    assert_eq!(value("x * (1 / 3)", 1f32).unwrap(), 1.0 / 3.0);
    assert_eq!(
        value("where(abs(x) > 4, conj(x) * 1j, 0) + 1", Complex::new(3.0f32, 4.0)).unwrap(),
        Complex::new(5.0, 3.0)
    );
    assert_eq!(value("x + 16777217 % 2 + -7 // -2 + 7 % -4", 0f32).unwrap(), 3.0);
    assert!(value("re(1j)", true).is_err() && value("abs(1j)", true).is_err());
    assert!(value("x & ~x | True", false).unwrap());
}

#[test]
fn every_function_has_its_rust_and_numpy_name() {
    macro_rules! same {
        ($($method:ident($($arg:literal),*) $($alias:ident)*;)*) => {$(
            let want = NdArray::scalar(0.625f64).$method($($arg),*).cast::<f64>().item().unwrap();
            for name in [stringify!($method), $(stringify!($alias)),*] {
                let got = value(&format!("{name}(x{})", concat!($(", ", $arg),*)), 0.625f64).unwrap();
                assert_eq!(got.to_bits(), want.to_bits(), "{name}");
            }
        )*};
    }
    same! {
        asin() arcsin; acos() arccos; atan() arctan; atan2(2.0) arctan2; asinh() arcsinh; acosh() arccosh;
        atanh() arctanh; exp_m1() expm1; ln_1p() log1p; ln() log; powf(1.5) power pow; abs() absolute fabs;
        recip() reciprocal; to_degrees() degrees rad2deg; to_radians() radians deg2rad; is_nan() isnan;
        is_finite() isfinite; is_infinite() isinf; is_sign_negative() signbit; floor_div(0.25) floor_divide;
        floor_mod(0.25) remainder; mul_add(2.0, 3.0) fma; maximum(1.0); minimum(1.0); erf(); erfc(); ln_gamma() gammaln lgamma; sigmoid() expit; cbrt(); hypot(2.0);
        copysign(-1.0); fract(); log10(); exp2(); rem_euclid(0.5);
    }
    assert_eq!(value("count_ones(x) + rotate_left(x, 1) + bitwise_xor(x, 1)", 0x81u8).unwrap(), 2 + 3 + 0x80);
}

#[test]
fn errors_point_at_the_column() {
    let (deep, long) = ("(".repeat(5000), "x+".repeat(1 << 20));
    #[rustfmt::skip]
    let cases = [
        ("x^2", 2, "`**`"), ("", 1, "found the end"), ("sin(x", 6, "`)`"), ("2x", 1, "`*`"), ("x y", 3, "an operator"),
        ("π + × 2", 5, "`*`"), ("1 + sine(x)", 5, "`sin`"), ("2 * X", 5, "`x`"), ("hypot(x)", 1, "2 arguments"),
        ("x = 1", 3, "`==`"), ("1 if x else 2", 3, "where("), ("x > 0 & x < 1", 7, "parentheses"), ("sqrt + 1", 1, "`(`"),
        ("x + 1j", 3, "does not fit f32"), ("x + not x", 5, "found `not`"), (&deep, 66, "64 levels"), (&long, 10_001, "10000"),
    ];
    for (text, at, hint) in cases {
        let error = value(text, 1f32).unwrap_err();
        assert!(
            matches!(error, Error::Formula { column, .. } if column == at)
                && error.to_string().contains(hint),
            "{error}"
        );
    }
    for (text, hint) in
        [("x / 2", "`//`"), ("x + 0.5", "0.5"), ("x + 256", "256"), ("sqrt(x)", "not defined for u8")]
    {
        assert!(value(text, 1u8).unwrap_err().to_string().contains(hint), "{text}");
    }
    let error =
        Formula::parse("a + b").unwrap().apply(&[("a", &array![1, 2]), ("b", &array![1, 2, 3])]).unwrap_err();
    assert!(matches!(error, Error::ShapeMismatch { .. }));
    assert_eq!(value(&("x+".repeat(4999) + "x"), 1).unwrap(), 5000);
}

/// A random expression in `x = 1.5` with as few parentheses as its meaning needs, its precedence, and its value.
fn expression(rng: &mut fastrand::Rng, depth: u32) -> (String, u8, f64) {
    let (choice, number) = (rng.u8(if depth == 0 { 0..2 } else { 0..9 }), rng.u8(1..10));
    let mut operand = |least: u8| match expression(rng, depth - 1) {
        (text, level, value) if level < least => (format!("({text})"), value),
        (text, _, value) => (text, value),
    };
    let mut binary = |symbol, level, f: fn(f64, f64) -> f64| {
        let (left, right) = (operand(level), operand(level + 1));
        (format!("{} {symbol}{}", left.0, right.0), level, f(left.1, right.1))
    };
    match choice {
        0 => ("x".into(), 9, 1.5),
        1 => (number.to_string(), 9, number.into()),
        2 => binary("+", 1, |a, b| a + b),
        3 => binary("-", 1, |a, b| a - b),
        4 => binary("*", 2, |a, b| a * b),
        5 => binary("/", 2, |a, b| a / b),
        6 => [operand(3)].map(|(text, value)| (format!("-{text}"), 3, -value))[0].clone(),
        7 => [operand(5)].map(|(text, value)| (format!("{text}**2"), 4, value * value))[0].clone(),
        _ => [operand(0)].map(|(text, value)| (format!("abs({text})"), 9, value.abs()))[0].clone(),
    }
}

#[test]
fn random_formulas_have_their_value_and_damaged_ones_never_panic() {
    for seed in seeds(2000) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut text, _, want) = expression(&mut rng, 5);
        let got = value(&text, 1.5).unwrap();
        assert!(got == want || !want.is_finite(), "{text} is {got}, not {want}");

        let at = rng.usize(..text.len());
        text.replace_range(
            at..=at,
            ["", "(", ")", ",", "é", "**", ".", "e", "<", " not ", "1e999", "~"][rng.usize(..12)],
        );
        for error in [value(&text, 1.5).err(), value(&text, 2i8).err()].into_iter().flatten() {
            assert!(
                matches!(error, Error::Formula { column, .. } if (1..=text.len() + 1).contains(&column)),
                "{text}: {error}"
            );
        }
    }
}

#[test]
fn numpys_round_takes_halves_to_even() {
    let apply = |text| Formula::parse(text).unwrap().apply(&[("x", &array![2.5, -0.5, 3.5])]).unwrap();
    assert_eq!(apply("np.round(x)"), array![2.0, 0.0, 4.0]);
    assert_eq!(apply("round(x)"), array![3.0, -1.0, 4.0]);
}

#[test]
fn numbers_never_wrap() {
    let refused = [
        "x < (1 << 31)",
        "x < max(2**30, 1) * 4",
        "x < abs(-2**31)",
        "x + (5 & 7) * 2**30",
        "x + (1 < 2) * 2**31",
        "x + where(1, 2**30, 0) * 2",
        "x + sign(3) * 2**31",
        "x + 2**200 % 7",
        "x + (1 << 200 >> 199)",
    ];
    for text in refused {
        assert!(matches!(value(text, 1i32), Err(Error::Formula { .. })), "{text}");
    }
    let exact = [
        ("x + (1 << 40 >> 38)", 5),
        ("x < (1 << 31) - 1", 1),
        ("x + (-7 >> 200)", 0),
        ("x * (-1)**1001", -1),
        ("0 < 1 < x + 1", 1),
        ("~(1 < 2) | (x > 5)", 0),
        ("x + 7 // -2", -3),
        ("x | 1 << 31", i32::MIN + 1),
    ];
    for (text, want) in exact {
        assert_eq!(value(text, 1i32).unwrap(), want, "{text}");
    }
    assert_eq!(value("x & ~1", 255u8).unwrap(), 254);
    assert!(value("x < ~0", 1u8).is_err() && value("x & 256", 1u8).is_err());
}

#[test]
fn errors_speak_of_what_was_written() {
    let cases = [
        ("x²", "write a power as `**`"),
        ("2³ * x", "write a power as `**`"),
        ("x ** -1", "the exponent of `**` must be"),
        ("rotate_left(x, -1)", "the count of `rotate_left` must be"),
        ("arcsin(x)", "`arcsin` is not defined for i32"),
        ("log(x)", "`log` is not defined for i32"),
    ];
    for (text, part) in cases {
        let error = value(text, 2i32).unwrap_err().to_string();
        assert!(error.contains(part) && !error.contains("u32"), "{error}");
    }
    let error =
        Formula::parse("clip(a, b, 9)").unwrap().apply(&[("a", &array![1, 2]), ("b", &array![1, 2, 3])]);
    assert!(error.unwrap_err().to_string().starts_with("clip: shapes [2] and [3]"));
}
