//! What is not bound by the device's memory: small arrays and transfers.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::Instant;

use ndfuse::prelude::*;

use crate::harness::{Bench, Inputs, Matrix, check};

pub fn run(bench: &mut Bench, Inputs { x, .. }: &Inputs) {
    let device = bench.device.clone();
    let [p, q] = [4, 5].map(|seed| Matrix::new(&device, (1, 1024), seed));
    let (a, b) = (p.array().row(0), q.array().row(0));
    let small = || (&a * &b + 2.0 * &a - b.sqrt()).eval().unwrap();
    let checked = LazyCell::new(|| {
        check(&small(), 1e-5, |i| p.at(0, i[0]) * (q.at(0, i[0]) + 2.0) - q.at(0, i[0]).sqrt())
    });
    bench.custom("small", "ndfuse", |bencher| {
        LazyCell::force(&checked);
        bencher.iter_custom(|count| {
            let start = Instant::now();
            (0..count).for_each(|_| drop(black_box(small())));
            device.finish().unwrap();
            start.elapsed()
        });
    });

    #[cfg(feature = "opencl")]
    if !device.is_host() {
        transfers(bench, x);
    }
}

/// Beside plain OpenCL calls. A download makes a new `Vec`, as ours does, or fills an existing one.
#[cfg(feature = "opencl")]
fn transfers(bench: &mut Bench, x: &Matrix) {
    let device = bench.device.clone();
    let host = LazyCell::new(|| NdArray::from_vec(x.elements()));
    bench.time("upload", || host.to_device(&device).unwrap(), |i| x.host().as_slice().unwrap()[i[0]].into());

    let checked = LazyCell::new(|| assert!(x.array().to_vec().unwrap() == x.host().as_slice().unwrap()));
    bench.custom("download", "ndfuse", |bencher| {
        LazyCell::force(&checked);
        bencher.iter_batched(|| (), |()| x.array().to_vec().unwrap(), criterion::BatchSize::PerIteration);
    });

    let mut plain = LazyCell::new(|| {
        let devices = ocl::Platform::list().into_iter().flat_map(|platform| {
            ocl::Device::list_all(platform)
                .unwrap_or_default()
                .into_iter()
                .map(move |device| (platform, device))
        });
        let (platform, raw) =
            devices.into_iter().find(|(_, raw)| raw.name().unwrap().trim() == device.name()).unwrap();
        let context = ocl::Context::builder().platform(platform).devices(raw).build().unwrap();
        let elements = x.host().as_slice().unwrap().to_vec();
        let buffer = ocl::Buffer::<f32>::builder()
            .queue(ocl::Queue::new(&context, raw, None).unwrap())
            .len(elements.len())
            .build()
            .unwrap();
        buffer.write(&elements).enq().unwrap();
        (buffer, elements)
    });
    bench.custom("upload", "opencl", |bencher| {
        let (buffer, elements) = &*plain;
        bencher.iter(|| buffer.write(elements).enq().unwrap());
    });
    bench.custom("download", "opencl", |bencher| {
        let (buffer, _) = &*plain;
        let download = |()| {
            let mut elements = vec![0.0; buffer.len()];
            buffer.read(&mut elements).enq().unwrap();
            elements
        };
        bencher.iter_batched(|| (), download, criterion::BatchSize::PerIteration);
    });
    bench.custom("download", "opencl_reused", |bencher| {
        let (buffer, elements) = &mut *plain;
        bencher.iter(|| buffer.read(&mut *elements).enq().unwrap());
    });
}

/// Prints the seconds from an open device to a first result.
pub fn print_first_result() {
    let device = Device::try_best().unwrap();
    let start = Instant::now();
    let x = NdArray::from_vec(vec![0.6f32; 1024]).to_device(&device).unwrap();
    assert!(((1.0 - &x * &x).sqrt().to_vec().unwrap()[0] - 0.8).abs() < 1e-6);
    print!("{}", start.elapsed().as_secs_f64());
}
