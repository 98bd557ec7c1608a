//! Solves `A x = A 1` by conjugate gradients in three ways, for a symmetric positive definite `A`.
//!
//!     cargo run --release --example solve [matrix.mtx]

mod common;

use std::time::Instant;

use indicatif::ProgressBar;
use ndfuse::prelude::*;
use ndfuse::solvers::{CgOptions, Jacobi, Solution, cg, mixed_precision_cg};
use ndfuse::sparse::CsrMatrix;

/// The Laplacian of a grid.
fn grid(side: usize) -> ndfuse::Result<CsrMatrix<f64>> {
    let mut entries = Vec::new();
    for point in 0..side * side {
        entries.push((point, point, 4.0));
        for (is_inside, step) in [(point % side > 0, 1), (point >= side, side)] {
            if is_inside {
                entries.extend([(point, point - step, -1.0), (point - step, point, -1.0)]);
            }
        }
    }
    CsrMatrix::from_triplets((side * side, side * side), &entries)
}

/// Runs a solver, with a bar that fills as the residual falls to 10⁻⁸.
fn watch(name: &str, solve: impl Fn(CgOptions<f64>) -> ndfuse::Result<Solution<f64>>) -> ndfuse::Result<()> {
    let (bar, started) = (ProgressBar::new(80), Instant::now());
    let progress = move |_, residual: f64| bar.set_position((-10.0 * residual.log10()) as u64);
    let solution = solve(CgOptions::default().max_iterations(200_000).progress(progress))?;
    let Solution { iterations, relative_residual, converged, stop, .. } = solution;
    let verdict = if converged { "converged".into() } else { format!("NOT converged ({stop:?})") };
    println!(
        "{name:>15}: {verdict} in {iterations} iterations and {:.2?}, residual {relative_residual:.1e}",
        started.elapsed()
    );
    Ok(())
}

fn run() -> ndfuse::Result<()> {
    let a = std::env::args()
        .nth(1)
        .map_or_else(|| grid(500), CsrMatrix::load_mtx)?
        .to_device(&Device::try_best()?)?;
    println!("{a:?}");
    let b = a.dot(&NdArray::ones(a.shape()[1]));
    watch("plain", |options| cg(&a, &b, &options))?;
    let jacobi = Jacobi::new(&a.diag())?;
    watch("Jacobi", |options| cg(&a, &b, &options.preconditioner(jacobi.clone())))?;
    watch("mixed, Jacobi", |options| {
        mixed_precision_cg(&a, &a.cast::<f32>(), &b, &options.preconditioner(jacobi.clone()))
    })
}

fn main() -> std::process::ExitCode {
    common::report(run())
}
