//! Runs operations on short dense arrays one at a time, with no kernel to build first.

use super::loops::{self, CHUNK, Source};
use super::machine::fill;
use super::scratch::{STAGGER, Scratch};
use super::{COUNTERS, DenseFold};
use crate::dtype::{DType, Scalar};
use crate::op::Op;

/// Elements that an [`Immediate`] has made or been given.
#[derive(Clone, Copy)]
pub(crate) struct Elements {
    source: Source,
    dtype: DType,
}

/// Numbered slots of scratch memory, each for `len` elements of a type that is not half or complex.
pub(crate) struct Immediate {
    len: usize,
    slot_bytes: usize,
    scratch: Scratch,
}

impl Immediate {
    #[inline]
    pub fn new(len: usize, slots: usize) -> Immediate {
        let slot_bytes = len.next_multiple_of(CHUNK) * 8 + STAGGER;
        Immediate { len, slot_bytes, scratch: Scratch::new(slots * slot_bytes) }
    }

    #[inline]
    fn slot(&self, slot: usize) -> *mut u8 {
        self.scratch.start.wrapping_add(slot * self.slot_bytes)
    }

    /// # Safety
    /// The slot must exist.
    #[inline]
    pub unsafe fn scalar(&self, scalar: &Scalar, slot: usize) -> Elements {
        // SAFETY: the caller's promise.
        unsafe { fill(self.slot(slot), scalar.dtype.size(), scalar.parts[0]) };
        Elements { source: Source { start: self.slot(slot), step: 0 }, dtype: scalar.dtype }
    }

    /// # Safety
    /// The slot must exist, and `start` stay readable for `len` elements.
    #[inline]
    pub unsafe fn input(&self, mut start: *const u8, dtype: DType, slot: usize) -> Elements {
        if !self.len.is_multiple_of(CHUNK) {
            // SAFETY: the caller's promise.
            unsafe { self.slot(slot).copy_from_nonoverlapping(start, self.len * dtype.size()) };
            start = self.slot(slot);
        }
        Elements { source: Source { start, step: CHUNK * dtype.size() }, dtype }
    }

    /// # Safety
    /// The slot must exist and hold none of `args`, which must be of the types that `op` takes.
    #[inline]
    pub unsafe fn apply(&self, op: Op, dtype: DType, args: &[Elements; 3], slot: usize) -> Elements {
        // SAFETY: the caller's promise.
        unsafe { self.run(op, dtype, args, self.slot(slot)) };
        Elements { source: Source { start: self.slot(slot), step: CHUNK * dtype.size() }, dtype }
    }

    /// Folds as many rows of `cols` elements.
    ///
    /// # Safety
    /// The slot must exist, and the elements suit [`DenseFold::run`].
    #[inline]
    pub unsafe fn fold(
        &self,
        fold: &DenseFold,
        start: *const u8,
        cols: usize,
        dtype: DType,
        slot: usize,
    ) -> Elements {
        // SAFETY: the caller's promise.
        unsafe { fold.run(start, self.len, cols, self.slot(slot)) };
        Elements { source: Source { start: self.slot(slot), step: CHUNK * dtype.size() }, dtype }
    }

    /// Applies the last operation, and stores its result at `output`, which may be an input.
    ///
    /// # Safety
    /// As for [`apply`](Self::apply) with slot 0, and `output` must be writable for `len` elements.
    #[inline]
    pub unsafe fn finish(&self, op: Op, dtype: DType, args: &[Elements; 3], output: *mut u8) {
        COUNTERS.launches.add(1);
        // SAFETY: the caller's promise; the loop writes whole chunks, and never over its arguments.
        unsafe {
            if self.len.is_multiple_of(CHUNK) && args.iter().all(|arg| arg.source.start != output) {
                self.run(op, dtype, args, output);
            } else {
                self.run(op, dtype, args, self.slot(0));
                output.copy_from_nonoverlapping(self.slot(0), self.len * dtype.size());
            }
        }
    }

    /// # Safety
    /// As for any loop, over `len` elements rounded up to whole chunks.
    #[inline]
    unsafe fn run(&self, op: Op, dtype: DType, [a, b, c]: &[Elements; 3], output: *mut u8) {
        let bytes = self.len.next_multiple_of(CHUNK) * dtype.size();
        // SAFETY: the caller's promise.
        unsafe {
            loops::find(op, a.dtype, dtype)(
                std::slice::from_raw_parts_mut(output.cast(), bytes),
                &[a.source, b.source, c.source].into(),
            )
        }
    }
}
