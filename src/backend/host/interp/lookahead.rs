//! Prefetches a later block's memory while the current block is being computed.
//!
//! The interpreter touches main memory only in a block's first and last steps. So its slowest loops also prefetch the
//! next block's cache lines as they go, and memory traffic overlaps with arithmetic as it would in one fused loop.

use std::ops::Range;

use smallvec::SmallVec;

use super::walk::Walk;
use crate::backend::host::simd::chunks::{CHUNK, Stream};

/// The fewest elements to prefetch ahead, so that memory has time to arrive.
const MIN_DISTANCE: usize = 1024;

/// How many elements ahead to prefetch, with blocks of `block` elements. A chain is a single loop that uses what it
/// fetches at once, so it need not look a whole block ahead.
pub(crate) fn ahead(block: usize, is_chain: bool) -> usize {
    if is_chain { MIN_DISTANCE } else { block.max(MIN_DISTANCE) }
}

/// The streams of memory that a block's loops should prefetch. The default has none, which suits arrays small enough to
/// be in the cache.
#[derive(Default)]
pub(crate) struct Lookahead {
    /// How many elements ahead to look.
    distance: usize,
    /// How many streams a block's loops can take.
    capacity: usize,
    /// The streams that no loop has been given yet.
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
        // If there are more loops than streams, the streams are halved, so that more of the loops prefetch.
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

    /// Hands the remaining streams to the loops of another machine.
    #[inline]
    pub fn pass_to(&mut self, other: &mut Lookahead) {
        other.streams.clear();
        while let Some(stream) = self.streams.pop() {
            other.streams.push(stream);
        }
    }
}
