//! Random inputs, and timing that checks the result first and waits for the device.

use std::cell::{LazyCell, OnceCell};

use criterion::{Bencher, Criterion, SamplingMode};
use ndarray::Array2;
use ndfuse::prelude::*;
use ndfuse::{Element, Real};
use rayon::prelude::*;

/// A matrix of uniform numbers in `0..1`, made on first use, for ndarray and on the device.
pub struct Matrix {
    shape: (usize, usize),
    seed: u64,
    device: Device,
    host: OnceCell<Array2<f32>>,
    array: OnceCell<NdArray<f32>>,
}

impl Matrix {
    pub fn new(device: &Device, shape: (usize, usize), seed: u64) -> Matrix {
        Matrix { shape, seed, device: device.clone(), host: OnceCell::new(), array: OnceCell::new() }
    }

    pub fn elements(&self) -> Vec<f32> {
        let (seed, mut elements) = (self.seed, NdArray::zeros(self.shape).into_vec().unwrap());
        elements.par_chunks_mut(1 << 16).enumerate().for_each(|(index, chunk)| {
            let mut rng = fastrand::Rng::with_seed(seed << 32 | index as u64);
            chunk.fill_with(|| rng.f32());
        });
        elements
    }

    pub fn host(&self) -> &Array2<f32> {
        self.host.get_or_init(|| Array2::from_shape_vec(self.shape, self.elements()).unwrap())
    }

    pub fn array(&self) -> &NdArray<f32> {
        self.array.get_or_init(|| {
            NdArray::from_shape_vec(self.shape, self.elements()).unwrap().to_device(&self.device).unwrap()
        })
    }

    pub fn at(&self, row: usize, col: usize) -> f64 {
        self.host()[[row, col]].into()
    }
}

pub struct Inputs {
    /// The side of `x` and `y`.
    pub side: usize,
    pub x: Matrix,
    pub y: Matrix,
    /// One row.
    pub r: Matrix,
}

impl Inputs {
    pub fn new(device: &Device) -> Inputs {
        let side = if device.is_gpu() { 16384 } else { 4096 };
        let matrix = |rows, seed| Matrix::new(device, (rows, side), seed);
        Inputs { side, x: matrix(side, 1), y: matrix(side, 2), r: matrix(1, 3) }
    }
}

pub struct Bench {
    criterion: Criterion,
    pub device: Device,
}

impl Bench {
    pub fn new(criterion: Criterion) -> Bench {
        let device = Device::try_best().unwrap();
        println!("device: {device}");
        Bench { criterion, device }
    }

    pub fn custom(&mut self, workload: &str, contender: &str, routine: impl FnMut(&mut Bencher<'_>)) {
        self.criterion
            .benchmark_group(workload)
            .sampling_mode(SamplingMode::Flat)
            .bench_function(contender, routine);
    }

    /// Times building `work`, evaluating it and waiting for the device. Its first and last elements and
    /// a sample of the others must match `reference`, a function of the index.
    pub fn time<T: Real>(
        &mut self,
        workload: &str,
        work: impl Fn() -> NdArray<T>,
        reference: impl Fn(&[usize]) -> f64,
    ) {
        self.time_within(workload, 1e-5, work, reference);
    }

    pub fn time_within<T: Real>(
        &mut self,
        workload: &str,
        tolerance: f64,
        work: impl Fn() -> NdArray<T>,
        reference: impl Fn(&[usize]) -> f64,
    ) {
        let checked = LazyCell::new(|| check(&work().eval().unwrap(), tolerance, |index| reference(index)));
        self.time_checked(workload, || *checked, &work);
    }

    /// Like [`time`](Self::time), with a check of the caller's own.
    pub fn time_checked<T: Element>(
        &mut self,
        workload: &str,
        check: impl Fn(),
        work: impl Fn() -> NdArray<T>,
    ) {
        let (device, checked) = (self.device.clone(), LazyCell::new(check));
        let (workload, contender) = workload.split_once('/').unwrap_or((workload, "ndfuse"));
        self.custom(workload, contender, |bencher| {
            LazyCell::force(&checked);
            bencher.iter(|| (work().eval().unwrap(), device.finish().unwrap()));
        });
    }
}

pub fn check<T: Real>(result: &NdArray<T>, tolerance: f64, reference: impl Fn(&[usize]) -> f64) {
    let mut rng = fastrand::Rng::with_seed(0);
    for sample in 0..result.len().min(12) {
        let pick = |&len: &usize| [0, len - 1].get(sample).copied().unwrap_or_else(|| rng.usize(..len));
        let index: Vec<usize> = result.shape().iter().map(pick).collect();
        let (got, want) = (result.get(&index).unwrap().to_f64().unwrap(), reference(&index));
        assert!((got - want).abs() <= tolerance * want.abs().max(0.1), "{got} is not {want} at {index:?}");
    }
}
