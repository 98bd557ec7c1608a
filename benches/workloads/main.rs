//! The workloads of docs/performance.md, on `Device::best()`, with ndarray beside them on the host.
//!
//! `benches/compare.py` runs these together with the Python peers and prints the ratios.

mod elementwise;
mod harness;
mod overheads;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    if std::env::args().any(|arg| arg == "--first-result") {
        return overheads::print_first_result();
    }
    let criterion = Criterion::default().sample_size(20).nresamples(2000);
    let criterion = criterion.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    let mut bench = harness::Bench::new(criterion.configure_from_args());
    let inputs = harness::Inputs::new(&bench.device);
    elementwise::run(&mut bench, &inputs);
    overheads::run(&mut bench, &inputs);
    elementwise::run_generic(&mut bench, &inputs);
}
