//! Every operation on every integer type and `bool`, and casts between all types.

use ndfuse::prelude::*;
use ndfuse::{Complex, Element, bf16, f16};

use crate::support::*;

/// Checks named results against their expected elements, sharing kernels among them.
fn check<T: Element>(inputs: &[impl std::fmt::Debug], cases: Vec<(&str, NdArray<T>, Vec<T>)>) {
    eval_together(cases.iter().map(|case| &case.1));
    for (name, actual, expected) in cases {
        for ((got, want), input) in actual.to_vec().unwrap().into_iter().zip(expected).zip(inputs) {
            // Comparing the text tells the zeros apart, and makes NaN equal itself.
            assert_eq!(
                format!("{got:?}"),
                format!("{want:?}"),
                "{name} of {input:?} as {} on {}",
                T::DTYPE,
                actual.device()
            );
        }
    }
}

fn floor_div(x: i128, y: i128) -> i128 {
    if y == 0 { 0 } else { (x * y.signum()).div_euclid(y.abs()) }
}

macro_rules! integer_tests {
    ($($name:ident: $T:ty),*) => {$(
        #[test]
        #[allow(unused_comparisons)]
        fn $name() {
            let bits = <$T>::BITS as i128;
            let edges = [0, 1, 2, 3, 4, 9, -1, -2, -4, -9, bits - 1, bits, bits + 8, 100, 0x1234_5678_9ABC_DEF5];
            let values: Vec<$T> = edges.iter().map(|&v| v as $T).chain([<$T>::MIN, <$T>::MAX, <$T>::MIN + 1, <$T>::MAX / 2]).collect();
            let (xs, ys) = pairs(&values);
            let inputs: Vec<_> = xs.iter().zip(&ys).map(|(&x, &y)| (x, y)).collect();
            macro_rules! case {
                ($array:expr, |$x:pat_param, $y:pat_param| $value:expr) => {
                    (stringify!($array), $array, inputs.iter().map(|&($x, $y)| $value).collect())
                };
            }
            let wide = |f: fn(i128, i128) -> i128| move |x: $T, y: $T| f(x.into(), y.into()) as $T;
            for device in devices() {
                let (a, b) = (&vector(&device, &xs), &vector(&device, &ys));
                check(&inputs, vec![
                    case!(a + b, |x, y| x.wrapping_add(y)),
                    case!(a - b, |x, y| x.wrapping_sub(y)),
                    case!(a * b, |x, y| x.wrapping_mul(y)),
                    case!(a / b, |x, y| wide(|x, y| x.checked_div(y).unwrap_or(0))(x, y)),
                    case!(a % b, |x, y| wide(|x, y| x.checked_rem(y).unwrap_or(0))(x, y)),
                    case!(a.floor_div(b), |x, y| wide(floor_div)(x, y)),
                    case!(a.floor_mod(b), |x, y| wide(|x, y| if y == 0 { 0 } else { x - y * floor_div(x, y) })(x, y)),
                    case!(a.div_euclid(b), |x, y| wide(|x, y| x.checked_div_euclid(y).unwrap_or(0))(x, y)),
                    case!(a.rem_euclid(b), |x, y| wide(|x, y| x.checked_rem_euclid(y).unwrap_or(0))(x, y)),
                    case!(-a, |x, _| x.wrapping_neg()),
                    case!(!a, |x, _| !x),
                    case!(a & b, |x, y| x & y),
                    case!(a | b, |x, y| x | y),
                    case!(a ^ b, |x, y| x ^ y),
                    case!(a << b, |x, y| if (0..bits).contains(&y.into()) { x << y } else { 0 }),
                    case!(a >> b, |x, y| if (0..bits).contains(&y.into()) { x >> y } else if x < 0 { !0 } else { 0 }),
                    case!(a.abs(), |x, y| wide(|x, _| x.abs())(x, y)),
                    case!(a.signum(), |x, y| wide(|x, _| x.signum())(x, y)),
                    case!(a.maximum(b), |x, y| x.max(y)),
                    case!(a.minimum(b), |x, y| x.min(y)),
                    case!(a.clamp(2, 9), |x, _| x.clamp(2, 9)),
                    case!(a.pow(b.cast::<u32>()), |x, y| x.wrapping_pow(y as u32)),
                    case!(a.saturating_add(b), |x, y| x.saturating_add(y)),
                    case!(a.saturating_sub(b), |x, y| x.saturating_sub(y)),
                    case!(a.saturating_mul(b), |x, y| x.saturating_mul(y)),
                    case!(a.rotate_left(b.cast::<u32>()), |x, y| x.rotate_left(y as u32)),
                    case!(a.rotate_right(b.cast::<u32>()), |x, y| x.rotate_right(y as u32)),
                    case!(a.swap_bytes(), |x, _| x.swap_bytes()),
                    case!(a.reverse_bits(), |x, _| x.reverse_bits()),
                    case!(a.less(b).if_else(a, 7), |x, y| if x < y { x } else { 7 }),
                    case!(7 - a * 3, |x, _| (7 as $T).wrapping_sub(x.wrapping_mul(3))),
                ]);
                check(&inputs, vec![
                    case!(a.equal(b), |x, y| x == y),
                    case!(a.not_equal(b), |x, y| x != y),
                    case!(a.less(b), |x, y| x < y),
                    case!(a.less_equal(b), |x, y| x <= y),
                    case!(a.greater(b), |x, y| x > y),
                    case!(a.greater_equal(b), |x, y| x >= y),
                    case!(a.is_positive(), |x, _| x > 0),
                    case!(a.is_negative(), |x, _| x < 0),
                ]);
                check(&inputs, vec![
                    case!(a.count_ones(), |x, _| x.count_ones()),
                    case!(a.count_zeros(), |x, _| x.count_zeros()),
                    case!(a.leading_zeros(), |x, _| x.leading_zeros()),
                    case!(a.leading_ones(), |x, _| x.leading_ones()),
                    case!(a.trailing_zeros(), |x, _| x.trailing_zeros()),
                    case!(a.trailing_ones(), |x, _| x.trailing_ones()),
                ]);
            }
        }
    )*};
}

integer_tests!(i8_ops: i8, i16_ops: i16, i32_ops: i32, i64_ops: i64, u8_ops: u8, u16_ops: u16, u32_ops: u32, u64_ops: u64);

#[test]
fn bool_ops() {
    let (xs, ys) = pairs(&[false, true]);
    let expect = |f: fn(bool, bool) -> bool| xs.iter().zip(&ys).map(|(&x, &y)| f(x, y)).collect();
    for device in devices() {
        let (a, b) = (&vector(&device, &xs), &vector(&device, &ys));
        check(
            &xs,
            vec![
                ("!", !a, expect(|x, _| !x)),
                ("&", a & b, expect(|x, y| x & y)),
                ("|", a | b, expect(|x, y| x | y)),
                ("^", true ^ a ^ b, expect(|x, y| x == y)),
                ("equal", a.equal(b), expect(|x, y| x == y)),
                ("not_equal", a.not_equal(b), expect(|x, y| x != y)),
                ("if_else", a.if_else(b, true), expect(|x, y| !x || y)),
            ],
        );
    }
}

/// The nearest value of a 16-bit float type, found by search, with ties going to even bits.
fn nearest_half(value: f64, exact: Option<i128>, decode: fn(u16) -> f64, infinity: u16) -> u16 {
    if value.is_nan() {
        return 0x7FFF;
    }
    // Overflow rounds as though the next power of two existed.
    let size =
        |bits: u16| if bits == infinity { 2.0 * decode(bits - 1) - decode(bits - 2) } else { decode(bits) };
    let above =
        (0..infinity).collect::<Vec<_>>().partition_point(|&bits| size(bits) < value.abs()).max(1) as u16;
    let middle = (size(above - 1) + size(above)) / 2.0;
    let side = exact
        .filter(|_| middle > 1e15)
        .map_or(value.abs().total_cmp(&middle), |exact| exact.abs().cmp(&(middle as i128)));
    let bits = if side.is_gt() || (side.is_eq() && above.is_multiple_of(2)) { above } else { above - 1 };
    bits | u16::from(value.is_sign_negative()) << 15
}

macro_rules! cast_tests {
    ($($name:ident: $T:ty, |$v:ident| $make:expr, |$x:ident| $plain:expr;)*) => {$(
        #[test]
        #[allow(clippy::unnecessary_cast)]
        fn $name() {
            let magnitudes = [
                0.0, 1e-42, 6e-8, 0.5, 1.0, 2.7, 127.0, 127.9, 128.0, 129.0, 255.5, 256.0, 257.0, 2049.0, 2049.000001, 32768.0,
                65519.0, 65520.0, 65536.0, 16842753.0, 2147483647.0, 2147483648.0, 3e9, 4294967296.0, 9.223372036854775e18,
                9.223372036854776e18, 1.8446744073709552e19, 1e39, f64::INFINITY, f64::NAN,
            ];
            let values: Vec<$T> = magnitudes.iter().flat_map(|&v: &f64| [v, -v]).map(|$v| $make).collect();
            let plain: Vec<_> = values.iter().map(|&$x| $plain).collect();
            let exact = |x| <$T>::DTYPE.to_string().starts_with(['i', 'u']).then_some(x);
            for device in devices() {
                let a = vector(&device, &values);
                cast_tests!(@check a, plain, x;
                    i8: x as i8, i16: x as i16, i32: x as i32, i64: x as i64, u8: x as u8, u16: x as u16, u32: x as u32, u64: x as u64,
                    f32: x as f32, f64: x as f64, bool: x as f64 != 0.0,
                    f16: f16::from_bits(nearest_half(x as f64, exact(x as i128), |bits| f16::from_bits(bits).to_f64(), 0x7C00)),
                    bf16: bf16::from_bits(nearest_half(x as f64, exact(x as i128), |bits| bf16::from_bits(bits).to_f64(), 0x7F80)),
                    Complex<f32>: Complex::new(x as f32, 0.0), Complex<f64>: Complex::new(x as f64, 0.0)
                );
            }
        }
    )*};
    (@check $a:ident, $plain:ident, $x:ident; $($U:ty: $expected:expr),*) => {
        let casts: Vec<Box<dyn Cast>> = vec![$(Box::new(($a.cast::<$U>(), $plain.iter().map(|&$x| $expected).collect::<Vec<$U>>()))),*];
        ndfuse::eval(&casts.iter().map(|cast| cast.array()).collect::<Vec<_>>()).unwrap();
        casts.iter().for_each(|cast| cast.check(&$plain.iter().map(|x| format!("{x:?}")).collect::<Vec<_>>()));
    };
}

trait Cast {
    fn array(&self) -> &dyn ndfuse::Evaluate;
    fn check(&self, inputs: &[String]);
}

impl<U: Element> Cast for (NdArray<U>, Vec<U>) {
    fn array(&self) -> &dyn ndfuse::Evaluate {
        &self.0
    }

    fn check(&self, inputs: &[String]) {
        check(inputs, vec![("cast", self.0.clone(), self.1.clone())]);
    }
}

cast_tests! {
    casts_from_bool: bool, |v| v > 1.0, |x| u8::from(x);
    casts_from_i8: i8, |v| v as i8, |x| x;
    casts_from_i16: i16, |v| v as i16, |x| x;
    casts_from_i32: i32, |v| v as i32, |x| x;
    casts_from_i64: i64, |v| if v == 3e9 { (1 << 60) + (1 << 52) + 1 } else { v as i64 }, |x| x;
    casts_from_u8: u8, |v| v as u8, |x| x;
    casts_from_u16: u16, |v| v as u16, |x| x;
    casts_from_u32: u32, |v| v as u32, |x| x;
    casts_from_u64: u64, |v| v as u64, |x| x;
    casts_from_f16: f16, |v| f16::from_f64(v), |x| x.to_f32();
    casts_from_bf16: bf16, |v| bf16::from_f64(v), |x| x.to_f32();
    casts_from_f32: f32, |v| v as f32, |x| x;
    casts_from_f64: f64, |v| v, |x| x;
}

/// The nearest number with `digits` significant bits, or the even one of two.
fn rounded(x: i64, digits: u32) -> f32 {
    let size = u128::from(x.unsigned_abs());
    let unit = 1 << (u128::BITS - size.leading_zeros()).saturating_sub(digits);
    let rounds_up = 2 * (size % unit) + size / unit % 2 > unit;
    ((size / unit + u128::from(rounds_up)) * unit) as f32 * x.signum() as f32
}

#[test]
fn integers_of_every_size_round_once_to_halves() {
    let mut rng = fastrand::Rng::with_seed(6);
    let ints: Vec<i32> = (0..4096).map(|_| rng.i32(..) >> rng.u32(..32)).collect();
    let longs: Vec<i64> = (0..4096).map(|_| rng.i64(..) >> rng.u32(..64)).collect();
    let widened: Vec<i64> = ints.iter().map(|&x| x.into()).collect();
    for device in devices() {
        let (a, b) = (vector(&device, &ints), vector(&device, &longs));
        for (xs, brain, half) in [(&widened, a.cast::<bf16>(), a.cast::<f16>()), (&longs, b.cast(), b.cast())]
        {
            for ((&x, brain), half) in xs.iter().zip(brain.to_vec().unwrap()).zip(half.to_vec().unwrap()) {
                let expected = (bf16::from_f32(rounded(x, 8)), f16::from_f32(rounded(x, 11)));
                assert_eq!((brain, half), expected, "{x} on {device}");
            }
        }
    }
}

#[test]
fn a_widened_integer_keeps_its_sign() {
    for device in devices() {
        let wide = vector(&device, &[-344, 0, 344]).cast::<i64>();
        assert_eq!(wide.signum() * 1000 + wide.abs(), array![-656, 0, 1344], "{device}");
    }
}
