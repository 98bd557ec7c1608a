//! Dense products and convolution.

use std::cell::LazyCell;

use ndfuse::{Float, Mode, f16};

use crate::clblast;
use crate::harness::{Bench, Inputs, Matrix};

fn gemm<T: Float>(bench: &mut Bench, name: &str, side: usize, tolerance: f64) {
    let [a, b] = [8, 9].map(|seed| Matrix::new(&bench.device, (side, side), seed));
    let typed = LazyCell::new(|| [&a, &b].map(|matrix| matrix.array().cast::<T>().eval().unwrap()));
    let reference = |i: &[usize]| (0..side).map(|k| a.at(i[0], k) * b.at(k, i[1])).sum();
    if name == "gemm_clblast" {
        let Some(product) = clblast::product(a.array(), b.array()) else { return };
        bench.time_within("gemm_clblast/clblast", tolerance, product, reference);
    }
    bench.time_within(name, tolerance, || typed[0].dot(&typed[1]), reference);
}

pub fn run(bench: &mut Bench, Inputs { side, x, .. }: &Inputs) {
    let (side, square) = (*side, side / 4);
    gemm::<f32>(bench, "gemm_f32", square, 1e-5);
    gemm::<f64>(bench, "gemm_f64", square, 1e-13);
    gemm::<f16>(bench, "gemm_f16", square, 1e-3);
    gemm::<f32>(bench, "gemm_below", square - 1, 1e-5);
    gemm::<f32>(bench, "gemm_above", square + 1, 1e-5);
    if bench.device.is_gpu() {
        gemm::<f32>(bench, "gemm_clblast", square, 1e-5);
    }

    let (w, h) = (Matrix::new(&bench.device, (side, 32), 10), Matrix::new(&bench.device, (32, side), 11));
    let update = || {
        let (v, w, h) = (x.array(), w.array(), h.array());
        let h = h * w.t().dot(v) / w.t().dot(w).dot(h);
        w * v.dot(&h.t()) / w.dot(&h.dot(&h.t()))
    };
    let next_h = LazyCell::new(|| {
        let (v, w, h) = (x.host(), w.host(), h.host());
        (h * &w.t().dot(v) / w.t().dot(w).dot(h)).mapv(f64::from)
    });
    bench.time_within("nmf", 1e-4, update, |i| {
        let [v_row, w_row] = [x, &w].map(|matrix| matrix.host().row(i[0]).mapv(f64::from));
        w_row[i[1]] * v_row.dot(&next_h.row(i[1])) / w_row.dot(&next_h.dot(&next_h.row(i[1])))
    });

    let mask = Matrix::new(&bench.device, (5, 5), 12);
    bench.time(
        "convolve",
        || x.array().convolve(mask.array(), Mode::Same),
        |i| {
            let input =
                |j: usize, k: usize| x.host().get([(i[0] + 2).wrapping_sub(j), (i[1] + 2).wrapping_sub(k)]);
            (0..25)
                .map(|tap| f64::from(*input(tap / 5, tap % 5).unwrap_or(&0.0)) * mask.at(tap / 5, tap % 5))
                .sum()
        },
    );
}
