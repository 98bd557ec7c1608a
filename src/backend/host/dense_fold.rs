//! Folds the rows of a small dense array in one loop, with no kernel to build first.
//!
//! Rows are cut just as `lanes` cuts them, so results have the same bits either way.

use super::lanes::{NATIVE_BLOCK, NATIVE_SEGMENT};
use super::loops::CHUNK;
use super::machine::fill;
use super::native::{Native, Rows};
use crate::kernel::Function;

pub(crate) struct DenseFold {
    native: Native,
    identity: u64,
    /// Bytes per element.
    size: usize,
}

impl DenseFold {
    /// Beyond this many elements, more threads gain more than planning costs.
    pub const MAX_LEN: usize = 2 * NATIVE_SEGMENT;

    /// For a state that is one element, if there is a loop that combines it.
    #[inline]
    pub fn new(combine: &Function, identity: u64) -> Option<DenseFold> {
        let [result] = combine.results[..] else { return None };
        Some(DenseFold { native: Native::of(combine)?, identity, size: combine.code.dtype(result).size() })
    }

    /// # Safety
    /// `elements` must lead to `rows * cols` elements, at most [`MAX_LEN`](Self::MAX_LEN), and `output` to
    /// room for `rows` others.
    pub unsafe fn run(&self, elements: *const u8, rows: usize, cols: usize, output: *mut u8) {
        // SAFETY: the caller's promise; `fill` writes one chunk, and a row has no more pieces than totals.
        unsafe {
            if cols <= NATIVE_BLOCK {
                let mut identity = std::mem::MaybeUninit::<[u64; CHUNK]>::uninit();
                fill(identity.as_mut_ptr().cast(), self.size, self.identity);
                let input = Rows {
                    elements,
                    rows,
                    cols,
                    start: identity.as_ptr().cast(),
                    start_step: 0,
                    ends: output,
                };
                return (self.native.fold)(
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
                    self.run(from, 1, step.min(cols - first), totals.add(index * self.size));
                }
                self.run(totals, 1, cols.div_ceil(step), output.add(row * self.size));
            }
        }
    }
}
