//! Reduces a few rows of elements into one row of states, keeping each column's state in registers.

use std::marker::PhantomData;

use num_traits::Float;

use crate::backend::host::simd::chunks::{CHUNK, Source, for_class};
use crate::backend::host::simd::level::{Compiled, Output, Routine, compiled, prefetch};
use crate::ir::{Function, MAX_PARTS};
use crate::op::Op;

/// How many bytes ahead in each row to prefetch.
const AHEAD: usize = 512;

pub(crate) trait Operation {
    type T: Copy;
    fn apply(a: Self::T, b: Self::T) -> Self::T;
}

pub(crate) struct Columns {
    /// Where each row of elements is.
    pub rows: *const [Source],
    /// For a weighted sum, where each row's weight is.
    pub weights: *const [*const u8],
    pub chunks: usize,
    /// The bytes from one part of the state to the next in the output.
    pub part_bytes: usize,
    /// The states to continue from.
    pub states: [Source; MAX_PARTS],
    /// For moments only: `opens` says that these rows start a run, and `closes` that they end one.
    pub opens: bool,
    pub closes: bool,
}

/// How many columns are taken at a time.
pub(super) const WIDTH: usize = 32;

/// Reads group number `piece` of [`WIDTH`] elements.
///
/// # Safety
/// `source` must have the chunk that `piece` lies in.
#[inline(always)]
pub(super) unsafe fn read<T>(source: Source, piece: usize) -> [T; WIDTH] {
    let start = source
        .start
        .wrapping_add(piece * WIDTH / CHUNK * source.step + piece * WIDTH % CHUNK * size_of::<T>());
    (0..size_of::<[T; WIDTH]>().div_ceil(64))
        .for_each(|line| prefetch::<false>(start.wrapping_add(AHEAD + 64 * line)));
    // SAFETY: the caller's promise.
    unsafe { start.cast::<[T; WIDTH]>().read_unaligned() }
}

pub(super) struct ReduceColumns<O>(PhantomData<O>);

impl<O: Operation> Routine for ReduceColumns<O> {
    type Input = Columns;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, input: &Columns) {
        for piece in 0..input.chunks * CHUNK / WIDTH {
            // SAFETY: the caller provides the rows, the states and room for the new ones.
            unsafe {
                let mut totals = read::<O::T>(input.states[0], piece);
                for &row in &*input.rows {
                    let elements = read::<O::T>(row, piece);
                    (0..WIDTH).for_each(|k| totals[k] = O::apply(totals[k], elements[k]));
                }
                output.as_mut_ptr().cast::<[O::T; WIDTH]>().add(piece).write_unaligned(totals);
            }
        }
    }
}

/// Adds up the rows, each times its weight, as a vector times a matrix does.
struct WeightedSum<T>(PhantomData<T>);

impl<T: Float> Routine for WeightedSum<T> {
    type Input = Columns;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, input: &Columns) {
        for piece in 0..input.chunks * CHUNK / WIDTH {
            // SAFETY: the caller provides the rows, their weights, the states and room for the new ones.
            unsafe {
                let mut totals = read::<T>(input.states[0], piece);
                for (&row, weight) in (*input.rows).iter().zip(&*input.weights) {
                    let (elements, weight) = (read::<T>(row, piece), weight.cast::<T>().read());
                    (0..WIDTH).for_each(|k| totals[k] = totals[k] + elements[k] * weight);
                }
                output.as_mut_ptr().cast::<[T; WIDTH]>().add(piece).write_unaligned(totals);
            }
        }
    }
}

/// The loop for weighted sums, if `combine` is a plain addition of floats.
pub(super) fn weighted_sum(combine: &Function) -> Option<Compiled<Columns>> {
    if let (Some((Op::Add, dtype)), 1) = (combine.partwise(), combine.results.len()) {
        for_class!(float, dtype, Some(compiled::<WeightedSum<T>>()));
    }
    None
}
