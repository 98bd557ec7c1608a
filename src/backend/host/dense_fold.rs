//! Reduces the rows of a small dense matrix, with no kernel to plan first.
//!
//! Rows are cut just as `some` and `worker` cut them, so results have the same bits either way.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::interp::machine::fill;
use super::memory::scratch::STAGGER;
use super::reduce::columns::Columns;
use super::reduce::native::{DenseRows, Native};
use super::reduce::tasks::{MIN_ACROSS, MIN_ACROSS_SEGMENT, NATIVE_BLOCK, NATIVE_SEGMENT};
use super::reduce::worker::RUN;
use super::simd::chunks::{CHUNK, Source};
use crate::ir::{Function, MAX_PARTS};
use crate::layout::{Layout, collapse};

/// Beyond this many elements, more threads gain more than planning costs.
const MAX_LEN: usize = 2 * NATIVE_SEGMENT;
/// Short rows make poor vectors, which only very few elements can afford.
const SHORT: usize = 32;
const MAX_SHORT_LEN: usize = 4096;

pub(crate) struct DenseFold {
    native: Native,
    identity: u64,
    /// Bytes per element.
    size: usize,
    start: *const u8,
    axis_len: usize,
    /// If the rows are the matrix's columns, how many there are.
    columns: Option<usize>,
}

impl DenseFold {
    /// For `rows` rows of `axis_len` elements, which `layout` finds from `start`, if there is a loop for them.
    #[inline]
    pub fn new(
        combine: &Function,
        identity: u64,
        [rows, axis_len]: [usize; 2],
        start: *const u8,
        layout: Option<&Layout>,
    ) -> Option<DenseFold> {
        let [result] = combine.results[..] else { return None };
        let fits = match layout {
            None => axis_len >= SHORT || rows * axis_len <= MAX_SHORT_LEN,
            Some(layout) => {
                rows >= MIN_ACROSS
                    && axis_len <= MIN_ACROSS_SEGMENT
                    && collapse(layout.axes())[..] == [(rows, 1), (axis_len, rows as isize)]
            }
        };
        let (native, size) = (Native::of(combine)?, combine.code.dtype(result).size());
        let start = start.wrapping_add(layout.map_or(0, |layout| layout.offset * size));
        let columns = layout.map(|_| rows);
        (fits && rows * axis_len <= MAX_LEN).then_some(DenseFold {
            native,
            identity,
            size,
            start,
            axis_len,
            columns,
        })
    }

    /// The working memory that [`run`](Self::run) needs for so many rows at a time.
    pub(super) fn spare_bytes(&self, some: usize) -> usize {
        let levels = 1 + (MIN_ACROSS_SEGMENT / RUN).ilog2() as usize;
        self.columns.map_or(0, |columns| 2 * levels * self.pitch(some.min(columns)))
    }

    fn pitch(&self, some: usize) -> usize {
        some.next_multiple_of(CHUNK) * self.size + STAGGER
    }

    /// Writes the totals of some of the rows.
    ///
    /// # Safety
    /// The elements must be readable, and `output` apart from them, with room for whole chunks of totals.
    /// `spare` must have [`spare_bytes`](Self::spare_bytes).
    pub(super) unsafe fn run(&self, some: Range<usize>, output: *mut u8, spare: *mut u8) {
        let mut identity = MaybeUninit::<[u64; CHUNK]>::uninit();
        let identity = identity.as_mut_ptr().cast();
        // SAFETY: the caller's promise; `fill` writes one chunk.
        unsafe {
            fill(identity, self.size, self.identity);
            let Some(columns) = self.columns else {
                let start = self.start.add(some.start * self.axis_len * self.size);
                return self.along(start, [some.len(), self.axis_len], identity, output);
            };
            let (identity, pitch) = (Source { start: identity, step: 0 }, self.pitch(some.len()));
            Across { reduction: self, columns, some, identity, pitch }.run(0..self.axis_len, output, spare);
        }
    }

    /// # Safety
    /// As for the loop of [`Native::reduction`].
    unsafe fn along(
        &self,
        elements: *const u8,
        [rows, cols]: [usize; 2],
        identity: *const u8,
        output: *mut u8,
    ) {
        // SAFETY: the caller's promise; a row has no more pieces than there are totals.
        unsafe {
            if cols <= NATIVE_BLOCK {
                let input = DenseRows { elements, rows, cols, start: identity, start_step: 0, ends: output };
                return (self.native.reduction)(
                    std::slice::from_raw_parts_mut(output.cast(), rows * self.size),
                    &input,
                );
            }
            let step = if cols <= NATIVE_SEGMENT { NATIVE_BLOCK } else { NATIVE_SEGMENT };
            let mut totals = [0u64; NATIVE_SEGMENT / NATIVE_BLOCK];
            let totals = totals.as_mut_ptr().cast::<u8>();
            for row in 0..rows {
                for (index, first) in (0..cols).step_by(step).enumerate() {
                    let from = elements.add((row * cols + first) * self.size);
                    self.along(from, [1, step.min(cols - first)], identity, totals.add(index * self.size));
                }
                self.along(totals, [1, cols.div_ceil(step)], identity, output.add(row * self.size));
            }
        }
    }
}

/// Some of the rows of a reduction down columns, side by side.
struct Across<'a> {
    reduction: &'a DenseFold,
    columns: usize,
    some: Range<usize>,
    identity: Source,
    /// Bytes that a vector of their states takes.
    pitch: usize,
}

impl Across<'_> {
    /// Reduces runs of positions in turn, and those runs pairwise.
    ///
    /// # Safety
    /// As for [`DenseFold::run`]. `spare` must have two vectors for each level of the tree.
    unsafe fn run(&self, positions: Range<usize>, output: *mut u8, mut spare: *mut u8) {
        let (size, chunks) = (self.reduction.size, self.some.len().div_ceil(CHUNK));
        let dense = |start: *const u8| Source { start, step: CHUNK * size };
        let mut vector = || {
            spare = spare.wrapping_add(self.pitch);
            spare.wrapping_sub(self.pitch)
        };
        let mut rows = [Source::UNSET; RUN];
        // SAFETY: the caller's promise. With at least half a chunk to a row, only the last two can end too early.
        unsafe {
            let (before, rows) = if positions.len() > RUN {
                let middle = positions.start + positions.len().next_power_of_two() / 2;
                let (left, right) = (vector(), vector());
                self.run(positions.start..middle, left, spare);
                self.run(middle..positions.end, right, spare);
                (dense(left), &[dense(right)][..])
            } else {
                for (row, position) in rows.iter_mut().zip(positions.clone()) {
                    let first = position * self.columns + self.some.start;
                    *row = dense(self.reduction.start.add(first * size));
                    if first + chunks * CHUNK > self.columns * self.reduction.axis_len {
                        let copy = vector();
                        copy.copy_from_nonoverlapping(row.start, self.some.len() * size);
                        row.start = copy;
                    }
                }
                (self.identity, &rows[..positions.len()])
            };
            let states = [before; MAX_PARTS];
            let input = Columns { rows, chunks, part_bytes: 0, states, opens: false, closes: false };
            (self.reduction.native.columns)(
                std::slice::from_raw_parts_mut(output.cast(), chunks * CHUNK * size),
                &input,
            );
        }
    }
}
