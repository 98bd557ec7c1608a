//! The interpreter: runs straight-line code over a block of elements.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::lookahead::Lookahead;
use super::program::{HostProgram, Instruction, StepKind};
use super::walk::Walk;
use crate::backend::host::memory::scratch::{STAGGER, Scratch};
use crate::backend::host::simd::cast;
use crate::backend::host::simd::chain::{Chain, Link, Opcode, RING};
use crate::backend::host::simd::chunks::{CHUNK, Inputs, Loop, Source};
use crate::backend::host::simd::moves::{self, by_size};
use crate::error::Result;
use crate::ir::{Store, Value};

/// One thread's registers for a [`HostProgram`].
pub(crate) struct Machine<'a> {
    steps: &'a [Instruction],
    chains: &'a [Chain],
    links: SmallVec<[Link; 8]>,
    /// Where each value is now.
    sources: SmallVec<[Source; 12]>,
    /// Where each step writes.
    homes: SmallVec<[*mut u8; 12]>,
    /// The memory to prefetch during the next run.
    pub lookahead: Lookahead,
    /// Whether a chain that ends a run should add up its results instead of storing them. It then leaves [`RING`]
    /// chunks of partial sums.
    pub sums: bool,
    has_summed: bool,
    _scratch: Scratch,
}

impl<'a> Machine<'a> {
    /// A machine for blocks of up to `capacity` elements.
    #[inline]
    pub fn new(program: &'a HostProgram, capacity: usize) -> Result<Machine<'a>> {
        let register_bytes = capacity.next_multiple_of(CHUNK) * program.width + STAGGER;
        let scratch = Scratch::new(program.fill_bytes + program.registers * register_bytes)?;
        let mut sources: SmallVec<[Source; 12]> = smallvec![Source::UNSET; program.steps.len()];
        for (step, source) in program.steps.iter().zip(&mut sources) {
            if let StepKind::Fill(bits) = step.action {
                let start = scratch.start.wrapping_add(step.place as usize);
                // SAFETY: the scratch memory starts with a chunk for each fill.
                unsafe { fill(start, step.size as usize, bits) };
                source.start = start;
            }
        }
        let registers = scratch.start.wrapping_add(program.fill_bytes);
        let homes = program
            .steps
            .iter()
            .map(|step| registers.wrapping_add(step.place as usize * register_bytes))
            .collect();
        Ok(Machine {
            steps: &program.steps,
            chains: &program.chains,
            links: SmallVec::new(),
            sources,
            homes,
            lookahead: Lookahead::default(),
            sums: false,
            has_summed: false,
            _scratch: scratch,
        })
    }

    #[inline]
    pub fn get(&self, value: Value) -> Source {
        self.sources[value.index()]
    }

    /// Whether the last run did what [`sums`](Self::sums) asks.
    pub fn has_summed(&self) -> bool {
        self.has_summed
    }

    /// Says where a parameter is.
    #[inline]
    pub fn set(&mut self, value: Value, source: Source) {
        self.sources[value.index()] = source;
    }

    /// From now on, computes `value` at `home`, which must be as large as a register.
    #[inline]
    pub fn redirect(&mut self, value: Value, home: *mut u8) {
        self.homes[value.index()] = home;
    }

    /// Runs the instructions in `steps` for the elements in `range`. The last one writes to `direct`
    /// instead of its register if it can.
    ///
    /// # Safety
    /// `range` must fit the machine's capacity, be readable through the walks that are loaded, and be
    /// writable at `direct`; values from outside `steps` must be set for it.
    #[inline]
    pub unsafe fn run(
        &mut self,
        steps: Range<usize>,
        walks: &[Walk],
        range: Range<usize>,
        direct: Option<*mut u8>,
    ) {
        let mut index = steps.start;
        self.has_summed = false;
        while index < steps.end {
            let direct = |end: usize| direct.filter(|_| end == steps.end);
            let step = &self.steps[index];
            // SAFETY: the caller's promise.
            unsafe {
                match (step.action, step.chain.map(|chain| &self.chains[chain as usize])) {
                    (StepKind::Fill(_) | StepKind::Given, _) => {}
                    (StepKind::Load(access), _) => {
                        self.load(index, &walks[access as usize], &range, direct(index + 1))
                    }
                    (StepKind::Gather(access, position, is_wide), _) => {
                        let (walk, positions) = (&walks[access as usize], self.get(position));
                        let to =
                            direct(index + 1).filter(|_| positions.step > 0).unwrap_or(self.homes[index]);
                        self.sources[index] =
                            moves::pick(walk.locate(0).0, walk.size(), positions, is_wide, range.len(), to);
                    }
                    (StepKind::Apply(_, args), Some(chain))
                        if args.iter().any(|&arg| self.get(arg).step > 0) =>
                    {
                        self.run_chain(
                            chain,
                            walks,
                            &range,
                            direct(chain.steps.end),
                            self.sums && chain.steps.end == steps.end,
                        );
                        index = chain.steps.end - 1;
                    }
                    (StepKind::Apply(run, args), _) => {
                        self.apply(index, run, args, range.len(), direct(index + 1))
                    }
                }
            }
            index += 1;
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn load(&mut self, index: usize, walk: &Walk, range: &Range<usize>, direct: Option<*mut u8>) {
        let (register, size) = (self.homes[index], walk.size());
        self.sources[index] = match walk.reversed(range) {
            Some(source) => {
                let (start, streams) = (direct.unwrap_or(register), self.lookahead.take(2));
                // SAFETY: the caller's promise; what is read backwards is never the output.
                unsafe {
                    let output = std::slice::from_raw_parts_mut(start.cast(), range.len() * size);
                    moves::reverse(size)(output, &Inputs { sources: [source; 3], streams });
                }
                Source { start, step: CHUNK * size }
            }
            // SAFETY: the caller's promise; a register has room for whole chunks.
            None => unsafe { walk.read(range.clone(), register) },
        };
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn apply(
        &mut self,
        index: usize,
        run: Loop,
        [a, b, c]: [Value; 3],
        len: usize,
        direct: Option<*mut u8>,
    ) {
        let (sources, step) = ([self.get(a), self.get(b), self.get(c)], &self.steps[index]);
        let varies = sources[0].step | sources[1].step | sources[2].step != 0;
        let is_apart = |out: &*mut u8| varies && sources.iter().all(|arg| arg.start != *out);
        let (start, size) = (direct.filter(is_apart).unwrap_or(self.homes[index]), step.size as usize);
        let (len, streams) = if varies { (len.next_multiple_of(CHUNK), step.streams) } else { (CHUNK, 0) };
        let inputs = Inputs { sources, streams: self.lookahead.take(streams) };
        self.sources[index] = Source { start, step: if varies { CHUNK * size } else { 0 } };
        // SAFETY: each source has `len` elements or is uniform, and none overlaps the output: registers are distinct,
        // and an output that overlaps an input has the same start, which `is_apart` rules out.
        unsafe { run(std::slice::from_raw_parts_mut(start.cast(), len * size), &inputs) };
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn run_chain(
        &mut self,
        chain: &Chain,
        walks: &[Walk],
        range: &Range<usize>,
        direct: Option<*mut u8>,
        sums: bool,
    ) {
        for index in chain.steps.clone() {
            if let StepKind::Load(access) = self.steps[index].action {
                // SAFETY: the caller's promise.
                unsafe { self.load(index, &walks[access as usize], range, None) };
            }
        }
        let Instruction { size, streams, .. } = self.steps[chain.steps.start];
        self.links.clear();
        for &(opcode, value, is_spilled) in &chain.links {
            let (index, step) = (value.index(), CHUNK * size as usize);
            if let Opcode::Spill | Opcode::Store = opcode {
                // The last store comes after all of its chunk's reads, so it may overwrite an input.
                let start = direct.filter(|_| index + 1 == chain.steps.end).unwrap_or(self.homes[index]);
                self.sources[index] = Source { start, step };
            }
            self.links.push(Link {
                opcode,
                place: self.sources[index],
                mask: if is_spilled { RING - 1 } else { usize::MAX },
            });
        }
        self.has_summed = sums;
        if sums {
            let ring = Link { mask: RING - 1, ..self.links.pop().expect("a chain ends in a store") };
            self.links.extend([Link { opcode: Opcode::Add, ..ring }, ring]);
            // SAFETY: a register that holds a whole block has room for a ring.
            unsafe { ring.place.start.cast_mut().write_bytes(0, RING * ring.place.step) };
        }
        // SAFETY: the caller's promise; the chain's values have registers apart from its arguments'.
        unsafe { (chain.run)(&self.links, range.len().div_ceil(CHUNK), self.lookahead.take(streams)) };
    }

    /// Runs the final `steps` of the code for the elements in `range`, and stores the results.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and `range` must be writable through the walks that are stored.
    #[inline]
    pub unsafe fn run_and_store(
        &mut self,
        steps: Range<usize>,
        stores: &[Store],
        walks: &[Walk],
        range: Range<usize>,
    ) {
        let dense = match stores {
            [store] => walks[store.access].dense(&range),
            _ => None,
        };
        // SAFETY: the caller's promise; a source is either the output itself or apart from it.
        unsafe {
            self.run(
                steps.clone(),
                walks,
                range.clone(),
                dense.filter(|_| stores[0].value.index() + 1 == steps.end),
            );
            for store in stores {
                let (source, walk) = (self.get(store.value), &walks[store.access]);
                match dense {
                    Some(output) if output == source.start.cast_mut() => {}
                    Some(output) => {
                        let inputs = Inputs { sources: [source; 3], streams: self.lookahead.take(2) };
                        cast::copy(walk.size())(
                            std::slice::from_raw_parts_mut(output.cast(), range.len() * walk.size()),
                            &inputs,
                        );
                    }
                    None => walk.write(range.clone(), source),
                }
            }
        }
    }
}

/// Writes a chunk of elements of `size` bytes, each with the low bits of `bits`.
///
/// # Safety
/// `start` must be writable for a chunk.
#[inline]
#[allow(clippy::unnecessary_cast)]
pub(crate) unsafe fn fill(start: *mut u8, size: usize, bits: u64) {
    // SAFETY: the caller's promise.
    by_size!(size, E => unsafe { start.cast::<[E; CHUNK]>().write_unaligned([bits as E; CHUNK]) }; 1 u8, 2 u16, 4 u32, 8 u64)
}
