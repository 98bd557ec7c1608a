//! Working memory for loops.

use std::cell::RefCell;

use super::buffer::with_retry;
use crate::error::Result;
use crate::memory::size_class;

/// Room to leave between vectors: an odd number of cache lines keeps them from competing for cache sets.
pub(crate) const STAGGER: usize = 320;

/// Smaller requests are rounded up to this, so that they can all reuse each other's memory.
const MIN_SCRATCH: usize = 64 << 10;

/// How much working memory a thread keeps between kernels.
const MAX_FREE_SCRATCH: usize = 16 << 20;

/// Initialised, cache-line-aligned working memory, reused by its thread.
pub(crate) struct Scratch {
    bytes: Vec<u8>,
    pub start: *mut u8,
}

thread_local! {
    static FREE_SCRATCH: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

impl Scratch {
    #[inline]
    pub fn new(len: usize) -> Result<Scratch> {
        let take = |free: &mut Vec<Vec<u8>>| {
            Some(free.remove(free.iter().rposition(|bytes| bytes.len() >= len + 64)?))
        };
        let reused = FREE_SCRATCH.try_with(|free| take(&mut free.borrow_mut())).ok().flatten();
        let fresh = || bytemuck::try_zeroed_vec(size_class((len + 64).max(MIN_SCRATCH))?).ok();
        let mut bytes = reused.map_or_else(|| with_retry(len, 1, fresh), Ok)?;
        let start = bytes.as_mut_ptr();
        Ok(Scratch { bytes, start: start.wrapping_add(start.align_offset(64)) })
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        _ = FREE_SCRATCH.try_with(|free| {
            let mut free = free.borrow_mut();
            free.push(std::mem::take(&mut self.bytes));
            while free.iter().map(Vec::len).sum::<usize>() > MAX_FREE_SCRATCH {
                free.remove(0);
            }
        });
    }
}
