//! The host's way to do each [`Job`].

mod correlate;
#[cfg(feature = "fft")]
mod fft;
mod product;
mod ring;
mod scatter;
mod sort;
mod sparse;

use self::ring::by_ring;
use super::{COUNTERS, HostBuffer};
use crate::dtype::{DType, by_dtype};
use crate::error::Result;
use crate::ir::{Algorithm, FusedKernel, Input, Job};
use crate::layout::Layout;
#[cfg(all(feature = "fft", feature = "opencl"))]
pub(crate) use fft::ensure_plan_room;

/// Elements in memory that tasks only read, with the lengths and strides of their axes.
#[derive(Clone, Copy)]
struct Strided<'a, T> {
    start: *const T,
    shape: &'a [usize],
    strides: &'a [isize],
}

// SAFETY: it only says where the elements are; whoever reads them answers for their not changing.
unsafe impl<T> Sync for Strided<'_, T> {}

impl<'a, T> Strided<'a, T> {
    fn new(input: &'a Input, buffer: *mut u8) -> Self {
        let Layout { shape, strides, offset } = &input.layout;
        Strided { start: buffer.cast::<T>().wrapping_add(*offset), shape, strides }
    }

    #[inline(always)]
    fn at<const N: usize>(&self, index: [usize; N]) -> *const T {
        self.start.wrapping_offset((0..N).map(|axis| index[axis] as isize * self.strides[axis]).sum())
    }
}

/// Does `job` on the memory that starts at each of `inputs`.
///
/// # Safety
/// The job's layouts must lie inside initialised inputs, and `output` must be apart from them, have room
/// for the result, and be used by nobody else.
pub(crate) unsafe fn run(job: &Job, inputs: &[*mut u8], output: *mut u8) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if job.algorithm.is_linear() && job.dtype.is_half() {
            return run_widened(job, inputs, output);
        }
        COUNTERS.launches.add(1);
        match job.algorithm {
            Algorithm::Check(_) => unreachable!("a check runs no kernel"),
            Algorithm::Scatter { adds } => {
                let dtype = if job.dtype.is_half() || job.dtype == DType::Bool {
                    job.dtype.unsigned()
                } else {
                    job.dtype
                };
                by_dtype!(job.inputs[1].dtype, P => by_ring!(dtype, T => scatter::scatter::<T, P>(job, adds, inputs, output.cast())); [U32 u32, U64 u64])
            }
            Algorithm::Compact => {
                by_dtype!(job.inputs[0].dtype, P => scatter::compact::<P>(job, inputs[0].cast(), output.cast()); [U32 u32, U64 u64])
            }
            Algorithm::Sort { indices } => {
                by_dtype!(job.inputs[0].dtype, K => sort::sort::<K>(job, indices, inputs[0], output); bits)?
            }
            Algorithm::Search { right } => {
                by_dtype!(job.inputs[0].dtype, K => sort::search::<K>(job, right, inputs, output.cast()); bits)
            }
            #[cfg(feature = "fft")]
            Algorithm::Fft { len, inverse } => {
                by_dtype!(job.dtype.part(), T => fft::run::<T>(job, len, inverse, inputs[0], output); [F32 f32, F64 f64])?
            }
            Algorithm::Product => by_ring!(job.dtype, T => product::run::<T>(job, inputs, output.cast()))?,
            Algorithm::Correlate { before } => {
                by_ring!(job.dtype, T => correlate::run::<T>(job, before, inputs, output.cast()))?
            }
            Algorithm::SparseProduct => {
                by_ring!(job.dtype, T => sparse::run::<T>(job, inputs, output.cast()))
            }
        }
    }
    Ok(())
}

/// Does a job on halves by way of `f32` copies.
///
/// # Safety
/// As for [`run`].
unsafe fn run_widened(job: &Job, inputs: &[*mut u8], output: *mut u8) -> Result<()> {
    let (mut wide, mut inputs, mut copies) =
        (Job { dtype: DType::F32, ..job.clone() }, inputs.to_vec(), Vec::new());
    let (result, flat) = (HostBuffer::allocate(job.len(), size_of::<f32>())?, Layout::standard(&[job.len()]));
    // SAFETY: the caller's promise; each copy is new, and as large as its layout.
    unsafe {
        for (input, start) in
            wide.inputs.iter_mut().zip(&mut inputs).filter(|(input, _)| input.dtype.is_half())
        {
            let distinct = input.layout.without_repeats();
            let (copy, dense) =
                (HostBuffer::allocate(distinct.len(), size_of::<f32>())?, Layout::standard(&distinct.shape));
            super::run(
                &FusedKernel::convert([input.dtype, DType::F32], &distinct, &dense),
                &[*start, copy.as_ptr()],
            )?;
            *input = Input { dtype: DType::F32, layout: dense.broadcast("widen", &input.layout.shape)? };
            *start = copy.as_ptr();
            copies.push(copy);
        }
        run(&wide, &inputs, result.as_ptr())?;
        super::run(&FusedKernel::convert([DType::F32, job.dtype], &flat, &flat), &[result.as_ptr(), output])
    }
}
