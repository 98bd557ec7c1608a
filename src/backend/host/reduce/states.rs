//! Vectors of a reduction's states, and the memory that they lie in.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::backend::host::memory::scratch::{STAGGER, Scratch};
use crate::backend::host::simd::chunks::{CHUNK, Source};
use crate::error::Result;
use crate::ir::{MAX_PARTS, Reduction};

/// A fixed number of *banks*, each with room for one vector of states. All are allocated at the start, because a kernel
/// that has begun to overwrite an input may no longer fail.
pub(super) struct Banks {
    pub part_bytes: usize,
    parts: usize,
    memory: Scratch,
    /// The banks not in use. The last one freed is taken first, as it is still in the cache.
    free: RefCell<SmallVec<[u16; 64]>>,
}

impl Banks {
    /// `count` banks, each for up to `len` states of any of `reductions`.
    pub fn new(reductions: &[Reduction], len: usize, count: usize) -> Result<Banks> {
        let functions = || reductions.iter().map(|reduction| &reduction.combine);
        let sizes = functions().flat_map(|f| f.results.iter().map(|&result| f.code.dtype(result).size()));
        let parts = functions().map(|function| function.results.len()).max().unwrap_or(0);
        // Loops take whole chunks, and some take two at a time.
        let part_bytes = (len + 2 * CHUNK).next_multiple_of(CHUNK) * sizes.max().unwrap_or(0) + STAGGER;
        let memory = Scratch::new(count * parts * part_bytes)?;
        Ok(Banks { part_bytes, parts, memory, free: RefCell::new((0..count as u16).rev().collect()) })
    }

    /// Takes a free bank for states that the caller will write. Each part points to the start of its memory.
    #[inline]
    pub fn take(&self) -> States<'_> {
        let bank = self.free.borrow_mut().pop().expect("the banks that a kernel needs were counted");
        let first = usize::from(bank) * self.parts;
        let part = |part| Source {
            start: self.memory.start.wrapping_add((first + part) * self.part_bytes),
            step: 0,
        };
        States { parts: std::array::from_fn(part), bank: Some((bank, self)) }
    }
}

/// A vector of states: where each part is, and the bank that it owns, if any.
pub(super) struct States<'a> {
    pub parts: [Source; MAX_PARTS],
    bank: Option<(u16, &'a Banks)>,
}

impl States<'_> {
    /// States in memory that someone else keeps valid.
    pub fn borrowed(sources: impl IntoIterator<Item = Source>) -> States<'static> {
        let mut parts = [Source::UNSET; MAX_PARTS];
        parts.iter_mut().zip(sources).for_each(|(part, source)| *part = source);
        States { parts, bank: None }
    }

    pub fn has_bank(&self) -> bool {
        self.bank.is_some()
    }

    /// Borrows the states that follow the first `chunks` whole chunks.
    pub fn skip(&self, chunks: usize) -> States<'static> {
        States::borrowed(
            self.parts.map(|part| Source { start: part.start.wrapping_add(chunks * part.step), ..part }),
        )
    }
}

impl Drop for States<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((bank, banks)) = self.bank {
            banks.free.borrow_mut().push(bank);
        }
    }
}
