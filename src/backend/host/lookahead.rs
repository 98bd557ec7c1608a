//! Keeps memory busy while a block is being computed.
//!
//! The interpreter touches memory only in a block's first and last steps. Asking for a later block's
//! cache lines a few at a time, between the steps, makes the two overlap as they would in one loop.

use std::ops::Range;

use smallvec::SmallVec;

use super::simd::prefetch;
use super::walk::Walk;

const LINE: isize = 64;

struct Stream {
    next: *const u8,
    /// One line forwards or backwards.
    step: isize,
    /// Lines left for this block, and lines per unit of effort.
    left: u32,
    rate: u32,
}

/// By default it does nothing, which suits arrays small enough to be in the cache.
#[derive(Default)]
pub(super) struct Lookahead {
    /// The effort of all of a block's steps.
    effort: u32,
    /// `65536 / effort`, since dividing for every block would show.
    share: u32,
    streams: SmallVec<[Stream; 6]>,
}

impl Lookahead {
    pub fn new(effort: u32) -> Lookahead {
        Lookahead { effort: if crate::tune("DIST", 1024) == 0 { 0 } else { effort.max(1) }, share: 65536 / effort.max(1), streams: SmallVec::new() }
    }

    /// Prepares to fetch the block that lies a fixed distance after `block`.
    #[inline]
    pub fn aim(&mut self, walks: &[Walk], block: &Range<usize>) {
        if self.effort == 0 {
            return;
        }
        // Without arithmetic to hide behind, the previous block's lines are all still to fetch.
        self.advance(self.effort);
        self.streams.clear();
        static D: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| crate::tune("DIST", 1024));
        for walk in walks {
            if let Some((next, direction)) = walk.ahead(block.start, *D) {
                let left = (block.len() * walk.size()).div_ceil(LINE as usize) as u32;
                self.streams.push(Stream { next, step: LINE * direction, left, rate: (left * self.share >> 16) + 1 });
            }
        }
    }

    /// Asks for the share of the lines that goes with a step of this effort.
    #[inline]
    pub fn advance(&mut self, effort: u32) {
        for stream in &mut self.streams {
            let lines = stream.left.min(stream.rate * effort);
            let (next, step) = (stream.next, stream.step);
            (0..lines as isize).for_each(|line| prefetch(next.wrapping_offset(line * step)));
            stream.next = next.wrapping_offset(lines as isize * step);
            stream.left -= lines;
        }
    }
}
