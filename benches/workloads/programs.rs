//! Whole programs, written the obvious way. `benches/programs.py` has their twins.

use std::f32::consts::SQRT_2;
use std::time::Instant;

use ndfuse::prelude::*;
use ndfuse::{Result, Rng};

/// The mean temperature of a plate with one hot edge.
fn heat(device: &Device) -> Result<f32> {
    let n = if device.is_gpu() { 8192 } else { 1024 };
    let mut u = NdArray::<f32>::zeros((n, n)).to_device(device)?;
    u.slice_mut(s![0]).fill(1.0);
    for _ in 0..2000 {
        let around = u.slice(s![..-2, 1..-1])
            + u.slice(s![2.., 1..-1])
            + u.slice(s![1..-1, ..-2])
            + u.slice(s![1..-1, 2..]);
        u.slice_mut(s![1..-1, 1..-1]).assign(0.25 * around);
    }
    u.mean().item()
}

/// The mean squared distance to the nearest of 64 centres.
fn kmeans(device: &Device) -> Result<f32> {
    let (count, rounds) = if device.is_gpu() { (1 << 22, 50) } else { (1 << 16, 10) };
    let points = Rng::seed(1).uniform((count, 16), 0.0f32, 1.0).to_device(device)?.eval()?;
    let distances = |centres: &NdArray<f32>| (points.insert_axis(1) - centres).powi(2).sum_axis(2);
    let mut centres = points.slice(s![..64]);
    for _ in 0..rounds {
        let members =
            distances(&centres).argmin_axis(1).insert_axis(1).equal(NdArray::range(0, 64, 1)).cast();
        centres = members.t().dot(&points) / members.sum_axis(0).insert_axis(1);
    }
    distances(&centres).min_axis(1).mean().item()
}

/// The mean price of random call options, over a range of volatilities.
fn black_scholes(device: &Device) -> Result<f32> {
    let (count, steps) = if device.is_gpu() { (1 << 27, 100) } else { (1 << 22, 10) };
    let mut rng = Rng::seed(1);
    let mut random = |low: f32, high| rng.uniform(count, low, high).to_device(device)?.eval();
    let (spot, strike, years, rate) = (random(5.0, 30.0)?, random(1.0, 100.0)?, random(0.25, 10.0)?, 0.02);
    let normal = |d: NdArray<f32>| 0.5 * (1.0 + (d / SQRT_2).erf());
    let mut total = 0.0;
    for step in 0..steps {
        let volatility = 0.1 + 0.4 * step as f32 / steps as f32;
        let spread = volatility * years.sqrt();
        let d1 = ((&spot / &strike).ln() + (rate + 0.5 * volatility * volatility) * &years) / &spread;
        let d2 = &d1 - spread;
        total += (&spot * normal(d1) - &strike * (-rate * &years).exp() * normal(d2)).mean().item()?;
    }
    Ok(total / steps as f32)
}

/// Prints a program's answer, and the seconds that it took once the device was open.
pub fn print(name: &str) {
    let program = match name {
        "heat" => heat,
        "kmeans" => kmeans,
        "black_scholes" => black_scholes,
        _ => panic!("there is no program called {name}"),
    };
    let (device, start) = (Device::try_best().unwrap(), Instant::now());
    println!("{} {}", program(&device).unwrap(), start.elapsed().as_secs_f64());
}
