//! Reductions and scans.

use rayon::prelude::*;

use crate::harness::{Bench, Inputs, Matrix};

pub fn run(bench: &mut Bench, Inputs { side, x, y, .. }: &Inputs) {
    let side = *side;
    let flat = || x.host().as_slice().unwrap();
    let total = |elements: &[f32]| elements.par_iter().map(|&v| f64::from(v)).sum::<f64>();
    let (row, column) = (|i| (0..side).map(move |j| x.at(i, j)), |j| (0..side).map(move |i| x.at(i, j)));

    bench.time("sum", || x.array().sum(), |_| total(flat()));

    bench.time("sum_rows", || x.array().sum_axis(1), |i| row(i[0]).sum());

    bench.time("sum_cols", || x.array().sum_axis(0), |i| column(i[0]).sum());

    let distance = |_: &[usize]| {
        flat().par_iter().zip(y.host().as_slice().unwrap()).map(|(a, b)| f64::from(a - b).powi(2)).sum()
    };
    bench.time("distance", || (x.array() - y.array()).powi(2).sum(), distance);

    let softmax = || {
        let weights = (x.array() - x.array().max_axis(1).insert_axis(1)).exp();
        &weights / weights.sum_axis(1).insert_axis(1)
    };
    bench.time_within("softmax", 1e-8, softmax, |i| {
        x.at(i[0], i[1]).exp() / row(i[0]).map(f64::exp).sum::<f64>()
    });

    bench.time(
        "zscore",
        || (x.array() - x.array().mean_axis(0)) / x.array().std_axis(0, 0.0),
        |i| {
            let mean = column(i[1]).sum::<f64>() / side as f64;
            (x.at(i[0], i[1]) - mean)
                / (column(i[1]).map(|v| (v - mean).powi(2)).sum::<f64>() / side as f64).sqrt()
        },
    );

    let points = if bench.device.is_gpu() { 1 << 20 } else { 1 << 16 };
    let (p, c) = (Matrix::new(&bench.device, (points, 16), 6), Matrix::new(&bench.device, (64, 16), 7));
    bench.time(
        "nearest",
        || (p.array().insert_axis(1) - c.array()).powi(2).sum_axis(2).argmin_axis(1),
        |i| {
            let distance = |centre| (0..16).map(|k| (p.at(i[0], k) - c.at(centre, k)).powi(2)).sum::<f64>();
            (0..64).min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap() as f64
        },
    );

    bench.time("cumsum", || x.array().flatten().cumsum(0), |i| total(&flat()[..=i[0]]));

    // The same elements at every aspect ratio, from N x 2 to 2 x N.
    let lengths = [1, 2, 3, 4, 6, 10].into_iter().flat_map(|bits| [1 << bits, (side * side) >> bits]);
    for cols in lengths {
        let matrix = || x.array().reshape((side * side / cols, cols)).unwrap();
        bench.time(
            &format!("sweep_rows/{cols}"),
            || matrix().sum_axis(1),
            |i| total(&flat()[i[0] * cols..][..cols]),
        );
        bench.time(
            &format!("sweep_cols/{cols}"),
            || matrix().sum_axis(0),
            |i| flat()[i[0]..].par_iter().step_by(cols).map(|&v| f64::from(v)).sum(),
        );
    }
}
