//! Fourier transforms, by rustfft and realfft, some lanes at a time.

use std::any::Any;
use std::sync::Arc;

use memoize::memoize;
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::moves::Rect;
use crate::backend::host::simd::transpose::transpose;
use crate::backend::host::{ensure_room, filled_vec, uninitialised_vec};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;

/// Elements per task.
const TASK: usize = 1 << 15;
/// Short complex lanes are copied and transformed together, about this many elements at a time, which stay cached.
const BATCH: usize = 4096;
/// Signals whose numbers lie apart are gathered into rows this many at a time, which uses whole cache lines.
const COLUMNS: usize = 16;
/// Fewer are gathered at a time if that is what it takes to have this many pieces for the threads.
const MIN_PIECES: usize = 8;

enum FftPlan<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl<T: FftNum> FftPlan<T> {
    fn new(len: usize, inverse: bool, is_real: bool) -> FftPlan<T> {
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        match (is_real, inverse) {
            (false, _) => FftPlan::Complex(FftPlanner::new().plan_fft(len, direction)),
            (true, false) => FftPlan::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            (true, true) => FftPlan::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        }
    }
}

/// Checks that there is memory for rustfft to plan a transform of `len` numbers.
pub(crate) fn ensure_plan_room<T>(len: usize) -> Result<()> {
    let rough = [2, 3, 5, 7, 11].into_iter().fold(len.max(1), |mut rest, prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    });
    // Twiddle factors take up to three times the length. A large prime factor becomes a convolution of up to
    // four times its size, which has four tables.
    ensure_room::<Complex<T>>(len.saturating_mul(3).saturating_add(rough.saturating_mul(16)))
}

/// Plans are kept in a bounded cache, because a long-lived planner would keep every plan for ever.
#[memoize(SharedCache, Capacity: 16)]
fn plan(dtype: DType, len: usize, inverse: bool, is_real: bool) -> Arc<dyn Any + Send + Sync> {
    if dtype == DType::F32 {
        Arc::new(FftPlan::<f32>::new(len, inverse, is_real))
    } else {
        Arc::new(FftPlan::<f64>::new(len, inverse, is_real))
    }
}

/// One thread's means to transform dense rows.
struct RowTransform<'a, T> {
    plan: &'a FftPlan<T>,
    inverse: bool,
    /// The lengths of the transform, of an input row and of an output row.
    lens: [usize; 3],
    scratch: Vec<Complex<T>>,
    /// Real transforms use their input as working memory, so it is first copied to one of these.
    reals: Vec<T>,
    spectrum: Vec<Complex<T>>,
}

impl<'a, T: FftNum + Default> RowTransform<'a, T> {
    fn new(plan: &'a FftPlan<T>, inverse: bool, lens @ [len, len_in, _]: [usize; 3]) -> Result<Self> {
        let (scratch, reals, spectrum) = match plan {
            FftPlan::Complex(plan) => (plan.get_inplace_scratch_len(), 0, 0),
            FftPlan::FromReal(plan) => (plan.get_scratch_len(), len, 0),
            FftPlan::ToReal(plan) => (plan.get_scratch_len(), 0, len_in.max(len / 2 + 1)),
        };
        let (reals, spectrum) = (uninitialised_vec(reals)?, uninitialised_vec(spectrum)?);
        Ok(RowTransform {
            plan,
            inverse,
            lens,
            scratch: filled_vec(scratch, Complex::default())?,
            reals,
            spectrum,
        })
    }

    /// # Safety
    /// `from` must hold `rows` rows of the plan's input, and `to` have room for their results, apart from those.
    unsafe fn run(&mut self, from: *const u8, to: *mut u8, rows: usize) {
        let RowTransform {
            plan,
            inverse,
            lens: [len, len_in, len_out],
            ref mut scratch,
            ref mut reals,
            ref mut spectrum,
        } = *self;
        let scale = T::from_f64(1.0 / len as f64).expect("a float");
        let (complex_in, complex_out) = (from.cast::<Complex<T>>(), to.cast::<Complex<T>>());
        let step = if let FftPlan::Complex(_) = plan { (BATCH / len).max(1) } else { 1 };
        for row in (0..rows).step_by(step) {
            // SAFETY: the caller's promise; each result is initialised before it is borrowed.
            unsafe {
                match plan {
                    FftPlan::Complex(plan) => {
                        let (to, count) = (complex_out.add(row * len), step.min(rows - row) * len);
                        to.copy_from_nonoverlapping(complex_in.add(row * len), count);
                        let numbers = std::slice::from_raw_parts_mut(to, count);
                        plan.process_with_scratch(numbers, scratch);
                        numbers.iter_mut().filter(|_| inverse).for_each(|z| *z = *z * scale);
                    }
                    FftPlan::FromReal(plan) => {
                        std::slice::from_raw_parts(from.cast::<T>().add(row * len), len).clone_into(reals);
                        let to = zeroed(complex_out.add(row * len_out), len_out);
                        plan.process_with_scratch(reals, to, scratch).expect("the lengths fit the plan");
                    }
                    FftPlan::ToReal(plan) => {
                        std::slice::from_raw_parts(complex_in.add(row * len_in), len_in).clone_into(spectrum);
                        spectrum.resize(len / 2 + 1, Complex::default());
                        spectrum.iter_mut().for_each(|z| *z = *z * scale);
                        spectrum[0].im = T::zero();
                        spectrum[len / 2 * usize::from(len.is_multiple_of(2))].im = T::zero();
                        let to = zeroed(to.cast::<T>().add(row * len), len);
                        plan.process_with_scratch(spectrum, to, scratch)
                            .expect("the spectrum is one of real numbers");
                    }
                }
            }
        }
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<T: FftNum + Default>(
    call: &Invocation,
    len: usize,
    inverse: bool,
    input: *mut u8,
    output: *mut u8,
) -> Result<()> {
    let (from, [outer, len_out, inner]) = (&call.inputs[0], [0, 1, 2].map(|axis| call.shape()[axis]));
    ensure_plan_room::<T>(len)?;
    let plan = plan(call.dtype().part(), len, inverse, from.dtype != call.dtype());
    let plan = plan.downcast_ref::<FftPlan<T>>().expect("the type is part of the key");
    let (len_in, size_in, size_out) = (from.layout.shape[1], from.dtype.size(), call.dtype().size());
    let (input, output) = (Shared(input.wrapping_add(from.layout.offset * size_in)), Shared(output));

    // A piece is a row, or some neighbouring columns. The width must not depend on the number of threads, since on Arm
    // rustfft rounds a pair of signals differently from a single one.
    let width = (outer * inner / MIN_PIECES).clamp(1, COLUMNS).min(inner);
    let (across, per_task) = (inner.div_ceil(width), (TASK / len / width).max(1));
    parallel::try_share((outer * across).div_ceil(per_task), &|tasks| {
        let mut rows = RowTransform::new(plan, inverse, [len, len_in, len_out])?;
        let room = |len: usize| uninitialised_vec::<Complex<T>>(if inner == 1 { 0 } else { width * len });
        let (mut signals, mut results) = (room(len_in)?, room(len_out)?);
        let (signals, results) = (signals.as_mut_ptr().cast::<u8>(), results.as_mut_ptr().cast::<u8>());
        for pieces in tasks.map(|task| piece(task, per_task, outer * across)) {
            let ends = |lane: usize, column: usize| {
                let (from, to) = (lane * len_in * inner + column, lane * len_out * inner + column);
                (input.at(from * size_in), output.at(to * size_out))
            };
            if inner == 1 {
                let (from, to) = ends(pieces.start, 0);
                // SAFETY: the caller's promise; the rows of different tasks are apart.
                unsafe { rows.run(from, to, pieces.len()) };
                continue;
            }
            for (lane, columns) in pieces.map(|at| (at / across, piece(at % across, width, inner))) {
                let ((from, to), count) = (ends(lane, columns.start), columns.len());
                let rect = |start, rows, cols, step: usize| Rect {
                    start,
                    rows,
                    cols,
                    row_stride: 1,
                    col_stride: step as isize,
                };
                // SAFETY: the caller's promise; the columns of different tasks are apart, and there is room for them
                // as rows.
                unsafe {
                    transpose(&rect(from, count, len_in, inner), size_in, signals, len_in);
                    rows.run(signals, results, count);
                    transpose(&rect(results, len_out, count, len_out), size_out, to, inner);
                }
            }
        }
        Ok(())
    })
}

/// # Safety
/// `start` must be writable for `len` numbers, which nothing else uses meanwhile.
unsafe fn zeroed<'a, T>(start: *mut T, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    unsafe {
        start.write_bytes(0, len);
        std::slice::from_raw_parts_mut(start, len)
    }
}
