//! Times twelve scientific programs. `science.py` is the same in NumPy, CuPy and PyTorch.
//!
//!     cargo bench --bench science -- host|opencl [s|g] [names...]
//!
//! Prints: name, first run in ms, median warm run in ms, launches of one warm run, checksum; then the fastest
//! run, the programs compiled or loaded (first run + later runs) and the process's peak so far on the device.
//! Inputs are made and moved before the clock starts.

#[path = "../common/mod.rs"]
mod common;
mod programs;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use ndfuse::{Device, Result};
use programs::{ALL, Run};

fn measure(device: &Device, run: Run) -> Result<String> {
    let programs = || device.stats().programs_built + device.stats().programs_loaded;
    let once = || -> Result<_> {
        let (before, start) = (device.stats().launches, Instant::now());
        let results = run()?;
        ndfuse::eval(&results.iter().map(|a| a as &dyn ndfuse::Evaluate).collect::<Vec<_>>())?;
        device.finish()?;
        Ok((start.elapsed().as_secs_f64() * 1e3, device.stats().launches - before, results))
    };
    let at_start = programs();
    let (first, mut launches, results) = once()?;
    let (after_first, mut checksum, mut warm) = (programs(), 0.0, Vec::new());
    for a in results {
        checksum += common::checksum(&a)?;
    }
    let after_reading = programs();
    while warm.len() < 7 && warm.iter().sum::<f64>() < 700.0 {
        let (ms, count, _) = once()?;
        warm.push(ms);
        launches = count;
    }
    warm.sort_by(f64::total_cmp);
    Ok(format!(
        "{first:10.2} {:10.2} {launches:7} {checksum:.9e}  min={:.2} programs={}+{} peak_mb={}",
        warm[warm.len() / 2],
        warm[0],
        after_first - at_start,
        programs() - after_reading,
        device.stats().bytes_peak >> 20
    ))
}

fn main() -> Result<()> {
    let mut args = common::arguments();
    let device = Device::find(&if args.is_empty() { "host".into() } else { args.remove(0) })?;
    let large = args.first().is_some_and(|a| a == "s" || a == "g") && args.remove(0) == "g";
    println!("# {device}: name, first ms, median warm ms, launches, checksum");
    for name in args.iter().filter(|name| ALL.iter().all(|entry| entry.0 != *name)) {
        println!("{name:15} ERROR no such benchmark");
    }
    for &(name, make, s, g) in ALL.iter().filter(|entry| args.is_empty() || args.iter().any(|a| a == entry.0))
    {
        match catch_unwind(AssertUnwindSafe(|| measure(&device, make(&device, if large { g } else { s })?))) {
            Ok(Ok(line)) => println!("{name:15} {line}"),
            Ok(Err(error)) => println!("{name:15} ERROR {error}"),
            Err(_) => println!("{name:15} PANIC"),
        }
        device.release_cached_memory();
    }
    Ok(())
}
