//! Times the decompositions. `decompositions.py` runs this beside its peers.
//!
//!     cargo bench --features linalg --bench decompositions -- gpu solve:f32:4096x4096 svd:f64:16384x32x32
//!
//! For each case it prints the case, the median seconds, the launches, and the residual over the side times ε.

use std::time::Instant;

use ndfuse::linalg::*;
use ndfuse::prelude::*;
use ndfuse::{Float, Result, Rng};

/// Runs an operation, and gives something pending that should be `a`.
fn run<T: Float>(operation: &str, a: &NdArray<T>, b: &NdArray<T>) -> Result<NdArray<T>> {
    let transposed = |x: &NdArray<T>| x.swapped_axes(-1, -2);
    Ok(match operation {
        "cholesky" => cholesky(a).map(|l| l.dot(&transposed(&l)))?,
        "solve" => solve(a, b).map(|x| a + (a.dot(&x) - b) / x.abs().max())?,
        "inv" => inv(a).map(|x| a + (a.dot(&x) - NdArray::eye(b.shape()[b.ndim() - 2])) / x.abs().max())?,
        "qr" => qr(a).map(|Qr { q, r, .. }| q.dot(&r))?,
        "eigh" => eigh(a).map(|Eigh { values, vectors, .. }| {
            (&vectors * values.insert_axis(-2)).dot(&transposed(&vectors))
        })?,
        "svd" => svd(a).map(|Svd { u, s, vt, .. }| (u * s.insert_axis(-2)).dot(&vt))?,
        _ => panic!("no operation is called {operation}"),
    })
}

fn time<T: Float>(device: &Device, operation: &str, shape: &[usize]) -> Result<(f64, u64, f64)> {
    let (mut rng, n) = (Rng::seed(1), shape[shape.len() - 1]);
    let mut a = rng.normal(shape, T::zero(), T::one()).to_device(device)?.eval()?;
    if matches!(operation, "cholesky" | "eigh") {
        a = (a.dot(&a.swapped_axes(-1, -2)) / T::lit(n as f64) + NdArray::eye(n)).eval()?;
    }
    let b = rng
        .normal([&shape[..shape.len() - 1], &[1]].concat(), T::zero(), T::one())
        .to_device(device)?
        .eval()?;
    let error = (run(operation, &a, &b)? - &a).abs().max() / a.abs().max() / T::epsilon() / T::lit(n as f64);
    let (error, started, mut times) = (error.cast::<f64>().item()?, Instant::now(), Vec::new());
    let launches = device.stats().launches;
    while times.len() < 3 || started.elapsed().as_secs_f64() < 0.5 {
        let start = Instant::now();
        drop(run(operation, &a, &b)?);
        device.finish()?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok((times[times.len() / 2], (device.stats().launches - launches) / times.len() as u64, error))
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let device = Device::find(&arguments.next().unwrap_or("host".into()))?;
    for case in arguments {
        let [operation, dtype, shape] = case.split(':').collect::<Vec<_>>()[..] else {
            panic!("{case} is not a case")
        };
        let shape: Vec<usize> = shape.split('x').map(|len| len.parse().expect("a length")).collect();
        let time = if dtype == "f32" { time::<f32> } else { time::<f64> };
        let (seconds, launches, error) = time(&device, operation, &shape)?;
        println!("{case} {seconds:e} {launches} {error:.3}");
    }
    Ok(())
}
