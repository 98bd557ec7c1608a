//! Follows an access through memory, for a range of the domain's row-major order.

use std::ops::Range;

use smallvec::SmallVec;

use super::loops::{CHUNK, Source};
use super::moves::{self, Rect};
use crate::kernel::{Access, Kernel};
use crate::layout::{Axes, collapse};

pub(super) type Walks = SmallVec<[Walk; 4]>;

#[derive(Clone, Debug)]
pub(super) struct Walk {
    /// The first element; without a buffer, its address is its position.
    start: *mut u8,
    /// Bytes per element.
    size: usize,
    has_buffer: bool,
    /// The innermost axis, which for most walks is the only one.
    run: (usize, isize),
    outer: Axes,
}

// SAFETY: a walk only describes memory; its unsafe methods say who may touch it.
unsafe impl Sync for Walk {}

impl Walk {
    /// The walks of all of a kernel's accesses.
    #[inline]
    pub fn all(kernel: &Kernel, buffers: &[*mut u8]) -> Walks {
        let walk = |access: &Access| {
            let size = access.dtype.size();
            let start = match access.buffer {
                Some(buffer) => buffers[buffer].wrapping_add(access.offset * size),
                None => std::ptr::without_provenance_mut(access.offset),
            };
            let (run, outer) = match (&kernel.shape[..], &access.strides[..]) {
                (&[len], &[stride]) => ((len, stride), Axes::new()),
                (shape, strides) => split_run(shape.iter().copied().zip(strides.iter().copied())),
            };
            Walk { start, size, has_buffer: access.buffer.is_some(), run, outer }
        };
        kernel.accesses.iter().map(walk).collect()
    }

    /// A walk over dense or strided elements in scratch memory.
    pub fn over(start: *mut u8, size: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Walk {
        let (run, outer) = split_run(axes);
        Walk { start, size, has_buffer: true, run, outer }
    }

    /// A walk along `axes` from the element at `index` of this one.
    pub fn branch(&self, index: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Walk {
        Walk { has_buffer: self.has_buffer, ..Walk::over(self.locate(index).0, self.size, axes) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// How many elements follow each other along the innermost axis.
    pub fn run_len(&self) -> usize {
        self.run.0
    }

    /// The bytes from one element to the next, if they are neighbours in memory for a long way.
    #[inline]
    pub fn stream_step(&self) -> Option<isize> {
        (self.has_buffer && self.run.1.abs() == 1 && self.run.0 >= 4 * CHUNK).then_some(self.run.1 * self.size as isize)
    }

    /// The address of the element at `index`, and how many are left in its run and in the next axis.
    #[inline]
    pub fn locate(&self, index: usize) -> (*mut u8, usize, usize) {
        let (len, stride) = self.run;
        let (mut rest, col) = if self.outer.is_empty() { (0, index) } else { (index / len, index % len) };
        let mut position = col as isize * stride;
        let mut rows_left = None;
        for &(len, stride) in self.outer.iter().rev() {
            let along;
            (rest, along) = if rest < len { (0, rest) } else { (rest / len, rest % len) };
            position += along as isize * stride;
            rows_left.get_or_insert(len - along);
        }
        let unit = if self.has_buffer { self.size as isize } else { 1 };
        (self.start.wrapping_offset(position * unit), len - col, rows_left.unwrap_or(1))
    }

    /// Cuts `range` into rectangles, and passes each with the number of elements before it.
    #[inline]
    fn for_each_rect(&self, range: Range<usize>, mut visit: impl FnMut(&Rect, usize)) {
        let (len, col_stride) = self.run;
        let row_stride = self.outer.last().map_or(0, |axis| axis.1);
        let mut index = range.start;
        while index < range.end {
            let (start, cols_left, rows_left) = self.locate(index);
            let wanted = range.end - index;
            let whole_rows = cols_left == len && wanted > len;
            let (rows, cols) = if whole_rows { (rows_left.min(wanted / len), len) } else { (1, cols_left.min(wanted)) };
            visit(&Rect { start, rows, cols, row_stride, col_stride }, index - range.start);
            index += rows * cols;
        }
    }

    /// Where the elements of `range` are, if they are whole chunks in order.
    #[inline]
    pub fn dense(&self, range: &Range<usize>) -> Option<*mut u8> {
        if self.run.1 != 1 || !self.has_buffer || !range.len().is_multiple_of(CHUNK) {
            return None;
        }
        let (start, cols_left, _) = self.locate(range.start);
        (cols_left >= range.len()).then_some(start)
    }

    /// Makes the elements of `range` available to loops, in place if possible or else at `spare`.
    ///
    /// # Safety
    /// The elements must be readable, and `spare` initialised for whole chunks that cover them.
    #[inline]
    pub unsafe fn read(&self, range: Range<usize>, spare: *mut u8) -> Source {
        let step = CHUNK * self.size;
        if let Some(start) = self.dense(&range) {
            return Source { start, step };
        }
        let fill = if self.has_buffer { moves::gather } else { moves::count };
        if self.run.1 == 0 || range.len() == 1 {
            let (start, cols_left, _) = self.locate(range.start);
            if cols_left >= range.len() {
                // SAFETY: the caller's promise.
                unsafe { fill(&Rect { start, rows: 1, cols: CHUNK, row_stride: 0, col_stride: 0 }, self.size, spare) };
                return Source { start: spare, step: 0 };
            }
        }
        // SAFETY: the caller's promise.
        self.for_each_rect(range, |rect, done| unsafe { fill(rect, self.size, spare.add(done * self.size)) });
        Source { start: spare, step }
    }

    /// Stores the elements of `range`.
    ///
    /// # Safety
    /// They must be writable, and `source` must have as many.
    #[inline]
    pub unsafe fn write(&self, range: Range<usize>, source: Source) {
        if source.step > 0 {
            return self.for_each_rect(range, |rect, done| {
                // SAFETY: the caller's promise.
                unsafe { moves::scatter(source.start.add(done * self.size), self.size, rect) }
            });
        }
        for start in range.clone().step_by(CHUNK) {
            // SAFETY: as above; the source is one chunk of equal elements.
            self.for_each_rect(start..range.end.min(start + CHUNK), |rect, _| unsafe {
                moves::scatter(source.start, self.size, rect)
            });
        }
    }
}

fn split_run(axes: impl IntoIterator<Item = (usize, isize)>) -> ((usize, isize), Axes) {
    let mut axes = collapse(axes);
    (axes.pop().unwrap_or((1, 0)), axes)
}
