//! Runs one operation at a time over the whole of a short array, with no kernel to plan first.

use super::interp::machine::fill;
use super::interp::walk::Walk;
use super::memory::scratch::{STAGGER, Scratch};
use super::reduce::native::{DenseRows, Native};
use super::reduce::tasks::NATIVE_BLOCK;
use super::simd::chunks::{CHUNK, Source};
use super::simd::find_loop;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Function;
use crate::layout::Layout;
use crate::op::Op;

/// Elements in row-major order, of a type that is neither half nor complex.
#[derive(Clone, Copy)]
pub(crate) struct Elements {
    source: Source,
    dtype: DType,
    /// The bit of the register that they take up, or 0 if they lie elsewhere.
    register: u64,
}

impl Elements {
    /// A buffer's elements, read in place.
    #[inline]
    pub fn at(start: *const u8, dtype: DType) -> Elements {
        Elements { source: Source { start, step: CHUNK * dtype.size() }, dtype, register: 0 }
    }

    /// Whether all elements are equal, so that one chunk stands for them.
    pub fn is_uniform(&self) -> bool {
        self.source.step == 0
    }
}

/// Registers that each hold a whole array.
pub(crate) struct Direct {
    scratch: Scratch,
    register_bytes: usize,
    /// A bit for each register that is free.
    free: u64,
}

impl Direct {
    /// The most registers, and the longest rows that are reduced in the same order as by a kernel.
    pub const MAX_REGISTERS: usize = 63;
    pub const MAX_AXIS_LEN: usize = NATIVE_BLOCK;

    /// `count` registers of `len` elements.
    #[inline]
    pub fn new(count: usize, len: usize) -> Result<Direct> {
        let register_bytes = len.next_multiple_of(CHUNK) * 8 + STAGGER;
        Ok(Direct { scratch: Scratch::new(count * register_bytes)?, register_bytes, free: (1 << count) - 1 })
    }

    /// Whether [`reduce`](Self::reduce) has a loop for this combining function.
    pub fn can_reduce(combine: &Function) -> bool {
        combine.results.len() == 1 && Native::of(combine).is_some()
    }

    /// A register, and the elements that it will hold.
    #[inline]
    fn take(&mut self, dtype: DType) -> (*mut u8, Elements) {
        assert!(self.free != 0, "there are too few registers");
        let index = self.free.trailing_zeros();
        self.free &= !(1 << index);
        let start = self.scratch.start.wrapping_add(index as usize * self.register_bytes);
        (start, Elements { register: 1 << index, ..Elements::at(start, dtype) })
    }

    /// Frees the register of elements that will not be used again.
    #[inline]
    pub fn release(&mut self, elements: Elements) {
        self.free |= elements.register;
    }

    #[inline]
    pub fn scalar(&mut self, dtype: DType, bits: u64) -> Elements {
        let (start, mut elements) = self.take(dtype);
        // SAFETY: a register has room for a chunk.
        unsafe { fill(start, dtype.size(), bits) };
        elements.source.step = 0;
        elements
    }

    /// The `len` elements that a layout reaches in `whole`, or without a layout its first `len`. They may be read in
    /// place, so they are valid only for as long as `whole` is.
    ///
    /// # Safety
    /// They must be readable, and fit a register.
    #[inline]
    pub unsafe fn view(&mut self, whole: Elements, layout: Option<&Layout>, len: usize) -> Elements {
        let (dtype, size) = (whole.dtype, whole.dtype.size());
        let start = whole.source.start.wrapping_add(layout.map_or(0, |layout| layout.offset * size));
        let strided = layout.filter(|layout| !layout.is_standard());
        match strided {
            _ if whole.is_uniform() => return Elements { register: 0, ..whole },
            // Loops read whole chunks.
            None if len >= CHUNK || (whole.register != 0 && layout.is_none()) => {
                return Elements::at(start, dtype);
            }
            _ => {}
        }
        let (to, mut elements) = self.take(dtype);
        // SAFETY: the caller's promise.
        unsafe {
            match strided {
                None => to.copy_from_nonoverlapping(start, len * size),
                Some(layout) => {
                    elements.source = Walk::over(start.cast_mut(), size, layout.axes()).read(0..len, to)
                }
            }
        }
        elements
    }

    /// `len` elements in a register of their own.
    ///
    /// # Safety
    /// There must be as many, and they must fit a register.
    #[inline]
    pub unsafe fn copy(&mut self, elements: Elements, len: usize) -> Elements {
        let (to, mut copy) = self.take(elements.dtype);
        let len = if elements.is_uniform() { CHUNK } else { len };
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(elements.source.start, len * elements.dtype.size()) };
        copy.source.step = elements.source.step;
        copy
    }

    /// `len` results of an operation. Arguments past its arity repeat the first.
    ///
    /// # Safety
    /// The arguments must be [views](Self::view) of as many elements or scalars, of types that it takes.
    #[inline]
    pub unsafe fn apply(&mut self, op: Op, dtype: DType, args: &[Elements; 3], len: usize) -> Elements {
        let ((to, mut result), run) = (self.take(dtype), find_loop(op, args[0].dtype, dtype));
        let run_from = |first: usize, len: usize| {
            let at = |arg: &Elements| Source {
                start: arg.source.start.wrapping_add(first * arg.source.step / CHUNK),
                ..arg.source
            };
            let sources = [at(&args[0]), at(&args[1]), at(&args[2])];
            // SAFETY: the caller's promise; the result's register is no argument's.
            unsafe {
                run(
                    std::slice::from_raw_parts_mut(to.add(first * dtype.size()).cast(), len * dtype.size()),
                    &sources.into(),
                )
            }
        };
        if args.iter().all(Elements::is_uniform) {
            result.source.step = 0;
        }
        if result.is_uniform() || len <= CHUNK {
            run_from(0, CHUNK);
        } else {
            run_from(0, len / CHUNK * CHUNK);
            // The last chunk reaches back into the one before.
            if !len.is_multiple_of(CHUNK) {
                run_from(len - CHUNK, CHUNK);
            }
        }
        result
    }

    /// The total of each of `rows` rows of `cols` elements.
    ///
    /// # Safety
    /// There must be as many, not uniform, of the type of a function that it [can reduce](Self::can_reduce) by.
    #[inline]
    pub unsafe fn reduce(
        &mut self,
        combine: &Function,
        identity: u64,
        elements: Elements,
        [rows, cols]: [usize; 2],
    ) -> Elements {
        let (identity, (to, totals)) = (self.scalar(elements.dtype, identity), self.take(elements.dtype));
        let (start, elements) = (identity.source.start, elements.source.start);
        let input = DenseRows { elements, rows, cols, start, start_step: 0, ends: to };
        let native = Native::of(combine).expect("it can reduce");
        // SAFETY: the caller's promise; there are no more totals than elements.
        unsafe {
            (native.reduce)(std::slice::from_raw_parts_mut(to.cast(), rows * totals.dtype.size()), &input)
        };
        self.release(identity);
        totals
    }

    /// Stores `len` elements at a layout's positions from `start`, or without a layout contiguously.
    ///
    /// # Safety
    /// There must be as many, in a register, and their places must be writable.
    #[inline]
    pub unsafe fn store(&self, elements: Elements, len: usize, start: *mut u8, layout: Option<&Layout>) {
        let size = elements.dtype.size();
        let start = start.wrapping_add(layout.map_or(0, |layout| layout.offset * size));
        // SAFETY: the caller's promise.
        unsafe {
            match layout.filter(|layout| !layout.is_standard()) {
                None if !elements.is_uniform() || len <= CHUNK => {
                    start.copy_from_nonoverlapping(elements.source.start, len * size)
                }
                None => Walk::over(start, size, [(len, 1)]).write(0..len, elements.source),
                Some(layout) => Walk::over(start, size, layout.axes()).write(0..len, elements.source),
            }
        }
    }
}
