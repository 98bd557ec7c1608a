//! The error of each math function on the host, in units of the last place, against higher precision. `same_bits`
//! carries that over to devices.
//!
//! `--nocapture` prints the worst errors. `NDFUSE_ACCURACY` names a larger file from
//! `fixtures/make_accuracy.py`.

use ndfuse::Float;
use ndfuse::prelude::*;
use rayon::prelude::*;

use crate::floats::ulps;
use crate::functions::{FUNCTIONS, Function, arguments};

/// Where terms cancel, the error is counted in the last place of 1 unless the result is larger.
fn may_cancel(name: &str, x: f64, y: f64) -> bool {
    (name == "logaddexp" && x.max(y) < 0.0) || (name == "ln_gamma" && x < 0.0)
}

/// An error, and the arguments that have it.
type Worst = (f64, [f64; 2]);

fn worse(a: Worst, b: Worst) -> Worst {
    if b.0 > a.0 || b.0.is_nan() { b } else { a }
}

fn judge(what: &str, worst: impl Fn(&Function) -> Worst) {
    let results: Vec<_> = FUNCTIONS.iter().map(|function| (function.0, worst(function))).collect();
    results.iter().for_each(|(name, (error, at))| println!("{what} {name}: {error:.2} ulp at {at:?}"));
    results
        .iter()
        .for_each(|(name, (error, at))| assert!(*error <= 4.0, "{name} is off by {error} at {at:?}"));
}

fn single_error(name: &str, [x, y]: [f32; 2], got: f32, exact: f64) -> Worst {
    let (x, y) = (x.into(), y.into());
    let is_loose = exact.abs() < 1.0 && may_cancel(name, x, y);
    (
        if is_loose { (f64::from(got) - exact).abs() / f64::from(f32::EPSILON) } else { ulps(got, exact) },
        [x, y],
    )
}

#[test]
fn single_precision() {
    let (xs, ys) = arguments::<f32>(1 << 18);
    judge("f32", |function| {
        let results = function.apply(&NdArray::from(xs.clone()), &NdArray::from(ys.clone()));
        let error = |(got, (&x, &y)): (f32, (&f32, &f32))| {
            single_error(function.0, [x, y], got, function.1(x.into(), y.into()))
        };
        results.iter().unwrap().zip(xs.iter().zip(&ys)).map(error).fold(Worst::default(), worse)
    });
}

/// Against the same functions in `f64`, which are far quicker than `libm`. A second argument is drawn at random.
#[test]
#[ignore = "takes twenty minutes on two cores, with --release"]
fn every_single() {
    const BATCH: u32 = 1 << 14;
    let ys = arguments::<f32>(1 << 22).1;
    judge("f32", |function| {
        let of_batch = |batch: u32| {
            let xs: Vec<f32> = (0..BATCH).map(|low| f32::from_bits(batch * BATCH + low)).collect();
            let ys = &ys[batch as usize..][..xs.len()];
            let (x, y) = (NdArray::from(xs.clone()), NdArray::from(ys.to_vec()));
            let (got, exact) = (function.apply(&x, &y), function.apply(&x.cast::<f64>(), &y.cast()));
            let (got, exact) = (got.to_vec().unwrap(), exact.to_vec().unwrap());
            // Most are rounded correctly, which is quick to see.
            let inexact = (0..xs.len()).filter(|&k| got[k].to_bits() != (exact[k] as f32).to_bits());
            inexact
                .map(|k| single_error(function.0, [xs[k], ys[k]], got[k], exact[k]))
                .fold((0.5, [0.0; 2]), worse)
        };
        (0..=u32::MAX / BATCH).into_par_iter().map(of_batch).reduce(Worst::default, worse)
    });
}

#[test]
#[cfg(feature = "npz")]
fn double_precision() {
    let bytes = std::env::var_os("NDFUSE_ACCURACY")
        .map_or(include_bytes!("../fixtures/accuracy.npz").to_vec(), |path| std::fs::read(path).unwrap());
    judge("f64", |function| {
        let mut archive = ndfuse::io::NpzReader::new(std::io::Cursor::new(&bytes)).unwrap();
        let samples = archive.by_name(function.0).unwrap().read::<f64>().unwrap();
        let error = |(row, got): (&[f64; 4], f64)| {
            let &[x, y, near, rest] = row;
            let place = |x: f64| x.abs().next_up() - x.abs();
            let unit = place(if may_cancel(function.0, x, y) { near.abs().max(1.0) } else { near });
            (((got - near) / unit - rest * (place(near) / unit)).abs(), [x, y])
        };
        let results = function.apply(&samples.column(0), &samples.column(1)).to_vec().unwrap();
        samples.to_vec().unwrap().as_chunks().0.iter().zip(results).map(error).fold(Worst::default(), worse)
    });
}

/// `libm` is itself an ulp or two off, so this is for zeros, infinities and NaN.
#[test]
fn special_doubles() {
    let (xs, ys) = arguments::<f64>(1 << 14);
    for function in FUNCTIONS {
        let results = function.apply(&NdArray::from(xs.clone()), &NdArray::from(ys.clone()));
        for ((got, &x), &y) in results.iter().unwrap().zip(&xs).zip(&ys) {
            let near = function.1(x, y);
            let is_rough = function.0 == "logaddexp" || may_cancel(function.0, x, y);
            let is_loose = is_rough && (got - near).abs() < 1e-13;
            assert!(
                is_loose || ulps(got, near) <= 6.0,
                "{} of {x:e} and {y:e} is {got:e}, not {near:e}",
                function.0
            );
        }
    }
}

fn exact_results<T: Float>() {
    let of = |numbers: &[f64]| NdArray::from(numbers.iter().copied().map(T::lit).collect::<Vec<_>>());
    let check =
        |got: NdArray<T>, expected: &[f64]| assert_eq!(got.to_vec().unwrap(), of(expected).to_vec().unwrap());
    let limit = (2.0 / T::epsilon().to_f64().unwrap()) as u64;

    let cases = (2..2000u64).flat_map(|base| {
        (0..54).map_while(move |n| Some([base, n.into(), base.checked_pow(n).filter(|&x| x <= limit)?]))
    });
    let cases: Vec<[u64; 3]> = cases.collect();
    let [bases, exponents, powers] =
        [0, 1, 2].map(|k| cases.iter().map(|case| case[k] as f64).collect::<Vec<_>>());
    check(of(&bases).powf(of(&exponents)), &powers);
    check(of(&powers).log(of(&bases)), &exponents);

    let roots: Vec<f64> = (1..=255).map(f64::from).collect();
    check(of(&roots).powi(3).cbrt(), &roots);
    check(of(&roots).powi(2).powf(T::lit(0.5)), &roots);
    let steps: Vec<f64> = (-149..128).map(f64::from).collect();
    let twos: Vec<f64> = (-149..128).map(|n| libm::ldexp(1.0, n)).collect();
    check(of(&steps).exp2(), &twos);
    check(of(&twos).log2(), &steps);
    let digits = 0..if size_of::<T>() == 4 { 11 } else { 23 };
    let tens: Vec<f64> = digits.clone().map(|n| format!("1e{n}").parse().unwrap()).collect();
    check(of(&tens).log10(), &digits.map(f64::from).collect::<Vec<_>>());

    use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_4, PI};
    check(of(&[0.0, 1.0]).exp(), &[1.0, E]);
    check(of(&[20.0, -100.0]).tanh(), &[1.0, -1.0]);
    check(of(&[6.0, -100.0]).erf(), &[1.0, -1.0]);
    check(of(&[0.0, -6.0, 30.0]).erfc(), &[1.0, 2.0, 0.0]);
    check(of(&[1.0, 2.0]).ln_gamma(), &[0.0, 0.0]);
    check(of(&[FRAC_PI_2, 0.0]).sin(), &[1.0, 0.0]);
    check(of(&[PI, 0.0]).cos(), &[-1.0, 1.0]);
    check(of(&[1.0, f64::INFINITY]).atan(), &[FRAC_PI_4, FRAC_PI_2]);
    check(of(&[-1.0, 0.0, 1.0]).acos(), &[PI, FRAC_PI_2, 0.0]);
    check(of(&[3.0, 5.0]).hypot(of(&[4.0, 12.0])), &[5.0, 13.0]);
    check(of(&[-1.0, 0.5]).powi(i32::MAX), &[-1.0, 0.0]);
    check(of(&[-1.0, 0.5]).powi(i32::MIN), &[1.0, f64::INFINITY]);
}

#[test]
fn results_that_users_rely_on_are_exact() {
    exact_results::<f32>();
    exact_results::<f64>();
}

#[test]
fn the_hardest_cases() {
    // Of all `f64`, this is the nearest to a multiple of π/2.
    let angle = libm::ldexp(6381956970095103.0, 797);
    assert!(ulps(array![angle].cos().item().unwrap(), -4.687165924254628e-19) <= 2.0);
    // No `f32` holds this exponent.
    let (base, n) = (1.0 + f32::EPSILON, 700_000_031);
    assert!(ulps(array![base].powi(n).item().unwrap(), libm::pow(base.into(), n.into())) <= 2.0);
}
