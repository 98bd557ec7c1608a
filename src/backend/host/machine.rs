//! The interpreter: runs straight-line code over a block of elements.

use std::cell::RefCell;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::cast;
use super::chain::{self, Chain, Link, RING, Verb};
use super::lookahead::Lookahead;
use super::loops::{self, CHUNK, Inputs, Loop, Source};
use super::moves::{self, by_size};
use super::walk::Walk;
use crate::kernel::{Code, Instr, Kind, Store, Value};
use crate::op::Op;

/// How much a block's registers may take. Few are in use at a time, and those stay in the first-level cache.
const CACHE_BUDGET: usize = 128 << 10;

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

#[derive(Clone, Copy)]
enum Action {
    /// The value is the same for the whole kernel; it lives outside the registers.
    Fill(u64),
    /// The caller sets the value.
    Given,
    Load(u32),
    /// With whether the positions have 64 bits.
    Gather(u32, Value, bool),
    Apply(Loop, [Value; 3]),
}

#[derive(Clone, Copy)]
struct Step {
    action: Action,
    /// Bytes per element.
    size: u32,
    /// The register, or for a fill the byte offset among the fills.
    place: u32,
    /// How many streams its loop prefetches.
    streams: u8,
    /// The chain that it starts.
    chain: Option<u32>,
}

/// Code with its loops looked up and its values assigned to registers.
pub(super) struct Program {
    steps: SmallVec<[Step; 12]>,
    chains: Vec<Chain>,
    registers: usize,
    /// Bytes per element of the widest value.
    width: usize,
    fill_bytes: usize,
}

impl Program {
    /// `results` keep their registers to the end. The code may be run in parts that start at `cuts`.
    #[inline]
    pub fn new(code: &Code, results: impl Iterator<Item = Value>, cuts: &[usize]) -> Program {
        let instrs = &code.instrs[..];
        let mut last_use: SmallVec<[u32; 16]> = smallvec![0; instrs.len()];
        for (index, instr) in instrs.iter().enumerate() {
            instr.args().iter().for_each(|arg| last_use[arg.index()] = index as u32);
        }
        results.for_each(|result| last_use[result.index()] = u32::MAX);

        let chains = chain::find(instrs, &last_use, cuts);
        let mut program = Program { steps: SmallVec::new(), chains, registers: 0, width: 1, fill_bytes: 0 };
        let (mut free, mut released) = (SmallVec::<[u32; 8]>::new(), SmallVec::<[u32; 8]>::new());
        let mut chain = 0;
        for (index, instr) in instrs.iter().enumerate() {
            let size = instr.dtype.size();
            let action = match instr.kind {
                Kind::Scalar(k) => Action::Fill(code.scalars[k as usize]),
                Kind::Constant(bits) => Action::Fill(bits),
                Kind::Parameter(_) | Kind::Folded { .. } => Action::Given,
                Kind::Output { .. } => unreachable!("OpenCL C never runs on the host"),
                Kind::Gather(access, position) => {
                    Action::Gather(access, position, code.dtype(position).size() == 8)
                }
                Kind::Load(access) => Action::Load(access),
                Kind::Apply(op, args) => {
                    Action::Apply(loops::find(op, instrs[args[0].index()].dtype, instr.dtype), args)
                }
            };
            let take = |count: &mut usize, amount| std::mem::replace(count, *count + amount) as u32;
            let place = match action {
                Action::Fill(_) => take(&mut program.fill_bytes, CHUNK * size),
                Action::Given => 0,
                _ => free.pop().unwrap_or_else(|| take(&mut program.registers, 1)),
            };
            program.width = program.width.max(size);
            program.steps.push(Step { action, size: size as u32, place, streams: 0, chain: None });
            // Arguments are released only now, because a loop's output may not overlap them.
            for arg in instr.args() {
                let step = &program.steps[arg.index()];
                if !matches!(step.action, Action::Fill(_) | Action::Given)
                    && last_use[arg.index()] == index as u32
                {
                    last_use[arg.index()] = u32::MAX;
                    released.push(step.place);
                }
            }
            // A chain is one loop, too.
            match program.chains.get(chain).map(|chain| &chain.steps) {
                Some(steps) if steps.start == index => program.steps[index].chain = Some(chain as u32),
                Some(steps) if steps.contains(&index) && steps.contains(&(index + 1)) => {}
                steps => {
                    chain += usize::from(steps.is_some_and(|steps| steps.end == index + 1));
                    free.append(&mut released);
                }
            }
        }
        // Slow loops hide the most waiting, so the others take only what those leave.
        let is_slow =
            |instr: &Instr| matches!(instr.kind, Kind::Apply(op, _) if op.is_costly() && op != Op::Sqrt);
        let last_slow = instrs.iter().rposition(is_slow).unwrap_or(0);
        for (index, (step, instr)) in program.steps.iter_mut().zip(instrs).enumerate() {
            step.streams = match step.action {
                Action::Apply(..) if is_slow(instr) => 2,
                Action::Apply(..) if index < last_slow => 0,
                Action::Apply(..) if step.chain.is_some() => 4,
                Action::Apply(..) => 2,
                _ => 0,
            };
        }
        for chain in &program.chains {
            program.steps[chain.steps.start + 1..chain.steps.end]
                .iter_mut()
                .for_each(|step| step.streams = 0);
        }
        program
    }

    /// How many streams the loops of one block can prefetch.
    pub fn streams(&self) -> usize {
        if self.is_one_chain() { 0 } else { self.steps.iter().map(|step| usize::from(step.streams)).sum() }
    }

    /// Whether it keeps no temporaries, so that longer blocks only save overhead.
    pub fn is_one_chain(&self) -> bool {
        let is_loop = |step: &Step| matches!(step.action, Action::Apply(..) | Action::Gather(..));
        matches!(&self.chains[..], [Chain { steps, .. }]
            if !self.steps[..steps.start].iter().chain(&self.steps[steps.end..]).any(is_loop))
    }

    pub fn has_loops(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Apply(..)))
    }

    /// The number of elements per block that keeps the registers in the cache.
    #[inline]
    pub fn block_len(&self) -> usize {
        if self.is_one_chain() {
            return 4096;
        }
        let fitting = (CACHE_BUDGET / self.width) as u32 / self.registers.max(1) as u32;
        (1 << fitting.max(1).ilog2()).clamp(4 * CHUNK, 1024)
    }
}

/// One thread's registers for a [`Program`].
pub(super) struct Machine<'a> {
    steps: &'a [Step],
    chains: &'a [Chain],
    links: SmallVec<[Link; 8]>,
    /// Where each value is now.
    sources: SmallVec<[Source; 12]>,
    /// Where each step writes.
    homes: SmallVec<[*mut u8; 12]>,
    /// Memory to ask for during the next run.
    pub lookahead: Lookahead,
    /// Whether a chain that ends a run should leave only sums of its results, [`RING`] chunks of them.
    pub sums: bool,
    has_summed: bool,
    _scratch: Scratch,
}

impl<'a> Machine<'a> {
    /// A machine for blocks of up to `capacity` elements.
    #[inline]
    pub fn new(program: &'a Program, capacity: usize) -> Machine<'a> {
        // The odd number of cache lines keeps registers from competing for cache sets.
        let register_bytes = capacity.next_multiple_of(CHUNK) * program.width + 320;
        let scratch = Scratch::new(program.fill_bytes + program.registers * register_bytes);
        let mut sources: SmallVec<[Source; 12]> = smallvec![Source::UNSET; program.steps.len()];
        for (step, source) in program.steps.iter().zip(&mut sources) {
            if let Action::Fill(bits) = step.action {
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
        Machine {
            steps: &program.steps,
            chains: &program.chains,
            links: SmallVec::new(),
            sources,
            homes,
            lookahead: Lookahead::default(),
            sums: false,
            has_summed: false,
            _scratch: scratch,
        }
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

    /// Has a value computed at `home`, which must be as large as a register, from now on.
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
                    (Action::Fill(_) | Action::Given, _) => {}
                    (Action::Load(access), _) => {
                        self.load(index, &walks[access as usize], &range, direct(index + 1))
                    }
                    (Action::Gather(access, position, is_wide), _) => {
                        let (walk, positions) = (&walks[access as usize], self.get(position));
                        let to =
                            direct(index + 1).filter(|_| positions.step > 0).unwrap_or(self.homes[index]);
                        self.sources[index] =
                            moves::pick(walk.locate(0).0, walk.size(), positions, is_wide, range.len(), to);
                    }
                    (Action::Apply(_, args), Some(chain))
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
                    (Action::Apply(run, args), _) => {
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
        // SAFETY: each source has `len` elements or is uniform, and none overlaps the output: registers
        // are distinct, and memory is only ever shared exactly.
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
            if let Action::Load(access) = self.steps[index].action {
                // SAFETY: the caller's promise.
                unsafe { self.load(index, &walks[access as usize], range, None) };
            }
        }
        let Step { size, streams, .. } = self.steps[chain.steps.start];
        self.links.clear();
        for &(verb, value, is_spilled) in &chain.links {
            let (index, step) = (value.index(), CHUNK * size as usize);
            if let Verb::Spill | Verb::Store = verb {
                // The last store comes after all of its chunk's reads, so it may overwrite an input.
                let start = direct.filter(|_| index + 1 == chain.steps.end).unwrap_or(self.homes[index]);
                self.sources[index] = Source { start, step };
            }
            self.links.push(Link {
                verb,
                place: self.sources[index],
                mask: if is_spilled { RING - 1 } else { usize::MAX },
            });
        }
        self.has_summed = sums;
        if sums {
            let ring = Link { mask: RING - 1, ..self.links.pop().expect("a chain ends in a store") };
            self.links.extend([Link { verb: Verb::Add, ..ring }, ring]);
            // SAFETY: a register that holds a whole block has room for a ring.
            unsafe { ring.place.start.cast_mut().write_bytes(0, RING * ring.place.step) };
        }
        // SAFETY: the caller's promise; the chain's values have registers apart from its arguments'.
        unsafe { (chain.run)(&self.links, range.len().div_ceil(CHUNK), self.lookahead.take(streams)) };
    }

    /// Runs the last of the code for the elements in `range`, and stores the results.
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
pub(super) unsafe fn fill(start: *mut u8, size: usize, bits: u64) {
    // SAFETY: the caller's promise.
    by_size!(size, E => unsafe { start.cast::<[E; CHUNK]>().write_unaligned([bits as E; CHUNK]) }; 1 u8, 2 u16, 4 u32, 8 u64)
}
