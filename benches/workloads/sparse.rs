//! Sparse products and conjugate gradients.

use std::cell::LazyCell;

use ndarray::{Array1, Zip};
use ndfuse::prelude::*;
use ndfuse::solvers::{CgOptions, Solution, cg, mixed_precision_cg};
use ndfuse::sparse::CsrMatrix;

use crate::harness::{Bench, Matrix};

/// The five-point Laplacian's entries in one row.
fn laplacian(side: usize, row: usize) -> impl Iterator<Item = (usize, f64)> {
    let (i, j) = (row / side, row % side);
    let inside = [i > 0, j > 0, true, j + 1 < side, i + 1 < side];
    let columns = [row.wrapping_sub(side), row.wrapping_sub(1), row, row + 1, row + side];
    (0..5).filter(move |&k| inside[k]).map(move |k| (columns[k], if k == 2 { 4.0 } else { -1.0 }))
}

/// About as many entries, in rows whose lengths follow a power law from 1 to a sixteenth of the columns.
fn uneven(side: usize, row: usize) -> impl Iterator<Item = (usize, f64)> {
    let unknowns = side * side;
    let len = (1 << (row + 1).trailing_zeros().min(unknowns.ilog2())) * 3 / 8 + 1;
    (0..len.min(unknowns / 16)).map(move |k| ((row + k) % unknowns, 1.0))
}

fn assemble<I: Iterator<Item = (usize, f64)>>(
    device: &Device,
    side: usize,
    entries: fn(usize, usize) -> I,
) -> CsrMatrix<f64> {
    let rows = (0..side * side).flat_map(|row| entries(side, row).map(move |(col, value)| (row, col, value)));
    CsrMatrix::from_triplets((side * side, side * side), &rows.collect::<Vec<_>>())
        .unwrap()
        .to_device(device)
        .unwrap()
}

/// Conjugate gradients on the Laplacian, from zero, with no code of the crate's.
fn plain_cg(side: usize, mut residual: Array1<f64>, iterations: usize) -> Array1<f64> {
    let (mut x, mut direction) = (Array1::zeros(side * side), residual.clone());
    for _ in 0..iterations {
        let image = Zip::indexed(&direction)
            .par_map_collect(|row, _| laplacian(side, row).map(|(col, value)| value * direction[col]).sum());
        let squared = residual.dot(&residual);
        let step = squared / direction.dot(&image);
        x.scaled_add(step, &direction);
        residual.scaled_add(-step, &image);
        direction = residual.dot(&residual) / squared * direction + &residual;
    }
    x
}

pub fn run(bench: &mut Bench) {
    let (device, side) = (bench.device.clone(), if bench.device.is_gpu() { 4096 } else { 1024 });
    let random = Matrix::new(&device, (1, side * side), 13);
    let x = LazyCell::new(|| random.array().row(0).cast::<f64>().eval().unwrap());
    let a = LazyCell::new(|| assemble(&device, side, laplacian));
    let term = |(col, value): (usize, f64)| value * random.at(0, col);
    bench.time_within("spmv", 1e-13, || a.dot(&x), |i| laplacian(side, i[0]).map(term).sum());

    let skewed = LazyCell::new(|| assemble(&device, side, uneven));
    bench.time_within("spmv_uneven", 1e-11, || skewed.dot(&x), |i| uneven(side, i[0]).map(term).sum());

    let iterate = || cg(&*a, &x, &CgOptions::default().max_iterations(64)).unwrap();
    let expected = LazyCell::new(|| plain_cg(side, random.host().iter().map(|&v| v.into()).collect(), 64));
    bench.time_within("cg", 1e-9, || iterate().x, |i| expected[i[0]]);

    // A whole solve takes seconds, so it is timed once, on request.
    if std::env::args().any(|arg| arg.contains("mixed_precision_cg")) {
        let (options, narrow) = (CgOptions::default(), a.cast::<f32>());
        let report = |name: &str, solve: &dyn Fn(&CgOptions<f64>) -> Solution<f64>| {
            drop(solve(&options.clone().max_iterations(40)));
            let (start, solution) =
                (std::time::Instant::now(), solve(&options.clone().max_iterations(30_000)));
            let Solution { iterations, relative_residual, stop, .. } = solution;
            println!(
                "{name}: {:.2?} for {iterations} iterations, to {relative_residual:.1e} ({stop:?})",
                start.elapsed()
            );
        };
        report("cg", &|options| cg(&*a, &x, options).unwrap());
        report("mixed_precision_cg", &|options| mixed_precision_cg(&*a, &narrow, &x, options).unwrap());
    }
}
