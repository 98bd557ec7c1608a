//! The workloads of docs/performance.md, on `Device::best()`, with ndarray beside them on the host.
//!
//! `benches/compare.py` runs these together with the Python peers and prints the ratios.

mod clblast;
mod elementwise;
mod harness;
mod in_ndarray;
mod indexing;
mod overheads;
mod products;
mod programs;
mod reductions;
mod sparse;

use std::time::Duration;

use criterion::Criterion;
use ndfuse::Device;

fn main() {
    if std::env::args().any(|arg| arg == "--first-result") {
        return overheads::print_first_result();
    }
    if let Some(name) = std::env::args().skip_while(|arg| arg != "--program").nth(1) {
        return programs::print(&name);
    }
    let criterion = Criterion::default().sample_size(10).nresamples(2000);
    let criterion = criterion
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(if Device::best().is_gpu() { 600 } else { 2000 }));
    let mut bench = harness::Bench::new(criterion.configure_from_args());
    let inputs = harness::Inputs::new(&bench.device);
    elementwise::run(&mut bench, &inputs);
    reductions::run(&mut bench, &inputs);
    products::run(&mut bench, &inputs);
    sparse::run(&mut bench);
    indexing::run(&mut bench, &inputs);
    overheads::run(&mut bench, &inputs);
    elementwise::run_generic(&mut bench, &inputs);
    if bench.device.is_host() {
        in_ndarray::run(&mut bench, &inputs);
    }
}
