//! The error of each approximate function, in units of the last place, against higher precision.
//!
//! `--nocapture` prints the worst errors. `NDFUSE_TEST_HUGE` tries every `f32` on the host and a million on
//! devices, and `NDFUSE_ACCURACY` names a larger file from `fixtures/make_accuracy.py`.

use std::io::Cursor;

use ndfuse::io::NpzReader;
use ndfuse::prelude::*;
use ndfuse::{Float, Formula};
use rayon::prelude::*;

use crate::support::*;

/// Each with its value in `f64`, and what OpenCL allows a device.
#[rustfmt::skip]
#[allow(clippy::type_complexity)]
const FUNCTIONS: [(&str, fn(f64) -> f64, f64); 21] = [
    ("exp", f64::exp, 4.0), ("exp2", f64::exp2, 4.0), ("exp_m1", f64::exp_m1, 4.0), ("ln", f64::ln, 4.0),
    ("log2", f64::log2, 4.0), ("log10", f64::log10, 4.0), ("ln_1p", f64::ln_1p, 4.0), ("sin", f64::sin, 4.0),
    ("cos", f64::cos, 4.0), ("tan", f64::tan, 5.0), ("asin", f64::asin, 4.0), ("acos", f64::acos, 4.0),
    ("atan", f64::atan, 5.0), ("sinh", f64::sinh, 4.0), ("cosh", f64::cosh, 4.0), ("tanh", f64::tanh, 5.0),
    ("asinh", libm::asinh, 4.0), ("acosh", acosh, 4.0), ("atanh", libm::atanh, 5.0), ("cbrt", f64::cbrt, 4.0),
    ("erf", libm::erf, 16.0),
];

fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn apply<T: Float>(name: &str, x: &NdArray<T>) -> NdArray<T> {
    Formula::parse(&format!("{name}(x)")).unwrap().apply(&[("x", x)]).unwrap()
}

fn judge(device: &Device, what: &str, worst: [f64; 21]) {
    println!(
        "{what} on {device}: {:.2?}",
        FUNCTIONS.iter().map(|function| function.0).zip(worst).collect::<Vec<_>>()
    );
    for ((name, _, allowed), worst) in FUNCTIONS.into_iter().zip(worst) {
        assert!(
            worst <= if device.is_host() { 4.0 } else { allowed },
            "{what} {name} is off by {worst} ulp on {device}"
        );
    }
}

fn f32_error(got: f32, exact: f64) -> f64 {
    let near = exact as f32;
    if near.is_nan() || near.is_infinite() || exact == 0.0 {
        return if got.to_bits() == near.to_bits() || (got.is_nan() && near.is_nan()) {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let unit = f64::from(f32::from_bits(near.to_bits() & 0x7F80_0000).max(f32::MIN_POSITIVE)) / 8_388_608.0;
    ((f64::from(got) - exact).abs() / unit).min(f64::INFINITY)
}

#[test]
fn single_precision() {
    for device in devices() {
        let is_huge = std::env::var_os("NDFUSE_TEST_HUGE").is_some();
        let step = if !is_huge {
            200_003
        } else if device.is_host() {
            1
        } else {
            4093
        };
        let worst_from = |first: u64| {
            let x: Vec<f32> = (first..1 << 32)
                .step_by(step)
                .take(1 << 20)
                .map(|bits| f32::from_bits(bits as u32))
                .collect();
            let there = vector(&device, &x);
            let results = FUNCTIONS.map(|function| apply(function.0, &there));
            if !device.is_host() {
                eval_together(&results);
            }
            let flushes = flushes_subnormals(&device);
            std::array::from_fn(|k| {
                let error = |(got, &x): (f32, &f32)| {
                    let exact = FUNCTIONS[k].1(x.into());
                    let may_flush = flushes && (x.is_subnormal() || (exact as f32).is_subnormal());
                    if may_flush { 0.0 } else { f32_error(got, exact) }
                };
                results[k].iter().unwrap().zip(&x).map(error).fold(0.0, f64::max)
            })
        };
        let firsts: Vec<u64> = (0..1 << 32).step_by(step << 20).collect();
        let worst = firsts
            .into_par_iter()
            .map(worst_from)
            .reduce(|| [0.0; 21], |a, b| std::array::from_fn(|k| a[k].max(b[k])));
        judge(&device, "f32", worst);
    }
}

#[test]
fn double_precision() {
    let bytes = std::env::var_os("NDFUSE_ACCURACY")
        .map_or(include_bytes!("../fixtures/accuracy.npz").to_vec(), |path| std::fs::read(path).unwrap());
    let mut archive = NpzReader::new(Cursor::new(bytes)).unwrap();
    let samples = FUNCTIONS.map(|function| archive.by_name(function.0).unwrap().read::<f64>().unwrap());
    for device in devices() {
        let results: [_; 21] =
            std::array::from_fn(|k| apply(FUNCTIONS[k].0, &on(&device, samples[k].column(0))));
        eval_together(&results);
        let worst = |k: usize| {
            let error = |(row, got): (usize, f64)| {
                let (near, rest) = (samples[k][[row, 1]], samples[k][[row, 2]]);
                ((got - near) / (near.abs().next_up() - near.abs()) - rest).abs().min(f64::INFINITY)
            };
            results[k].iter().unwrap().enumerate().map(error).fold(0.0, f64::max)
        };
        judge(&device, "f64", std::array::from_fn(worst));
    }
}
