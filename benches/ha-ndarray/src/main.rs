//! Prints the seconds that ha-ndarray takes for the GPU workloads that it can run, on OpenCL's first platform.

use std::time::Instant;

use ha_ndarray::*;

type Stored = ArrayBuf<f32, Buffer<f32>>;

fn upload(elements: &[f32], side: usize) -> Result<Stored, Error> {
    ArrayBuf::convert(&elements[..side * side], shape![side, side])
}

/// Reading an element waits for the device; the first must be `expected`.
fn time(name: &str, expected: f32, work: impl Fn() -> Result<Stored, Error>) -> Result<(), Error> {
    let mut samples = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        let result = work()?;
        let first = result.read_value(&vec![0; result.ndim()])?;
        samples.push(start.elapsed());
        assert!((first - expected).abs() < 1e-3 * expected, "{name} gave {first}, not {expected}");
    }
    samples.sort();
    println!("{name} {}", samples[2].as_secs_f64());
    Ok(())
}

fn main() -> Result<(), Error> {
    let gpus = ocl::Device::list(ocl::Platform::first()?, Some(ocl::DeviceType::GPU)).unwrap_or_default();
    assert!(
        !gpus.is_empty(),
        "the first OpenCL platform has no GPU: set OCL_ICD_VENDORS to the GPU's driver"
    );
    let (side, small) = (16384, 4096);
    let mut rng = fastrand::Rng::with_seed(1);
    let elements: Vec<f32> = (0..side * side).map(|_| rng.f32()).collect();
    let (stored, square) = (upload(&elements, side)?, upload(&elements, small)?);
    let x = || -> ArrayBuf<f32, &Buffer<f32>> { stored.as_ref() };
    let a = || -> ArrayBuf<f32, &Buffer<f32>> { square.as_ref() };
    let first = elements[0];

    time("copy", first + 1.0, || x().add_scalar(1.0)?.into_read())?;
    time("map", (1.0 - first * first).sqrt(), || {
        x().mul(x())?.mul_scalar(-1.0)?.add_scalar(1.0)?.pow_scalar(0.5)?.into_read()
    })?;
    time("transpose", first, || x().transpose(None)?.into_read())?;
    time("sum_rows", elements[..side].iter().sum(), || x().sum(axes![1], false)?.into_read())?;
    time("sum_cols", elements.iter().step_by(side).sum(), || x().sum(axes![0], false)?.into_read())?;
    let product = (0..small).map(|k| elements[k] * elements[k * small]).sum();
    time("gemm_f32", product, || a().matmul(a())?.into_read())
}
