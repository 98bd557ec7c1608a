//! The loops for a [`Shortcut::Moments`](crate::ir::Shortcut::Moments).

use std::marker::PhantomData;

use num_traits::Float;

use super::columns::{Columns, WIDTH, read};
use crate::backend::host::simd::chunks::{CHUNK, for_class};
use crate::backend::host::simd::level::{Compiled, Output, Routine, compiled};
use crate::dtype::DType;

#[derive(Clone, Copy)]
pub(super) struct MomentLoops {
    pub columns: Compiled<Columns>,
    /// Writes a state for each row.
    pub rows: Compiled<ElementRows>,
}

impl MomentLoops {
    pub fn of(dtype: DType) -> MomentLoops {
        for_class!(
            float,
            dtype,
            MomentLoops { columns: compiled::<OfColumns<T>>(), rows: compiled::<OfRows<T>>() }
        );
        unreachable!("{dtype} has no variance")
    }
}

/// Dense rows. The output has `part_bytes` for each part of the state.
pub(super) struct ElementRows {
    pub elements: *const u8,
    pub shape: [usize; 2],
    pub part_bytes: usize,
}

/// Computes the moments of each row. A row fits in the cache, so it is read several times: for its mean, and then for
/// the deviations from the mean.
struct OfRows<T>(PhantomData<T>);

/// How many sums are kept side by side, and how many elements they take before they are added up.
const LANES: usize = 32;
const RUN: usize = 32 * LANES;

#[inline(always)]
fn sum_of<T: Float>(row: &[T], term: impl Fn(T) -> T) -> T {
    let mut total = T::zero();
    for run in row.chunks(RUN) {
        let ((groups, rest), mut sums) = (run.as_chunks::<LANES>(), [T::zero(); LANES]);
        for group in groups {
            (0..LANES).for_each(|k| sums[k] = sums[k] + term(group[k]));
        }
        let eight: [T; 8] = std::array::from_fn(|k| (sums[k] + sums[k + 16]) + (sums[k + 8] + sums[k + 24]));
        let four: [T; 4] = std::array::from_fn(|k| eight[k] + eight[k + 4]);
        total = total
            + (((four[0] + four[2]) + (four[1] + four[3]))
                + rest.iter().fold(T::zero(), |sum, &x| sum + term(x)));
    }
    total
}

#[inline(always)]
fn count<T: Float>(len: usize) -> T {
    T::from(len).expect("a float holds any count, if rounded")
}

impl<T: Float> Routine for OfRows<T> {
    type Input = ElementRows;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(
        output: &mut Output,
        &ElementRows { elements, shape: [rows, cols], part_bytes }: &ElementRows,
    ) {
        for index in 0..rows {
            // SAFETY: the caller provides the rows.
            let row = unsafe { std::slice::from_raw_parts(elements.cast::<T>().add(index * cols), cols) };
            // `origin` is the rounded mean, and `gap` is the correction that the rounding left over.
            let (count, first) = (count::<T>(cols), row[0]);
            let origin = first + sum_of(row, |x| x - first) / count;
            let gap = sum_of(row, |x| x - origin) / count;
            let squares = sum_of(row, |x| (x - origin - gap) * (x - origin - gap));
            for (part, number) in [count, origin, gap, squares].into_iter().enumerate() {
                // SAFETY: the caller provides room for a state for each row.
                unsafe { output.as_mut_ptr().add(part * part_bytes).cast::<T>().add(index).write(number) };
            }
        }
    }
}

/// Computes the moments of each column. Over a short run, plain sums of the differences from the run's first element
/// lose almost no accuracy. So an open run's state holds the sum of those differences and the sum of their squares, and
/// closing the run converts them.
struct OfColumns<T>(PhantomData<T>);

impl<T: Float> Routine for OfColumns<T> {
    type Input = Columns;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, input: &Columns) {
        // SAFETY: the caller provides the rows, the states and room for the new ones.
        unsafe {
            let (rows, [counts, origins, sums, squares], out) =
                (&*input.rows, input.states, output.as_mut_ptr());
            let part = |part: usize| out.add(part * input.part_bytes).cast::<[T; WIDTH]>();
            let count = counts.start.cast::<T>().read() + count::<T>(rows.len());
            part(0).cast::<[T; CHUNK]>().write([count; CHUNK]);
            for piece in 0..input.chunks * CHUNK / WIDTH {
                let origin = read::<T>(if input.opens { rows[0] } else { origins }, piece);
                let (mut sum, mut square) = (read::<T>(sums, piece), read::<T>(squares, piece));
                for &row in rows {
                    let elements = read::<T>(row, piece);
                    for k in 0..WIDTH {
                        let gap = elements[k] - origin[k];
                        (sum[k], square[k]) = (sum[k] + gap, gap.mul_add(gap, square[k]));
                    }
                }
                if input.closes {
                    for k in 0..WIDTH {
                        let mean = sum[k] / count;
                        (sum[k], square[k]) = (mean, sum[k].mul_add(-mean, square[k]));
                    }
                }
                part(1).add(piece).write(origin);
                part(2).add(piece).write(sum);
                part(3).add(piece).write(square);
            }
        }
    }
}
