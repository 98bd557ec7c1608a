//! Runs a tree of operations on short arrays, with no kernel to plan first.

use std::ops::Range;

use smallvec::SmallVec;

use super::interp::machine::fill;
use super::interp::walk::Walk;
use super::memory::scratch::{STAGGER, Scratch};
use super::simd::chunks::{CHUNK, Loop, Source};
use super::simd::{cast, find_loop};
use super::{COUNTERS, DenseFold};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::layout::Layout;
use crate::op::Op;

/// Elements that go through all steps together, and so stay in the first-level cache.
const BLOCK: usize = 2048;
/// For fewer elements, copying them all to whole chunks is quicker than a second pass for the last few.
const MIN_IN_PLACE: usize = 8 * CHUNK;

/// The result of a step of an [`Immediate`]. Only one later step may use it.
#[derive(Clone, Copy)]
pub(crate) struct Elements {
    dtype: DType,
    step: u8,
    register: u8,
}

enum Action<'a> {
    Fill(u64),
    /// Stored elements, in order or through a layout.
    Read(*mut u8, Option<&'a Layout>),
    Reduction(DenseFold),
    Apply(Loop, [u8; 3]),
}

struct Step<'a> {
    action: Action<'a>,
    result: Elements,
    /// Where its elements of the current block are.
    source: Source,
}

/// Steps on types that are not half or complex. Fewer than 64 results may wait to be used at a time.
#[derive(Default)]
pub(crate) struct Immediate<'a> {
    steps: SmallVec<[Step<'a>; 10]>,
    /// A bit for each register that holds a result, and for each that ever did.
    taken: u64,
    used: u64,
    /// The working memory that the most demanding reduction needs.
    spare_bytes: usize,
}

impl<'a> Immediate<'a> {
    #[inline(always)]
    fn push(&mut self, action: Action<'a>, dtype: DType) -> Elements {
        let result =
            Elements { dtype, step: self.steps.len() as u8, register: self.taken.trailing_ones() as u8 };
        self.taken |= 1 << result.register;
        self.used |= self.taken;
        self.steps.push(Step { action, result, source: Source::UNSET });
        result
    }

    #[inline]
    pub fn scalar(&mut self, scalar: &Scalar) -> Elements {
        self.push(Action::Fill(scalar.parts[0]), scalar.dtype)
    }

    #[inline]
    pub fn read(&mut self, start: *mut u8, dtype: DType, layout: Option<&'a Layout>) -> Elements {
        self.push(Action::Read(start, layout), dtype)
    }

    #[inline]
    pub fn reduce(&mut self, reduction: DenseFold, dtype: DType) -> Elements {
        self.spare_bytes = self.spare_bytes.max(reduction.spare_bytes(BLOCK));
        self.push(Action::Reduction(reduction), dtype)
    }

    /// Applies `op`, or with none copies the first argument.
    #[inline]
    pub fn apply(&mut self, op: Option<Op>, dtype: DType, args: [Elements; 3]) -> Elements {
        let run = op.map_or_else(|| cast::copy(dtype.size()), |op| find_loop(op, args[0].dtype, dtype));
        let result = self.push(Action::Apply(run, args.map(|arg| arg.step)), dtype);
        // Only now, because a loop's output may not overlap its arguments.
        args.iter().for_each(|arg| self.taken &= !(1 << arg.register));
        result
    }

    /// Stores the first `len` results of the last step, which computes them, at `output`.
    ///
    /// # Safety
    /// What the steps read must have as many, of the types that their operations take. `output` must have
    /// room for them, and be apart from all of that but what is read in order.
    #[inline]
    pub unsafe fn run(&mut self, len: usize, output: *mut u8) -> Result<()> {
        COUNTERS.launches.add(1);
        let register_bytes = len.min(BLOCK).next_multiple_of(CHUNK) * 8 + STAGGER;
        let scratch = Scratch::new(self.spare_bytes + self.used.count_ones() as usize * register_bytes)?;
        let mut start = 0;
        while start < len {
            let left = (len - start).min(BLOCK);
            let end = start + if left < MIN_IN_PLACE { left } else { left / CHUNK * CHUNK };
            // SAFETY: the caller's promise; each register has room for a block.
            unsafe { self.run_block(start..end, &scratch, register_bytes, output) };
            start = end;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline]
    unsafe fn run_block(
        &mut self,
        block: Range<usize>,
        scratch: &Scratch,
        register_bytes: usize,
        output: *mut u8,
    ) {
        let (steps, padded) = (&mut self.steps[..], block.len().next_multiple_of(CHUNK));
        let (last, is_whole) = (steps.len() - 1, padded == block.len());
        let bytes = |elements: usize, step: &Step<'_>| elements * step.result.dtype.size();
        let output = output.wrapping_add(bytes(block.start, &steps[last]));
        for index in 0..=last {
            let step = &steps[index];
            let (size, register) = (bytes(1, step), usize::from(step.result.register));
            let own = scratch.start.wrapping_add(self.spare_bytes + register * register_bytes);
            let to = if index == last && is_whole { output } else { own };
            let dense = |start: *mut u8| Source { start, step: CHUNK * size };
            // SAFETY: the caller's promise; loops take whole chunks, and never write over their arguments.
            steps[index].source = unsafe {
                match step.action {
                    Action::Fill(bits) => {
                        fill(own, size, bits);
                        Source { start: own, step: 0 }
                    }
                    Action::Read(start, None) if is_whole => dense(start.add(block.start * size)),
                    Action::Read(start, None) => {
                        own.copy_from_nonoverlapping(start.add(block.start * size), block.len() * size);
                        dense(own)
                    }
                    Action::Read(start, Some(layout)) => {
                        Walk::over(start.add(layout.offset * size), size, layout.axes())
                            .read(block.clone(), own)
                    }
                    Action::Reduction(ref reduction) => {
                        reduction.run(block.clone(), to, scratch.start);
                        dense(to)
                    }
                    Action::Apply(run, args) => {
                        let args = args.map(|arg| steps[usize::from(arg)].source);
                        let to = if args.iter().any(|arg| arg.start == to) { own } else { to };
                        run(std::slice::from_raw_parts_mut(to.cast(), padded * size), &args.into());
                        dense(to)
                    }
                }
            };
        }
        if steps[last].source.start != output {
            // SAFETY: the caller's promise; the results are in a register.
            unsafe {
                output.copy_from_nonoverlapping(steps[last].source.start, bytes(block.len(), &steps[last]))
            };
        }
    }
}
