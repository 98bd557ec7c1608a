//! Keeps memory busy while a block is being computed.
//!
//! The interpreter touches memory only in a block's first and last steps. So its slowest loops also ask
//! for the next block's cache lines as they go, and the two overlap as they would in one fused loop.

use std::ops::Range;

use smallvec::SmallVec;

use super::walk::Walk;
use crate::backend::host::simd::chunks::{CHUNK, Stream};

/// How many elements ahead to look, with blocks of `block`. A chain uses what it fetches at once.
pub(crate) fn ahead(block: usize, is_chain: bool) -> usize {
    if is_chain { 1024 } else { block.max(1024) }
}

/// By default it does nothing, which suits arrays small enough to be in the cache.
#[derive(Default)]
pub(crate) struct Lookahead {
    /// How many elements ahead to look.
    distance: usize,
    /// How many streams a block's loops can take.
    capacity: usize,
    /// What no loop has been given yet.
    streams: SmallVec<[Stream; 8]>,
}

impl Lookahead {
    pub fn new(distance: usize, capacity: usize) -> Lookahead {
        Lookahead { distance, capacity, streams: SmallVec::new() }
    }

    /// Prepares to fetch the block that lies a fixed distance after `block`.
    #[inline]
    pub fn aim(&mut self, walks: &[Walk], block: &Range<usize>) {
        if self.distance == 0 {
            return;
        }
        self.streams.clear();
        for walk in walks.iter().rev() {
            if let Some((next, direction)) = walk.ahead(block.start, self.distance) {
                self.streams.push(Stream { next, step: direction * (CHUNK * walk.size()) as isize });
            }
        }
        // With loops to spare, halves of streams keep memory busy during more of them.
        let (count, capacity) = (self.streams.len(), self.capacity);
        for _ in (1..=2).filter(|halvings| count << halvings <= capacity) {
            for index in 0..self.streams.len() {
                let Stream { next, step } = self.streams[index];
                let (step, chunks) = (step >> 1, block.len().div_ceil(CHUNK) as isize);
                self.streams[index] = Stream { next: next.wrapping_offset(step * chunks), step };
                self.streams.push(Stream { next, step });
            }
        }
    }

    /// Up to `count` streams for a loop to fetch.
    #[inline]
    pub fn take<const N: usize>(&mut self, count: u8) -> [Stream; N] {
        std::array::from_fn(|k| {
            if k < count.into() { self.streams.pop() } else { None }.unwrap_or(Stream::NONE)
        })
    }

    /// Leaves what has not been taken to the loops of another machine.
    #[inline]
    pub fn pass_to(&mut self, other: &mut Lookahead) {
        other.streams.clear();
        while let Some(stream) = self.streams.pop() {
            other.streams.push(stream);
        }
    }
}
