//! Every operation on every float type.

use ndfuse::prelude::*;
use ndfuse::{Float, bf16, f16};

use crate::support::*;

const EDGES: [f64; 27] = [
    0.0,
    5e-324,
    1e-310,
    1e-42,
    1.2e-38,
    1e-20,
    6e-8,
    1e-3,
    0.49999997,
    0.5,
    0.9,
    1.0,
    1.5,
    2.5,
    3.0,
    4.0,
    9.0,
    20.5,
    88.5,
    103.0,
    709.5,
    740.0,
    8388609.0,
    3e38,
    1e300,
    f64::INFINITY,
    f64::NAN,
];

/// Pairs of edge values, then pairs of random numbers of every size.
fn inputs<T: Float>() -> (Vec<T>, Vec<T>) {
    let (mut xs, mut ys) = pairs(&EDGES.iter().flat_map(|&v| [T::lit(v), T::lit(-v)]).collect::<Vec<_>>());
    let mut rng = fastrand::Rng::with_seed(1);
    for (count, octaves) in [(3000, 1), (3000, 7), (2000, 24), (1000, 120)] {
        let mut random = || T::lit((rng.f64() * 2.0 - 1.0) * 2f64.powi(rng.i32(-octaves..=octaves)));
        (0..count).for_each(|_| (xs.push(random()), ys.push(random())).0);
    }
    (xs, ys)
}

fn wide<T: Float>(x: T) -> f64 {
    x.to_f64().unwrap()
}

/// Says of a case's inputs and result whether the device may take one of them for zero.
fn may_flush<T: Float>(device: &Device) -> impl Fn([f64; 3]) -> bool {
    let flushes = flushes_subnormals(device) && size_of::<T>() < 8;
    move |numbers| flushes && numbers.iter().any(|x| *x != 0.0 && x.abs() < f32::MIN_POSITIVE.into())
}

/// How far `actual` is from `exact`, in units of `T`'s last place. Zeros must have the right sign.
pub fn ulps<T: Float>(actual: T, exact: f64) -> f64 {
    let (got, rounded) = (wide(actual), wide(T::lit(exact)));
    if got.is_nan() || exact.is_nan() || got.is_infinite() || exact.is_infinite() || exact == 0.0 {
        return if got.to_bits() == rounded.to_bits() || (got.is_nan() && exact.is_nan()) {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let binade = f64::from_bits(exact.to_bits() & 0x7FF << 52).max(wide(T::min_positive_value()));
    (got - exact).abs() / binade / wide(T::epsilon())
}

fn python_mod<F: num_traits::Float>(x: F, y: F) -> F {
    let r = x % y;
    if r.is_zero() {
        r.copysign(y)
    } else if r.is_sign_negative() != y.is_sign_negative() {
        r + y
    } else {
        r
    }
}

/// `F` is the type that arithmetic on `T` is carried out in.
fn exact_operations<T: Float, F: Float + num_traits::Euclid>() {
    let (xs, ys) = inputs::<T>();
    type Case<T, F> = (&'static str, NdArray<T>, fn(F, F) -> F);
    let flag = |mask: NdArray<bool>| mask.cast::<T>();
    fn of<F: Float>(truth: bool) -> F {
        F::lit(u8::from(truth).into())
    }
    for device in devices() {
        let (a, b) = (&vector(&device, &xs), &vector(&device, &ys));
        let cases: Vec<Case<T, F>> = vec![
            ("+", a + b, |x, y| x + y),
            ("-", a - b, |x, y| x - y),
            ("*", a * b, |x, y| x * y),
            ("/", a / b, |x, y| x / y),
            ("%", a % b, |x, y| x % y),
            ("neg", -a, |x, _| -x),
            ("abs", a.abs(), |x, _| x.abs()),
            ("sqrt", a.sqrt(), |x, _| x.sqrt()),
            ("recip", a.recip(), |x, _| x.recip()),
            ("square", a.powi(2), |x, _| x * x),
            ("mul_add", a.mul_add(b, a), |x, y| x.mul_add(y, x)),
            ("floor", a.floor(), |x, _| x.floor()),
            ("ceil", a.ceil(), |x, _| x.ceil()),
            ("trunc", a.trunc(), |x, _| x.trunc()),
            ("fract", a.fract(), |x, _| x - x.trunc()),
            ("round", a.round(), |x, _| F::lit(libm::round(wide(x)))),
            ("round_ties_even", a.round_ties_even(), |x, _| F::lit(wide(x).round_ties_even())),
            ("signum", a.signum(), |x, _| x.signum()),
            ("copysign", a.copysign(b), |x, y| x.copysign(y)),
            ("maximum", a.maximum(b), |x, y| if y > x || y.is_nan() { y } else { x }),
            ("minimum", a.minimum(b), |x, y| if y < x || y.is_nan() { y } else { x }),
            ("floor_mod", a.floor_mod(b), python_mod),
            ("div_euclid", a.div_euclid(b), |x, y| x.div_euclid(&y)),
            ("rem_euclid", a.rem_euclid(b), |x, y| x.rem_euclid(&y)),
            ("to_degrees", a.to_degrees(), |x, _| x.to_degrees()),
            ("to_radians", a.to_radians(), |x, _| x.to_radians()),
            ("equal", flag(a.equal(b)), |x, y| of(x == y)),
            ("not_equal", flag(a.not_equal(b)), |x, y| of(x != y)),
            ("less", flag(a.less(b)), |x, y| of(x < y)),
            ("less_equal", flag(a.less_equal(b)), |x, y| of(x <= y)),
            ("greater", flag(a.greater(b)), |x, y| of(x > y)),
            ("greater_equal", flag(a.greater_equal(b)), |x, y| of(x >= y)),
            ("is_nan", flag(a.is_nan()), |x, _| of(x.is_nan())),
            ("is_infinite", flag(a.is_infinite()), |x, _| of(x.is_infinite())),
            ("is_finite", flag(a.is_finite()), |x, _| of(x.is_finite())),
            ("is_sign_negative", flag(a.is_sign_negative() & !a.is_nan()), |x, _| {
                of(x.is_sign_negative() && !x.is_nan())
            }),
            ("is_sign_positive", flag(a.is_sign_positive() & !a.is_nan()), |x, _| {
                of(x.is_sign_positive() && !x.is_nan())
            }),
            ("if_else", a.less(b).if_else(a, b), |x, y| if x < y { x } else { y }),
        ];
        let unfused = a * b + a;
        eval_together(cases.iter().map(|case| &case.1).chain([&unfused]));
        let may_flush = may_flush::<T>(&device);
        let same = |name: &str, array: &NdArray<T>, reference: &dyn Fn(T, T) -> T| {
            for ((got, &x), &y) in array.to_vec().unwrap().into_iter().zip(&xs).zip(&ys) {
                // The sign of a NaN is part of its payload, which may differ.
                let is_free =
                    name == "copysign" && y.is_nan() || may_flush([x, y, reference(x, y)].map(wide));
                assert!(
                    is_free || ulps(got, wide(reference(x, y))) == 0.0,
                    "{name}({x:?}, {y:?}) = {got:?} as {} on {device}",
                    T::DTYPE
                );
            }
        };
        for (name, array, reference) in &cases {
            same(name, array, &|x, y| T::lit(wide(reference(F::lit(wide(x)), F::lit(wide(y))))));
        }
        same("a product and a sum, rounded separately", &unfused, &|x, y| x * y + x);
    }
}

fn approximate_operations<T: Float>() {
    let (xs, ys) = inputs::<T>();
    type Case<T> = (&'static str, f64, NdArray<T>, fn(f64, f64) -> f64);
    for device in devices() {
        let (a, b) = (&vector(&device, &xs), &vector(&device, &ys));
        // The bound is 4 ulp, except where the OpenCL specification allows a device more.
        let cases: Vec<Case<T>> = vec![
            ("exp", 4.0, a.exp(), |x, _| x.exp()),
            ("exp2", 4.0, a.exp2(), |x, _| x.exp2()),
            ("exp_m1", 4.0, a.exp_m1(), |x, _| x.exp_m1()),
            ("ln", 4.0, a.ln(), |x, _| x.ln()),
            ("log2", 4.0, a.log2(), |x, _| x.log2()),
            ("log10", 4.0, a.log10(), |x, _| x.log10()),
            ("ln_1p", 4.0, a.ln_1p(), |x, _| x.ln_1p()),
            ("log", 7.0, a.log(b), |x, y| x.ln() / y.ln()),
            ("sin", 4.0, a.sin(), |x, _| libm::sin(x)),
            ("cos", 4.0, a.cos(), |x, _| libm::cos(x)),
            ("tan", 5.0, a.tan(), |x, _| libm::tan(x)),
            ("asin", 4.0, a.asin(), |x, _| x.asin()),
            ("acos", 4.0, a.acos(), |x, _| x.acos()),
            ("atan", 5.0, a.atan(), |x, _| x.atan()),
            ("atan2", 6.0, a.atan2(b), f64::atan2),
            ("sinh", 4.0, a.sinh(), |x, _| x.sinh()),
            ("cosh", 4.0, a.cosh(), |x, _| x.cosh()),
            ("tanh", 5.0, a.tanh(), |x, _| x.tanh()),
            ("asinh", 4.0, a.asinh(), |x, _| libm::asinh(x)),
            ("acosh", 4.0, a.acosh(), |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
            ("atanh", 5.0, a.atanh(), |x, _| libm::atanh(x)),
            ("erf", 16.0, a.erf(), |x, _| libm::erf(x)),
            ("erfc", 16.0, a.erfc(), |x, _| libm::erfc(x)),
            ("sigmoid", 6.0, a.sigmoid(), |x, _| if x < -700.0 { x.exp() } else { 1.0 / (1.0 + (-x).exp()) }),
            ("cbrt", 4.0, a.cbrt(), |x, _| x.cbrt()),
            ("hypot", 4.0, a.hypot(b), f64::hypot),
            ("powf", 16.0, a.powf(b), libm::pow),
            ("powi(0)", 4.0, a.powi(0), |_, _| 1.0),
            ("powi(3)", 4.0, a.powi(3), |x, _| libm::pow(x, 3.0)),
            ("powi(4)", 4.0, a.powi(4), |x, _| libm::pow(x, 4.0)),
            ("powi(-7)", 16.0, a.powi(-7), |x, _| libm::pow(x, -7.0)),
        ];
        eval_together(cases.iter().map(|case| &case.2));
        let (mut faults, may_flush) = (Vec::new(), may_flush::<T>(&device));
        for (name, bound, array, reference) in &cases {
            let bound = if device.is_host() { 4.0 } else { *bound };
            let errors = array
                .to_vec()
                .unwrap()
                .into_iter()
                .zip(&xs)
                .zip(&ys)
                .filter(|&((_, &x), &y)| !may_flush([wide(x), wide(y), reference(wide(x), wide(y))]))
                .map(|((got, &x), &y)| (ulps(got, reference(wide(x), wide(y))), x, y, got));
            let (error, x, y, got) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            if error > bound {
                faults.push(format!("{name}({x:?}, {y:?}) = {got:?} is {error} ulp off"));
            }
        }
        assert!(faults.is_empty(), "{} on {device}: {faults:#?}", T::DTYPE);
    }
}

macro_rules! float_tests {
    ($($exact:ident $approximate:ident: $T:ty, $F:ty;)*) => {$(
        #[test]
        fn $exact() {
            exact_operations::<$T, $F>();
        }

        #[test]
        fn $approximate() {
            approximate_operations::<$T>();
        }
    )*};
}

float_tests! {
    f16_exact f16_approximate: f16, f32;
    bf16_exact bf16_approximate: bf16, f32;
    f32_exact f32_approximate: f32, f32;
    f64_exact f64_approximate: f64, f64;
}

#[test]
fn floor_division_gives_numpys_values() {
    let inf = f64::INFINITY;
    for device in devices() {
        let x = vector(&device, &[-9.0, 9.0, 1.0, -0.0, 5.0, -5.0, 1.0, 0.5]);
        let y = vector(&device, &[4.0, -4.0, 0.1, 3.0, inf, inf, 0.0, -2.0]);
        assert_eq!(format!("{}", x.floor_div(&y)), "[-3, -3, 9, -0, 0, -1, inf, -1]");
        assert_eq!(
            format!("{}", x.cast::<f32>().floor_div(y.cast::<f32>())),
            "[-3, -3, 9, -0, 0, -1, inf, -1]"
        );
    }
}

#[test]
fn normal_and_subnormal_go_by_the_type_itself() {
    for device in devices() {
        let x = vector(&device, &[0.0, 1e-6, 1e-3, f32::INFINITY, f32::NAN].map(f16::from_f32));
        assert_eq!(x.is_normal(), array![false, false, true, false, false]);
        assert_eq!(x.is_subnormal(), array![false, true, false, false, false]);
    }
}

/// The host has a loop for each two of these in a row.
fn two_cheap_operations<T: Float>() {
    type Step<T> = (fn(NdArray<T>, &NdArray<T>) -> NdArray<T>, fn(T, T) -> T);
    let steps: [Step<T>; 5] = [
        (|x, y| x + y, |x, y| x + y),
        (|x, y| x - y, |x, y| x - y),
        (|x, y| y - x, |x, y| y - x),
        (|x, y| x * y, |x, y| x * y),
        (|x, _| &x * &x, |x, _| x * x),
    ];
    let mut rng = fastrand::Rng::with_seed(4);
    // Past the lengths at which the host plans, and at which it uses threads.
    for len in [20_011, 140_003] {
        let [xs, ys, zs] = [(); 3].map(|_| (0..len).map(|_| T::lit(rng.f64() - 0.5)).collect::<Vec<_>>());
        let (firsts, seconds) = pairs(&steps);
        for (case, (first, second)) in firsts.into_iter().zip(seconds).enumerate() {
            // `x` may be overwritten, and every other `z` is one number.
            let [x, y, z] = [&xs[..], &ys, &zs[..if case % 2 == 0 { len } else { 1 }]]
                .map(|v| vector(&Device::host(), v));
            let expected = (0..len).map(|k| second.1(first.1(xs[k], ys[k]), zs[k % z.len()]));
            assert!(
                second.0(first.0(x, &y), &z).iter().unwrap().eq(expected),
                "{case} of {len} {}",
                T::DTYPE
            );
        }
    }
}

#[test]
fn two_operations_round_as_they_do_apart() {
    two_cheap_operations::<f32>();
    two_cheap_operations::<f64>();
}

#[test]
fn a_sign_that_is_copied_only_sometimes() {
    for device in devices() {
        let x = on(&device, array![0.75f32, -0.75, 1.25, -1.25, 2.5]);
        assert_eq!(x.powf(3.0), array![0.421875, -0.421875, 1.953125, -1.953125, 15.625], "{device}");
        let sizes = on(&device, array![3.0f32, 3.0, 3.0, 2.0, -3.0]);
        let chosen = sizes.zip_map(&x, |size, sign| size.equal(3.0).if_else(size.copysign(sign), size));
        assert_eq!(chosen, array![3.0, -3.0, 3.0, 2.0, -3.0], "{device}");
    }
}

#[test]
fn every_simd_level_agrees_with_the_references() {
    if !is_child() {
        let children = ["baseline", "avx2"]
            .map(|level| spawn_self(&[("NDFUSE_SIMD", level), ("NDFUSE_DEVICE", "host")]));
        return children.into_iter().for_each(|child| drop(passed(child)));
    }
    exact_operations::<f32, f32>();
    exact_operations::<f64, f64>();
    approximate_operations::<f32>();
    approximate_operations::<f64>();
    two_operations_round_as_they_do_apart();
    crate::layouts::check_all_sizes();
}
