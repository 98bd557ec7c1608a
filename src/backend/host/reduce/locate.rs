//! Finds the position of each row's extreme in two plain loops: one computes the extreme, and the other looks for it.

use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::native::{DenseRows, Native};
use crate::backend::host::simd::chunks::for_class;
use crate::backend::host::simd::level::{Compiled, Output, Routine, compiled, prefetch_run};
use crate::dtype::DType;
use crate::op::End;

/// The loops for a [`Shortcut::Position`](crate::ir::Shortcut::Position).
#[derive(Clone, Copy)]
pub(super) struct Locator {
    extremes: Compiled<DenseRows>,
    find: Compiled<Sought>,
    size: usize,
}

/// Dense rows of elements and of their positions, and the element to look for in each.
struct Sought {
    elements: *const u8,
    positions: *const i32,
    cols: usize,
    wanted: *const u8,
}

/// How many elements are tested together, and skipped together if none is the wanted one.
const RUN: usize = 64;

struct Find<T>(PhantomData<T>);

impl<T: Copy + PartialEq> Routine for Find<T> {
    type Input = Sought;

    #[inline(always)]
    #[allow(clippy::eq_op)]
    unsafe fn run<const FMA: bool>(
        output: &mut Output,
        &Sought { elements, positions, cols, wanted }: &Sought,
    ) {
        let rows = output.len() / size_of::<i32>();
        for row in 0..rows {
            // SAFETY: the caller provides the rows, what is wanted in each, and room for a position.
            unsafe {
                let elements = from_raw_parts(elements.cast::<T>().add(row * cols), cols);
                let (positions, wanted) =
                    (from_raw_parts(positions.add(row * cols), cols), wanted.cast::<T>().add(row).read());
                // If a row has a NaN, then that is its extreme.
                let is_wanted = |x: T| (x == wanted) | (x != x);
                let least = |elements: &[T], positions: &[i32]| {
                    let candidate = |(&x, &at)| at | if is_wanted(x) { 0 } else { i32::MAX };
                    elements.iter().zip(positions).map(candidate).fold(i32::MAX, i32::min)
                };
                let mut first = if cols < RUN { least(elements, positions) } else { i32::MAX };
                // The last run reaches back into the one before, so that all have the same length.
                for start in
                    (0..cols.div_ceil(RUN)).filter(|_| cols >= RUN).map(|run| (run * RUN).min(cols - RUN))
                {
                    let run = &elements[start..][..RUN];
                    // This block is already cached, so prefetch the memory after it, which may be the next block.
                    prefetch_run::<T, RUN>(run.as_ptr().wrapping_add(rows * cols));
                    if run.iter().fold(false, |any, &x| any | is_wanted(x)) {
                        first = first.min(least(run, &positions[start..][..RUN]));
                    }
                }
                output.as_mut_ptr().cast::<i32>().add(row).write(first);
            }
        }
    }
}

impl Locator {
    /// The loops for states whose element and position have these types, if there are any.
    pub fn of(end: End, [element, position]: [DType; 2]) -> Option<Locator> {
        let extremes = Native::of_operation(end.op(), element).filter(|_| position == DType::I32)?.reduce;
        let locator = |find| Some(Locator { extremes, find, size: element.size() });
        for_class!(float, element, locator(compiled::<Find<T>>()));
        for_class!(bits, element, locator(compiled::<Find<T>>()));
        None
    }

    /// Writes each row's extreme to `rows.ends`, and its position to `found`.
    ///
    /// # Safety
    /// There must be a position for each element, and room for a result for each row.
    pub unsafe fn run(&self, rows: &DenseRows, positions: *const i32, found: *mut i32) {
        let sought = Sought { elements: rows.elements, positions, cols: rows.cols, wanted: rows.ends };
        // SAFETY: the caller's promise.
        unsafe {
            (self.extremes)(from_raw_parts_mut(rows.ends.cast(), rows.rows * self.size), rows);
            (self.find)(from_raw_parts_mut(found.cast(), rows.rows * size_of::<i32>()), &sought);
        }
    }
}
