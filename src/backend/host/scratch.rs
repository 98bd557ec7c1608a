//! Working memory for loops.

use std::cell::RefCell;

/// Room to leave between vectors: an odd number of cache lines keeps them from competing for cache sets.
pub(super) const STAGGER: usize = 320;

/// How much working memory a thread keeps between kernels.
const MAX_FREE_SCRATCH: usize = 16 << 20;

/// Initialised, cache-line-aligned working memory, reused by its thread.
pub(super) struct Scratch {
    bytes: Vec<u8>,
    pub start: *mut u8,
}

thread_local! {
    static FREE_SCRATCH: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

impl Scratch {
    #[inline]
    pub fn new(len: usize) -> Scratch {
        let take = |free: &mut Vec<Vec<u8>>| {
            Some(free.remove(free.iter().rposition(|bytes| bytes.len() >= len + 64)?))
        };
        let reused = FREE_SCRATCH.try_with(|free| take(&mut free.borrow_mut())).ok().flatten();
        let mut bytes = reused.unwrap_or_else(|| vec![0; (len + 64).next_power_of_two().max(64 << 10)]);
        let start = bytes.as_mut_ptr();
        Scratch { bytes, start: start.wrapping_add(start.align_offset(64)) }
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
