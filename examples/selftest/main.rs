//! Checks your driver: compares each family of kernels with the host, and measures the bandwidth reached.
//!
//!     cargo run --release --example selftest
//!
//! It tests every OpenCL device, or the one that `NDFUSE_DEVICE` names.

mod families;

use std::process::ExitCode;
use std::time::Instant;

use ndfuse::prelude::*;

/// Gigabytes read and written per second by a map over a large array.
fn bandwidth(device: &Device) -> ndfuse::Result<f64> {
    let x = NdArray::<f32>::linspace(0.0, 1.0, if device.is_gpu() { 1 << 26 } else { 1 << 24 })
        .to_device(device)?
        .eval()?;
    let time = |rounds: u32| {
        let start = Instant::now();
        (1..rounds).try_for_each(|_| (&x + 1.0).eval().map(drop))?;
        // A read waits for the work with every driver, whereas Mesa 22 can return from `finish` early.
        (&x + 1.0).eval()?.get(0).map(|_| (start.elapsed() / rounds).as_secs_f64())
    };
    Ok(8e-9 * x.len() as f64 / time(2).and(time(20))?)
}

fn passes(device: &Device) -> bool {
    println!("{device}");
    let mut failures = 0;
    for family in families::FAMILIES {
        let outcome = families::compare(family, device);
        failures += usize::from(outcome.is_err());
        println!(
            "  {:<20} {}",
            family.0,
            outcome.map_or_else(|fault| format!("FAILED: {fault}"), |()| "ok".into())
        );
    }
    println!(
        "  {:<20} {}",
        "bandwidth",
        bandwidth(device).map_or_else(|error| error.to_string(), |rate| format!("{rate:.0} GB/s"))
    );
    match failures {
        0 => println!("PASSED: {device} agrees with the host"),
        _ => println!(
            "FAILED: do not use {device}; {failures} of {} families went wrong",
            families::FAMILIES.len()
        ),
    }
    failures == 0
}

fn main() -> ExitCode {
    let devices = match std::env::var("NDFUSE_DEVICE") {
        Ok(query) => Device::find(&query).map(|device| vec![device]),
        Err(_) => Device::find("opencl").map(|_| Device::all().split_off(1)),
    };
    match devices.map(|devices| devices.iter().filter(|device| !passes(device)).count()) {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(_) => {}
        Err(error) => eprintln!("nothing to test: {error}"),
    }
    ExitCode::FAILURE
}
