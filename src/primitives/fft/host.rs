//! Fourier transforms, by rustfft and realfft, some lanes at a time.

use std::any::Any;
use std::sync::Arc;

use memoize::memoize;
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::{ensure_room, filled_vec, uninitialised_vec};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;

/// Elements per task.
const TASK: usize = 1 << 15;
/// Short complex lanes are copied and transformed together, about this many elements at a time, which stay cached.
const BATCH: usize = 4096;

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

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<T: FftNum + Default>(
    call: &Invocation,
    len: usize,
    inverse: bool,
    input: *mut u8,
    output: *mut u8,
) -> Result<()> {
    let (from, lanes) = (&call.inputs[0], call.shape()[0]);
    ensure_plan_room::<T>(len)?;
    let plan = plan(call.dtype().part(), len, inverse, from.dtype != call.dtype());
    let plan = plan.downcast_ref::<FftPlan<T>>().expect("the type is part of the key");
    let (input, output) =
        (Shared(input.wrapping_add(from.layout.offset * from.dtype.size())), Shared(output));
    let (len_in, len_out, per_task) = (from.layout.shape[1], call.shape()[1], (TASK / len).max(1));
    let scale = T::from_f64(1.0 / len as f64).expect("a float");

    // Real transforms use their input as working memory, so it is copied first.
    let (scratch_len, reals_len, spectrum_len) = match plan {
        FftPlan::Complex(plan) => (plan.get_inplace_scratch_len(), 0, 0),
        FftPlan::FromReal(plan) => (plan.get_scratch_len(), len, 0),
        FftPlan::ToReal(plan) => (plan.get_scratch_len(), 0, len_in.max(len / 2 + 1)),
    };
    parallel::try_share(lanes.div_ceil(per_task), &|tasks| {
        let scratch = &mut filled_vec(scratch_len, Complex::default())?;
        let (mut reals, mut spectrum) = (uninitialised_vec(reals_len)?, uninitialised_vec(spectrum_len)?);
        for task in tasks.map(|task| piece(task, per_task, lanes)) {
            let step = if let FftPlan::Complex(_) = plan { (BATCH / len).max(1) } else { 1 };
            for lane in task.clone().step_by(step) {
                let (from, to) = (
                    input.at(lane * len_in * from.dtype.size()),
                    output.at(lane * len_out * call.dtype().size()),
                );
                // SAFETY: the caller's promise; lanes are apart, and each is initialised before it is borrowed.
                unsafe {
                    match plan {
                        FftPlan::Complex(plan) => {
                            let count = step.min(task.end - lane) * len;
                            to.cast::<Complex<T>>().copy_from_nonoverlapping(from.cast(), count);
                            let numbers = std::slice::from_raw_parts_mut(to.cast(), count);
                            plan.process_with_scratch(numbers, scratch);
                            numbers.iter_mut().filter(|_| inverse).for_each(|z| *z = *z * scale);
                        }
                        FftPlan::FromReal(plan) => {
                            std::slice::from_raw_parts(from.cast::<T>(), len).clone_into(&mut reals);
                            let done =
                                plan.process_with_scratch(&mut reals, zeroed(to.cast(), len_out), scratch);
                            done.expect("the lengths fit the plan");
                        }
                        FftPlan::ToReal(plan) => {
                            std::slice::from_raw_parts(from.cast::<Complex<T>>(), len_in)
                                .clone_into(&mut spectrum);
                            spectrum.resize(len / 2 + 1, Complex::default());
                            spectrum.iter_mut().for_each(|z| *z = *z * scale);
                            spectrum[0].im = T::zero();
                            spectrum[len / 2 * usize::from(len.is_multiple_of(2))].im = T::zero();
                            let done =
                                plan.process_with_scratch(&mut spectrum, zeroed(to.cast(), len), scratch);
                            done.expect("the spectrum is one of real numbers");
                        }
                    }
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
