//! Writes to places that the data chooses.

use num_traits::AsPrimitive;

use super::Strided;
use super::ring::Ring;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::ir::Job;

/// Elements per task.
const TASK: usize = 1 << 16;

/// # Safety
/// As for [`super::run`].
pub(crate) unsafe fn scatter<T: Ring, P: AsPrimitive<usize>>(
    job: &Job,
    adds: bool,
    inputs: &[*mut u8],
    output: *mut T,
) {
    let [base, values] = [0, 2].map(|index| Strided::<T>::new(&job.inputs[index], inputs[index]));
    let (indices, output) = (Strided::<P>::new(&job.inputs[1], inputs[1]), Shared(output));
    let ([outer, axis_len, inner], count) = ([0, 1, 2].map(|axis| job.shape[axis]), indices.shape[0]);
    // Each task takes every index in turn, for some of the matrices or for some of their rows.
    let bands = if inner >= 16 { (count * inner / TASK).clamp(1, parallel::threads()) } else { 1 };
    let (per_task, band) = ((TASK / (count * inner)).max(1), axis_len.div_ceil(bands));
    // SAFETY: the caller's promise; the indices are in range, and tasks are apart.
    unsafe {
        parallel::copy(base.at([]).cast(), output.at(0).cast(), job.len() * size_of::<T>());
        parallel::share(outer.div_ceil(per_task) * bands, &|tasks| {
            for task in tasks {
                let rows = piece(task % bands, band, axis_len);
                for matrix in piece(task / bands, per_task, outer) {
                    for source in 0..count {
                        let row: usize = indices.at([source]).read().as_();
                        let (from, to) =
                            (values.at([matrix, source]), output.at((matrix * axis_len + row) * inner));
                        for col in 0..if rows.contains(&row) { inner } else { 0 } {
                            let value = from.offset(col as isize * values.strides[2]).read();
                            to.add(col).write(if adds { to.add(col).read().plus(value) } else { value });
                        }
                    }
                }
            }
        });
    }
}

/// # Safety
/// As for [`super::run`].
pub(super) unsafe fn compact<P: AsPrimitive<usize> + Sync>(job: &Job, counts: *const P, output: *mut i64) {
    let (len, output) = (job.inputs[0].layout.len(), Shared(output));
    // SAFETY: the caller's promise; each count below the total comes just before one position.
    unsafe {
        let counts = std::slice::from_raw_parts(counts, len);
        parallel::share(len.div_ceil(TASK), &|tasks| {
            for range in tasks.map(|task| piece(task, TASK, len)) {
                let (mut before, end) = (
                    range.start.checked_sub(1).map_or(0, |at| counts[at].as_()),
                    counts[range.end - 1].as_().min(job.len()),
                );
                // Each position takes the next place, and keeps it only if the count then goes up.
                for position in range {
                    if before >= end {
                        break;
                    }
                    output.at(before).write(position as i64);
                    before = counts[position].as_();
                }
            }
        });
    }
}
