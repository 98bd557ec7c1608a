//! Dot products of a few rows with many rows, all dense along the depth, as in a row-major matrix times a vector.
//!
//! Such a product is bound by memory. So the many rows are read once, where they lie, instead of being packed.

use std::array::from_fn;
use std::marker::PhantomData;

use num_traits::Float;

use super::block::Matrix;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::level::{Output, Routine, compiled, prefetch_run};
use crate::device::Invocation;
use crate::op::rounding::mul_add;
use crate::primitives::strided::Strided;

/// With a shorter depth, adding up each product's lanes takes longer than filling them.
pub(crate) const MIN_DOT_LEN: usize = 128;
/// The most rows on the side that has few.
const MAX_FEW: usize = 12;
/// How many of the few rows, and how many of the many, are taken at a time.
const SIDE: usize = 4;
/// How many independent sums each pair of rows keeps.
const LANES: usize = 16;
/// How much of the depth the lanes take before they are added up, which bounds their rounding error.
const RUN: usize = 2048;
/// Elements of the many rows per task.
const TASK: usize = 1 << 16;

/// The starts of the rows to multiply.
struct Pairing<T> {
    few: [*const T; SIDE],
    many: [*const T; SIDE],
    depth: usize,
    /// The distance in elements to the next group of the many rows, which is prefetched.
    ahead: isize,
}

/// Writes `[[T; SIDE]; M]`: the product of each of the first `M` of the few rows with each of the many.
struct Dots<T, const M: usize>(PhantomData<T>);

impl<T: Float, const M: usize> Routine for Dots<T, M> {
    type Input = Pairing<T>;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, &Pairing { few, many, depth, ahead }: &Pairing<T>) {
        // A product with a vector avoids FMA, so that it has the same bits on every processor, as any sum does.
        let add = |sum: T, a: T, b: T| if M > 1 { mul_add::<T, FMA>(a, b, sum) } else { sum + a * b };
        let (mut totals, whole) = ([[T::zero(); SIDE]; M], depth - depth % LANES);
        // SAFETY: the caller provides the rows, and room for the products.
        unsafe {
            for start in (0..whole).step_by(RUN) {
                let mut sums = [[[T::zero(); LANES]; SIDE]; M];
                for at in (start..whole.min(start + RUN)).step_by(LANES) {
                    for n in 0..SIDE {
                        prefetch_run::<T, LANES>(many[n].wrapping_offset(ahead).wrapping_add(at));
                        let b = many[n].add(at).cast::<[T; LANES]>().read();
                        for m in 0..M {
                            let a = few[m].add(at).cast::<[T; LANES]>().read();
                            sums[m][n] = from_fn(|k| add(sums[m][n][k], a[k], b[k]));
                        }
                    }
                }
                // The sums are hidden from the optimiser, which would otherwise shuffle the lanes inside the loop.
                for (total, lanes) in
                    totals.as_flattened_mut().iter_mut().zip(std::hint::black_box(sums).as_flattened())
                {
                    let four: [T; 4] =
                        from_fn(|k| (lanes[k] + lanes[k + 8]) + (lanes[k + 4] + lanes[k + 12]));
                    *total = *total + ((four[0] + four[2]) + (four[1] + four[3]));
                }
            }
            let finish = |m: usize, n: usize| {
                (whole..depth).fold(totals[m][n], |sum, at| add(sum, *few[m].add(at), *many[n].add(at)))
            };
            output.as_mut_ptr().cast::<[[T; SIDE]; M]>().write(from_fn(|m| from_fn(|n| finish(m, n))));
        }
    }
}

/// Whether a product of real floats has the shape and strides that [`run`] is meant for.
pub(super) fn suits(call: &Invocation) -> bool {
    let [a, b] = [0, 1].map(|index| &call.inputs[index].layout);
    let (m, n) = (a.shape[1], b.shape[2]);
    a.shape[2] >= MIN_DOT_LEN
        && (a.strides[2], b.strides[1]) == (1, 1)
        && m.min(n) <= MAX_FEW
        && m.max(n) >= 4 * SIDE
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host), and the product must [suit](suits).
pub(super) unsafe fn run<T: Float>(call: &Invocation, inputs: &[*mut u8], output: *mut T) {
    let [a, b] = [0, 1].map(|index| Strided::<T>::new(&call.inputs[index], inputs[index]));
    let ([batch, m, n], depth, output) =
        ([0, 1, 2].map(|axis| call.shape()[axis]), a.shape[2], Shared(output));
    let (few_rows, many_rows) = (m.min(n), m.max(n));
    let (routine, step) =
        if few_rows == 1 { (compiled::<Dots<T, 1>>(), 1) } else { (compiled::<Dots<T, SIDE>>(), SIDE) };
    let (blocks, per_task) = (many_rows.div_ceil(SIDE), (TASK / SIDE / depth).max(4));
    parallel::share((batch * blocks).div_ceil(per_task), &|tasks| {
        for unit in tasks.flat_map(|task| piece(task, per_task, batch * blocks)) {
            let (matrix, theirs) = (unit / blocks, piece(unit % blocks, SIDE, many_rows));
            // Each side's rows, and how far apart their products lie.
            let left = (Matrix { start: a.at([matrix]), row_step: a.strides[1], col_step: 1 }, n);
            let right = (Matrix { start: b.at([matrix]), row_step: b.strides[2], col_step: 1 }, 1);
            let (few, many) = if m <= n { (left, right) } else { (right, left) };
            // Past the end, the last row is taken again.
            let starts = |of: Matrix<T>, rows: &std::ops::Range<usize>| {
                from_fn(|k| {
                    of.start.wrapping_offset((rows.start + k).min(rows.end - 1) as isize * of.row_step)
                })
            };
            for own in (0..few_rows.div_ceil(step)).map(|group| piece(group, step, few_rows)) {
                let ahead = SIDE as isize * many.0.row_step;
                let pairing =
                    Pairing { few: starts(few.0, &own), many: starts(many.0, &theirs), depth, ahead };
                let mut products = [[T::zero(); SIDE]; SIDE];
                // SAFETY: the caller's promise; each unit has results of its own.
                unsafe {
                    routine(
                        std::slice::from_raw_parts_mut(products.as_mut_ptr().cast(), size_of_val(&products)),
                        &pairing,
                    );
                    for (row, products) in own.zip(products) {
                        for (other, product) in theirs.clone().zip(products) {
                            output.at(matrix * m * n + row * few.1 + other * many.1).write(product);
                        }
                    }
                }
            }
        }
    });
}
