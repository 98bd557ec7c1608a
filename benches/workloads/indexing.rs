//! Gathers, sorts and Fourier transforms.

use std::cell::LazyCell;
use std::f64::consts::TAU;

use ndfuse::fft::fft;
use ndfuse::{Complex, Rng};
use rayon::prelude::*;

use crate::harness::{Bench, Inputs, Matrix, check};

pub fn run(bench: &mut Bench, Inputs { side, x, .. }: &Inputs) {
    let (device, is_gpu, side) = (bench.device.clone(), bench.device.is_gpu(), *side);
    let rows = LazyCell::new(|| {
        Rng::seed(1).integers(side, 0, side as i64).to_device(&device).unwrap().eval().unwrap()
    });
    bench.time("gather", || x.array().select(0, &rows), |i| x.at(rows[i[0]] as usize, i[1]));

    let keys = Matrix::new(&device, (1, side * side / 4), 14);
    let sorted = LazyCell::new(|| {
        let mut sorted = keys.elements();
        sorted.par_sort_unstable_by(f32::total_cmp);
        sorted
    });
    bench.time_within("sort", 0.0, || keys.array().row(0).sorted(0), |i| sorted[i[0]].into());

    let parts = [15, 16].map(|seed| Matrix::new(&device, (if is_gpu { 16384 } else { 1024 }, 4096), seed));
    let z = LazyCell::new(|| {
        (parts[0].array().cast::<Complex<f32>>() + parts[1].array().cast::<Complex<f32>>() * Complex::I)
            .eval()
            .unwrap()
    });
    let real_part = |i: &[usize]| {
        let term = |j: usize| {
            Complex::new(parts[0].at(i[0], j), parts[1].at(i[0], j))
                * Complex::cis(-TAU * (i[1] * j) as f64 / 4096.0)
        };
        (0..4096).map(term).sum::<Complex<f64>>().re
    };
    bench.time_checked("fft", || check(&fft(&z, 1).re(), 1e-4, real_part), || fft(&z, 1));
}
