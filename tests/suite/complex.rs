//! Every operation on complex numbers, against num-complex in `f64`.

use ndarray::{ArrayD, Axis as Ax};
use ndfuse::prelude::*;
use ndfuse::{Complex, Float, Inexact};

use crate::support::*;

type C = Complex<f64>;

fn operations<T: Float>()
where
    Complex<T>: Inexact,
{
    let mut rng = fastrand::Rng::with_seed(2);
    let mut random = || Complex::new(T::lit(rng.f64() * 6.0 - 3.0), T::lit(rng.f64() * 6.0 - 3.0));
    let (xs, ys): (Vec<_>, Vec<_>) = (0..500).map(|_| (random(), random())).unzip();
    let wide = |z: Complex<T>| C::new(z.re.to_f64().unwrap(), z.im.to_f64().unwrap());
    type Case<T> = (&'static str, NdArray<Complex<T>>, fn(C, C) -> C);
    let from_parts = |re: NdArray<T>, im: NdArray<T>| {
        re.cast::<Complex<T>>() + im.cast::<Complex<T>>() * Complex::new(T::zero(), T::one())
    };
    let mut first: Option<Vec<Vec<Complex<T>>>> = None;
    for device in devices() {
        let (a, b, k) = (&vector(&device, &xs), &vector(&device, &ys), T::lit(2.5));
        let cases: Vec<Case<T>> = vec![
            ("+", a + b, |x, y| x + y),
            ("-", a - b, |x, y| x - y),
            ("*", a * b, |x, y| x * y),
            ("/", a / b, |x, y| x / y),
            ("sqrt", a.sqrt(), |x, _| x.sqrt()),
            ("real scalars", (a * k + k) / k - k, |x, _| (x * 2.5 + 2.5) / 2.5 - 2.5),
            ("neg and conj", -a.conj(), |x, _| -x.conj()),
            ("recip", a.recip(), |x, _| x.inv()),
            ("exp", a.exp(), |x, _| x.exp()),
            ("exp2", a.exp2(), |x, _| x.exp2()),
            ("ln", a.ln(), |x, _| x.ln()),
            ("log2", a.log2(), |x, _| x.log2()),
            ("log10", a.log10(), |x, _| x.log10()),
            ("sin", a.sin(), |x, _| x.sin()),
            ("cos", a.cos(), |x, _| x.cos()),
            ("tan", a.tan(), |x, _| x.tan()),
            ("sinh", a.sinh(), |x, _| x.sinh()),
            ("cosh", a.cosh(), |x, _| x.cosh()),
            ("tanh", a.tanh(), |x, _| x.tanh()),
            ("asin", a.asin(), |x, _| x.asin()),
            ("acos", a.acos(), |x, _| x.acos()),
            ("atan", a.atan(), |x, _| x.atan()),
            ("asinh", a.asinh(), |x, _| x.asinh()),
            ("acosh", a.acosh(), |x, _| x.acosh()),
            ("atanh", a.atanh(), |x, _| x.atanh()),
            ("powi", a.powi(-5) + a.powi(0), |x, _| x.powi(-5) + 1.0),
            ("powf", a.powf(k), |x, _| x.powf(2.5)),
            ("powc", a.powc(b), |x, y| x.powc(y)),
            ("polar", from_parts(a.abs(), a.arg()), |x, _| C::new(x.norm(), x.arg())),
            ("parts", from_parts(a.im() + a.norm_sqr(), a.re()), |x, _| C::new(x.im + x.norm_sqr(), x.re)),
            ("if_else", (a.re().less(b.re()) & a.not_equal(b) & a.equal(a)).if_else(a, b), |x, y| {
                if x.re < y.re { x } else { y }
            }),
            ("cast", a.cast::<i32>().cast(), |x, _| x.re.trunc().into()),
        ];
        eval_together(cases.iter().map(|case| &case.1));
        for (name, array, reference) in &cases {
            for ((got, &x), &y) in array.to_vec().unwrap().into_iter().zip(&xs).zip(&ys) {
                let want = reference(wide(x), wide(y));
                // The reference's own formulas lose a few digits.
                let tolerance = (32.0 * T::epsilon().to_f64().unwrap()).max(1e-13) * want.norm().max(1.0);
                assert!(
                    (wide(got) - want).norm() <= tolerance,
                    "{name}({x}, {y}) = {got}, not {want}, on {device}"
                );
            }
        }
        let exact: Vec<_> = cases[..8].iter().map(|case| case.1.to_vec().unwrap()).collect();
        assert!(*first.get_or_insert(exact.clone()) == exact, "arithmetic has other bits on {device}");
    }
}

#[test]
fn complex_f32() {
    operations::<f32>();
}

#[test]
fn complex_f64() {
    operations::<f64>();
}

/// A random expression on arrays that broadcast to `shape`, and its value.
fn arithmetic<T: Float>(
    rng: &mut fastrand::Rng,
    depth: u32,
    shape: [usize; 2],
    number: fn(&mut fastrand::Rng) -> T,
) -> (NdArray<Complex<T>>, ArrayD<Complex<T>>)
where
    Complex<T>: Inexact,
{
    if depth == 0 {
        let stored = shape.map(|len| if rng.u8(..5) == 0 { 1 } else { len });
        let x = ArrayD::from_shape_simple_fn(&stored[..], || Complex::new(number(rng), number(rng)));
        let ours = laid_out(&Device::host(), &x, rng.u8(..8)).broadcast(shape).unwrap();
        return (ours, x.broadcast(&shape[..]).unwrap().to_owned());
    }
    let (k, c) = (number(rng), Complex::new(number(rng), number(rng)));
    let ((a, x), choice, other_depth) =
        (arithmetic(rng, depth - 1, shape, number), rng.u8(..12), rng.u32(..depth));
    let mut other = || arithmetic(rng, other_depth, shape, number);
    match choice {
        0 => (-a, x.mapv(|z| -z)),
        1 => (a.conj(), x.mapv(|z| z.conj())),
        2 => (a * k, x.mapv(|z| z * k)),
        3 => (a + k, x.mapv(|z| z + k)),
        4 => (a * c, x.mapv(|z| z * c)),
        5 => (&a * &a - a, x.mapv(|z| z * z - z)),
        6 => (a.im().cast() + a, x.mapv(|z| Complex::from(z.im) + z)),
        _ => match (choice, other()) {
            (7, (b, y)) => (a + b, x + y),
            (8, (b, y)) => (b - a, y - x),
            (9, (b, y)) => (a * b.conj(), x * y.mapv(|z| z.conj())),
            (_, (b, y)) => (b * a, y * x),
        },
    }
}

/// The host runs some operations on whole numbers and the others on parts, in any mixture.
fn mixtures<T: Float>()
where
    Complex<T>: Inexact,
{
    let shapes = [[1, 1], [3, 5], [700, 3], [40, 64], [65, 129], [2, 9000], [3, 70_001], [1100, 130]];
    for seed in seeds(80) {
        let (rng, shape) = (&mut fastrand::Rng::with_seed(seed), shapes[seed as usize % shapes.len()]);
        let (ours, expected) = arithmetic(rng, 4, shape, |rng| T::lit(rng.f64() * 4.0 - 2.0));
        assert_matches(&ours, &expected, seed);

        // Small whole numbers, so that sums are exact in any order.
        let (depth, axis) = (rng.u32(..2), rng.usize(..2));
        let terms = || arithmetic(&mut rng.clone(), depth, shape, |rng| T::lit(rng.i8(-1..=1).into()));
        let x = terms().1;
        let sums = x.sum_axis(Ax(axis));
        assert_eq!(terms().0.sum().item().unwrap(), x.sum(), "{seed}");
        assert_matches(&terms().0.sum_axis(axis), &sums, seed);
        let (a, centred) = (terms().0, &x - &sums.insert_axis(Ax(axis)));
        assert_matches(&(&a - a.sum_axis(axis).insert_axis(axis)), &centred, seed);
    }
}

#[test]
fn mixed_arithmetic_rounds_as_num_complex_does() {
    mixtures::<f32>();
    mixtures::<f64>();
}

#[test]
fn extremes_neither_overflow_nor_lose_the_branch() {
    let (c, inf) = (Complex::<f32>::new, f32::INFINITY);
    for device in devices() {
        let z = vector(
            &device,
            &[
                c(-4.0, 0.0),
                c(-4.0, -0.0),
                c(0.0, 0.0),
                c(0.0, 2f32.powi(127)),
                c(0.0, 2f32.powi(-141)),
                c(1.0, inf),
            ],
        );
        let (large, small) = (2f32.powi(63), 2f32.powi(-71));
        assert_eq!(
            z.sqrt(),
            array![c(0.0, 2.0), c(0.0, -2.0), c(0.0, 0.0), c(large, large), c(small, small), c(inf, inf)]
        );

        let z = vector(&device, &[c(1e30, 1e30), c(1e-30, -1e-30)]);
        assert_eq!(&z / z.clone(), array![c(1.0, 0.0), c(1.0, 0.0)]);
        assert_eq!(2.0 / vector(&device, &[c(0.0, 4.0), c(1.0, 1.0)]), array![c(0.0, -0.5), c(1.0, -1.0)]);

        let z = vector(&device, &[c(200.0, 0.0), c(f32::NAN, inf), c(0.0, inf)]);
        assert_eq!((z.exp().get(0).unwrap(), z.tanh().get(0).unwrap()), (c(inf, 0.0), c(1.0, 0.0)));
        let classes =
            z.is_nan().cast::<u8>() + z.is_infinite().cast::<u8>() * 2 + z.is_finite().cast::<u8>() * 4;
        assert_eq!(classes + z.cast::<bool>().cast::<u8>() * 8, array![12, 9, 10]);
    }
}
