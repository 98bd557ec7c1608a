//! Products of a vector with a matrix that is dense across the depth: weighted sums of its rows.
//!
//! Each task streams through a band of whole rows, and the bands' sums are then added pairwise.

use std::array::from_fn;
use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use num_traits::Float;

use super::block::Matrix;
use super::dots::MIN_DOT_LEN;
use crate::backend::host::HostBuffer;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::level::{Output, Routine, compiled, prefetch_run};
use crate::device::Invocation;
use crate::error::Result;
use crate::primitives::strided::Strided;

/// How many rows are added to the sums at a time.
const ABREAST: usize = 8;
/// How many columns are added up between prefetches of the next rows.
const RUN: usize = 64;
/// The columns of a band, few enough for their sums to stay in the first-level cache.
const BAND_COLS: usize = 4096;
/// The rows of a band, which are added up in order.
const BAND_ROWS: usize = 128;
/// Elements of the matrix per task.
const TASK: usize = 1 << 16;

/// A band's rows, and a column with the weight of each.
struct Band<T> {
    rows: Matrix<T>,
    weights: Matrix<T>,
    len: usize,
}

struct WeightedRows<T>(PhantomData<T>);

impl<T: Float + Default> Routine for WeightedRows<T> {
    type Input = Band<T>;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, &Band { rows, weights, len }: &Band<T>) {
        output.fill(std::mem::MaybeUninit::new(0));
        // SAFETY: the caller provides the rows and their weights, and the output is now full of zeros.
        unsafe {
            let sums = from_raw_parts_mut(output.as_mut_ptr().cast::<T>(), output.len() / size_of::<T>());
            let cols = sums.len();
            let weighted = |row: usize| (weights.at(row, 0).read(), from_raw_parts(rows.at(row, 0), cols));
            for first in (0..len / ABREAST).map(|group| group * ABREAST) {
                let group: [_; ABREAST] = from_fn(|k| weighted(first + k));
                let add = |start: usize, sums: &mut [T]| {
                    for (col, sum) in (start..).zip(sums) {
                        let [a, b, c, d, e, f, g, h] =
                            from_fn(|k| group[k].0 * *group[k].1.get_unchecked(col));
                        *sum = *sum + (((a + b) + (c + d)) + ((e + f) + (g + h)));
                    }
                };
                let (runs, rest) = sums.as_chunks_mut::<RUN>();
                for (start, run) in (0..).step_by(RUN).zip(runs) {
                    // The rows are too short for the processor to notice by itself which memory comes next.
                    for (_, row) in group {
                        let ahead = ABREAST as isize * rows.row_step + start as isize;
                        prefetch_run::<T, RUN>(row.as_ptr().wrapping_offset(ahead));
                    }
                    add(start, run);
                }
                add(cols - rest.len(), rest);
            }
            for (weight, row) in (len - len % ABREAST..len).map(weighted) {
                sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum = *sum + weight * x);
            }
        }
    }
}

/// Whether a product of real floats has the shape and strides that [`run`] is meant for.
pub(super) fn suits(call: &Invocation) -> bool {
    let [a, b] = [0, 1].map(|index| &call.inputs[index].layout);
    let (m, n) = (a.shape[1], b.shape[2]);
    (m == 1 && n >= MIN_DOT_LEN && b.strides[2] == 1) || (n == 1 && m >= MIN_DOT_LEN && a.strides[1] == 1)
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host), and the product must [suit](suits).
pub(super) unsafe fn run<T: Float + Default>(
    call: &Invocation,
    inputs: &[*mut u8],
    output: *mut T,
) -> Result<()> {
    let [a, b] = [0, 1].map(|index| Strided::<T>::new(&call.inputs[index], inputs[index]));
    let (batch, depth, cols) = (a.shape[0], a.shape[2], a.shape[1] * b.shape[2]);
    let (parts, across) = (depth.div_ceil(BAND_ROWS), cols.div_ceil(BAND_COLS));
    // The first band's sums go to the output, and the others' are added to them.
    let partials = HostBuffer::allocate((parts - 1) * call.len(), size_of::<T>())?;
    let (output, others) = (Shared(output), Shared(partials.as_ptr().cast::<T>()));
    let sums = |part: usize| if part == 0 { output.at(0) } else { others.at((part - 1) * call.len()) };

    let (count, per_task) = (batch * parts * across, (TASK / BAND_ROWS / cols).max(1));
    parallel::share(count.div_ceil(per_task), &|tasks| {
        for unit in tasks.flat_map(|task| piece(task, per_task, count)) {
            let (matrix, part, own) =
                (unit / across / parts, unit / across % parts, piece(unit % across, BAND_COLS, cols));
            let depths = piece(part, BAND_ROWS, depth);
            let left = Matrix { start: a.at([matrix, 0, depths.start]), row_step: a.strides[2], col_step: 1 };
            let right = Matrix { start: b.at([matrix, depths.start]), row_step: b.strides[1], col_step: 1 };
            let (weights, rows) = if a.shape[1] == 1 { (left, right) } else { (right, left) };
            let band =
                Band { rows: Matrix { start: rows.at(0, own.start), ..rows }, weights, len: depths.len() };
            // SAFETY: the caller's promise; each band has sums of its own.
            unsafe {
                let to = sums(part).add(matrix * cols + own.start);
                compiled::<WeightedRows<T>>()(
                    from_raw_parts_mut(to.cast(), own.len() * size_of::<T>()),
                    &band,
                );
            }
        }
    });
    for step in (0..).map(|level| 1 << level).take_while(|&step| step < parts) {
        for part in (0..parts - step).step_by(2 * step) {
            // SAFETY: the tasks have written both parts' sums, which do not overlap.
            let (to, from) = unsafe {
                (from_raw_parts_mut(sums(part), call.len()), from_raw_parts(sums(part + step), call.len()))
            };
            to.iter_mut().zip(from).for_each(|(sum, &later)| *sum = *sum + later);
        }
    }
    Ok(())
}
