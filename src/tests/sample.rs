//! A sample of the programs that a GPU would be given, for compilers that have no device here.

use std::collections::BTreeSet;

use super::families::FAMILIES;
use super::masked;
use crate::backend::opencl::SOURCES;
use crate::prelude::*;
use crate::{Complex, Mode, Result, f16};

type Job = (&'static str, fn(&NdArray<f32>) -> Result<()>);

fn run<T: crate::Element>(array: NdArray<T>) -> Result<()> {
    array.eval().map(drop)
}

/// Work on a large square, which takes the largest tiles.
const LARGE: &[Job] = &[
    ("gelu", |x| run(x * (x * (x * x * 0.04 + 0.8)).tanh())),
    ("powers and angles", |x| run(x.powf(x.sin()))),
    ("transpose", |x| run(x.t() + x)),
    ("transpose of bytes", |x| run(x.cast::<u8>().eval()?.t())),
    ("sums", |x| run(x.sum_axis(0) + x.sum_axis(1))),
    ("variances", |x| run(x.var_axis(0, 0.0) + x.var_axis(1, 0.0))),
    ("softmax", |x| run(x.softmax(1))),
    ("scans", |x| run(x.cumsum(0) + x.cumsum(1))),
    ("product", |x| run(x.dot(x))),
    ("product of halves", |x| x.cast::<f16>().eval().and_then(|x| run(x.dot(&x)))),
    ("product of doubles", |x| x.cast::<f64>().eval().and_then(|x| run(x.dot(&x)))),
    ("complex product", |x| x.cast::<Complex<f32>>().eval().and_then(|x| run(x.dot(&x)))),
    ("convolution", |x| run(x.convolve(&x.slice(s![..5, ..5]), Mode::Same))),
    ("sort", |x| run(x.flatten().sorted(0))),
    ("argsort", |x| run(x.argsort(1))),
    ("median", |x| run(x.median())),
    ("rolling mean", |x| run(x.rolling(1, 100).mean())),
    #[cfg(feature = "linalg")]
    ("LU", |x| crate::linalg::Lu::new(x).map(drop)),
    #[cfg(feature = "linalg")]
    ("QR", |x| crate::linalg::qr(x).map(drop)),
    #[cfg(feature = "fft")]
    ("transform", |x| run(crate::fft::rfft(x, 1))),
];

/// They are Intel's if the folder has that name.
#[test]
#[ignore = "for scripts/systems"]
fn write_programs() {
    let folder =
        std::path::PathBuf::from(std::env::var_os("NDFUSE_SAMPLE").expect("NDFUSE_SAMPLE names a folder"));
    let device = masked(|limits| {
        (limits.is_gpu, limits.compute_units, limits.nvidia_generation) = (true, 64, 0);
        (limits.largest_group, limits.local_bytes, limits.has_fma) = (256, 64 << 10, true);
        limits.has_few_registers = folder.ends_with("intel");
    })
    .remove(0);
    let mut seen = BTreeSet::new();
    let mut write = |name: &str, job: &dyn Fn() -> Result<()>| {
        SOURCES.set(Some(Vec::new()));
        // Nothing runs, so a job that reads a result may fail.
        _ = job();
        let sources = SOURCES.take().expect("just set");
        assert!(!sources.is_empty(), "{name} has no program");
        for (number, source) in sources.into_iter().filter(|source| seen.insert(source.clone())).enumerate() {
            std::fs::write(folder.join(format!("{}_{number}.cl", name.replace(' ', "_"))), source).unwrap();
        }
    };
    FAMILIES.iter().for_each(|(name, job)| write(name, &|| run(job(&device)?)));
    let square =
        NdArray::from_vec(vec![0.0; 1 << 24]).reshape((4096, 4096)).unwrap().to_device(&device).unwrap();
    LARGE.iter().for_each(|(name, job)| write(&format!("large {name}"), &|| job(&square)));
}
