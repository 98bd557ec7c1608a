//! Follows an access through memory, for a range of the domain's row-major order.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use crate::backend::host::memory::scratch::Scratch;
use crate::backend::host::simd::chunks::{CHUNK, Source};
use crate::backend::host::simd::moves::{self, Rect};
use crate::backend::host::simd::non_temporal;
use crate::ir::{Access, FusedKernel, Store};
use crate::layout::{Axes, collapse};

/// About the most elements in the copy that [`Walk::lengthen`] makes. It is also the shortest run of an output that may
/// bypass the cache.
const LONG_ROW: usize = 4096;
/// A lengthened copy must be read at least this many times to pay for making it.
const MIN_COPY_READS: usize = 8;
/// Shorter runs are not prefetched, since a stream fetches consecutive memory, a chunk at a time.
const MIN_STREAM_RUN: usize = 4 * CHUNK;

pub(crate) type Walks = SmallVec<[Walk; 4]>;

#[derive(Clone, Debug)]
pub(crate) struct Walk {
    /// The address of the first element. An access without a buffer yields positions, and this is then the first one.
    start: *mut u8,
    /// Bytes per element.
    size: usize,
    pub has_buffer: bool,
    /// The length and stride of the innermost axis, which for most walks is the only one.
    run: (usize, isize),
    outer: Axes,
    /// Whether the walk is worth prefetching: it goes through memory that is unlikely to be cached, in long runs.
    is_stream: bool,
    /// The address up to which loops may read on past their elements, as nothing there is being written.
    readable_end: usize,
    /// Whether the elements are written by [`non_temporal::scatter`].
    pub is_non_temporal: bool,
    /// The run last visited, which spares most blocks the divisions of finding theirs.
    cursor: Cell<Cursor>,
}

#[derive(Clone, Copy, Debug)]
struct Cursor {
    /// The index and address of the run's first element.
    first: usize,
    start: *mut u8,
    /// Runs left along the next axis, counting this one.
    rows_left: usize,
}

/// The walks of a kernel, for each of its threads to copy.
pub(crate) struct SharedWalks(pub Walks);

// SAFETY: only `get` is used while it is shared, and that reads without moving any cursor.
unsafe impl Sync for SharedWalks {}

impl SharedWalks {
    pub fn get(&self) -> Walks {
        self.0.clone()
    }
}

impl Walk {
    /// The walks of all of a kernel's accesses.
    #[inline]
    pub fn all(kernel: &FusedKernel, buffers: &[*mut u8]) -> Walks {
        let axes = |access: &'_ Access| kernel.shape.iter().copied().zip(access.strides.clone());
        kernel.accesses.iter().map(|access| Walk::of(kernel, access, buffers, axes(access))).collect()
    }

    /// The walk of one access, along its `axes` in the order wanted.
    #[inline]
    pub fn of(
        kernel: &FusedKernel,
        access: &Access,
        buffers: &[*mut u8],
        axes: impl IntoIterator<Item = (usize, isize)>,
    ) -> Walk {
        let size = access.dtype.size();
        let start = match access.buffer {
            Some(buffer) => buffers[buffer].wrapping_add(access.offset * size),
            None => std::ptr::without_provenance_mut(access.offset),
        };
        // Of several views with the same strides, the one with the highest offset prefetches for the rest.
        let is_ahead = |other: &Access| {
            other.buffer == access.buffer && other.strides == access.strides && other.offset > access.offset
        };
        let is_stream =
            access.buffer.is_some() && !access.strides.contains(&0) && !kernel.accesses.iter().any(is_ahead);
        let memory = |access: &Access| access.buffer.map(|buffer| buffers[buffer].addr());
        let is_written =
            kernel.stores.iter().any(|store| memory(&kernel.accesses[store.access]) == memory(access));
        let reach: isize = kernel
            .shape
            .iter()
            .zip(&access.strides)
            .map(|(&len, &stride)| (len as isize - 1) * stride.max(0))
            .sum();
        let readable_end = if is_written || access.buffer.is_none() {
            0
        } else {
            start.addr() + (reach as usize + 1) * size
        };
        Walk { has_buffer: access.buffer.is_some(), is_stream, readable_end, ..Walk::over(start, size, axes) }
    }

    /// A walk over dense or strided elements in scratch memory.
    #[inline]
    pub fn over(start: *mut u8, size: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Walk {
        let mut outer = collapse(axes);
        let run = outer.pop().unwrap_or((1, 0));
        let cursor = Cell::new(Cursor { first: 0, start, rows_left: outer.last().map_or(1, |axis| axis.0) });
        Walk {
            start,
            size,
            has_buffer: true,
            run,
            outer,
            is_stream: false,
            readable_end: 0,
            is_non_temporal: false,
            cursor,
        }
    }

    /// A walk along `axes` from the element at `index` of this one.
    pub fn branch(&self, index: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Walk {
        Walk {
            has_buffer: self.has_buffer,
            is_stream: self.is_stream,
            readable_end: self.readable_end,
            ..Walk::over(self.locate(index).0, self.size, axes)
        }
    }

    /// Redirects each walk that reads one short row repeatedly to a copy of many such rows, which blocks can read in
    /// place. Returns the copies, which must outlive the walks.
    ///
    /// # Safety
    /// The rows must be readable.
    #[inline]
    pub unsafe fn lengthen_all(walks: &mut [Walk], kernel: &FusedKernel) -> Vec<Scratch> {
        let read = walks.iter_mut().enumerate().filter(|(access, _)| !kernel.is_stored(*access));
        // SAFETY: the caller's promise.
        read.filter_map(|(_, walk)| unsafe { walk.lengthen() }).collect()
    }

    /// # Safety
    /// As for [`lengthen_all`](Self::lengthen_all).
    unsafe fn lengthen(&mut self) -> Option<Scratch> {
        let (&[(repeats, 0)], (row, col_stride)) = (&self.outer[..], self.run) else { return None };
        // If the copy is a whole number of chunks, no block ends in a partial chunk.
        let rows = (LONG_ROW / 2).div_ceil(row);
        let whole = rows.next_multiple_of(CHUNK >> row.trailing_zeros().min(CHUNK.ilog2()));
        let rows = if whole * row <= LONG_ROW { whole } else { rows };
        if !self.has_buffer || rows == 1 || repeats < MIN_COPY_READS * rows {
            return None;
        }
        // The copy only saves time, so the walk can do without it.
        let copy = Scratch::new(rows * row * self.size).ok()?;
        let rect = Rect { start: self.start, rows, cols: row, row_stride: 0, col_stride };
        // SAFETY: the caller's promise.
        unsafe { moves::gather(&rect, self.size, copy.start) };
        *self = Walk::over(copy.start, self.size, [(repeats.div_ceil(rows), 0), (rows * row, 1)]);
        Some(copy)
    }

    /// Marks a kernel's outputs for non-temporal stores where those pay, and returns whether any is marked. If so, no
    /// element may be written twice, and each thread must end with [`non_temporal::finish`].
    pub fn stream_all(walks: &mut [Walk], kernel: &FusedKernel, buffers: &[*mut u8]) -> bool {
        let memory = |access: usize| kernel.accesses[access].buffer.map(|buffer| buffers[buffer]);
        for &Store { access, .. } in &kernel.stores {
            let walk = &mut walks[access];
            let len = walk.outer.iter().map(|axis| axis.0).product::<usize>() * walk.run.0;
            // What is overwritten in place has been read into the cache anyway.
            walk.is_non_temporal = non_temporal::pays(len * walk.size)
                && matches!(walk.run, (LONG_ROW.., 1))
                && (0..kernel.accesses.len()).all(|other| other == access || memory(other) != memory(access));
        }
        walks.iter().any(|walk| walk.is_non_temporal)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the first element of `range` is, if the elements are whole chunks that run backwards from there.
    #[inline(always)]
    pub fn reversed(&self, range: &Range<usize>) -> Option<Source> {
        if self.run.1 != -1 || !self.has_buffer || !range.len().is_multiple_of(CHUNK) {
            return None;
        }
        let (start, cols_left, _) = self.locate(range.start);
        (cols_left >= range.len()).then_some(Source { start, step: CHUNK * self.size })
    }

    /// The length and stride of the walk's innermost axis.
    pub fn run(&self) -> (usize, isize) {
        self.run
    }

    /// If the walk is worth prefetching, returns the address `distance` elements after the one at `index`, and the
    /// walk's direction.
    #[inline]
    pub fn ahead(&self, index: usize, distance: usize) -> Option<(*const u8, isize)> {
        let (len, stride) = self.run;
        if !self.is_stream || self.is_non_temporal || stride.abs() != 1 || len < MIN_STREAM_RUN {
            return None;
        }
        let (start, cols_left, _) = self.locate(index);
        let steps = match self.outer.last() {
            // With short runs, the next run is prefetched instead.
            Some(&(_, row_stride)) if len <= distance => row_stride,
            Some(&(_, row_stride)) if cols_left <= distance => {
                row_stride + (distance as isize - len as isize) * stride
            }
            _ => distance as isize * stride,
        };
        Some((start.wrapping_offset(steps * self.size as isize), stride))
    }

    #[inline]
    fn unit(&self) -> isize {
        if self.has_buffer { self.size as isize } else { 1 }
    }

    /// The address of the element at `index`, and how many are left in its run and in the next axis.
    #[inline(always)]
    pub fn locate(&self, index: usize) -> (*mut u8, usize, usize) {
        let (len, stride) = self.run;
        if index.wrapping_sub(self.cursor.get().first) >= len {
            self.seek(index);
        }
        let Cursor { first, start, rows_left } = self.cursor.get();
        (
            start.wrapping_offset((index - first) as isize * stride * self.unit()),
            len - (index - first),
            rows_left,
        )
    }

    /// Moves the cursor to the run that holds `index`.
    #[inline(never)]
    fn seek(&self, index: usize) {
        let (len, cursor) = (self.run.0, self.cursor.get());
        if let Some(&(_, stride)) =
            self.outer.last().filter(|_| cursor.rows_left > 1 && index.wrapping_sub(cursor.first + len) < len)
        {
            let start = cursor.start.wrapping_offset(stride * self.unit());
            return self.cursor.set(Cursor {
                first: cursor.first + len,
                start,
                rows_left: cursor.rows_left - 1,
            });
        }
        let mut rest = index / len;
        let (first, mut position, mut rows_left) = (rest * len, 0, None);
        for &(len, stride) in self.outer.iter().rev() {
            let along;
            (rest, along) = if rest < len { (0, rest) } else { (rest / len, rest % len) };
            position += along as isize * stride;
            rows_left.get_or_insert(len - along);
        }
        self.cursor.set(Cursor {
            first,
            start: self.start.wrapping_offset(position * self.unit()),
            rows_left: rows_left.unwrap_or(1),
        });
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
            let (rows, cols) =
                if whole_rows { (rows_left.min(wanted / len), len) } else { (1, cols_left.min(wanted)) };
            visit(&Rect { start, rows, cols, row_stride, col_stride }, index - range.start);
            index += rows * cols;
        }
    }

    /// Where the elements of `range` are, if they are whole chunks in order that a loop may write.
    #[inline(always)]
    pub fn dense(&self, range: &Range<usize>) -> Option<*mut u8> {
        (range.len().is_multiple_of(CHUNK) && !self.is_non_temporal).then(|| self.in_order(range))?
    }

    /// The elements of `range` where they lie, if they are in order and their last chunk may be read.
    #[inline(always)]
    pub fn in_place(&self, range: &Range<usize>) -> Option<Source> {
        let (start, whole) = (self.in_order(range)?, range.len().next_multiple_of(CHUNK));
        let is_readable = whole == range.len()
            || (range.len() > 1 && start.addr() + whole * self.size <= self.readable_end);
        is_readable.then_some(Source { start, step: CHUNK * self.size })
    }

    #[inline(always)]
    fn in_order(&self, range: &Range<usize>) -> Option<*mut u8> {
        if self.run.1 != 1 || !self.has_buffer {
            return None;
        }
        let (start, cols_left, _) = self.locate(range.start);
        (cols_left >= range.len()).then_some(start)
    }

    /// Makes the elements of `range` available to loops, in place if possible or else at `spare`.
    ///
    /// # Safety
    /// The elements must be readable, and `spare` initialised for whole chunks that cover them.
    #[inline(always)]
    pub unsafe fn read(&self, range: Range<usize>, spare: *mut u8) -> Source {
        // SAFETY: the caller's promise.
        self.in_place(&range).unwrap_or_else(|| unsafe { self.gather(range, spare) })
    }

    /// # Safety
    /// As for [`read`](Self::read).
    #[inline(never)]
    unsafe fn gather(&self, range: Range<usize>, spare: *mut u8) -> Source {
        let step = CHUNK * self.size;
        let fill = if self.has_buffer { moves::gather } else { moves::count };
        if self.run.1 == 0 || range.len() == 1 {
            let (start, cols_left, _) = self.locate(range.start);
            if cols_left >= range.len() {
                // SAFETY: the caller's promise.
                unsafe { fill(&Rect::splat(start), self.size, spare) };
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
    /// The elements must be writable, and `source` must have as many.
    #[inline(never)]
    pub unsafe fn write(&self, range: Range<usize>, source: Source) {
        let scatter = if self.is_non_temporal { non_temporal::scatter } else { moves::scatter };
        if source.step > 0 {
            return self.for_each_rect(range, |rect, done| {
                // SAFETY: the caller's promise.
                unsafe { scatter(source.start.add(done * self.size), self.size, rect) }
            });
        }
        for start in range.clone().step_by(CHUNK) {
            // SAFETY: the caller's promise; the source is one chunk of equal elements.
            self.for_each_rect(start..range.end.min(start + CHUNK), |rect, _| unsafe {
                scatter(source.start, self.size, rect)
            });
        }
    }
}
