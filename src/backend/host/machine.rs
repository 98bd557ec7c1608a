//! The interpreter: runs straight-line code over a block of elements.

use std::cell::RefCell;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::cast;
use super::lookahead::Lookahead;
use super::loops::{self, CHUNK, Inputs, Loop, Source, Stream};
use super::moves::{self, by_size};
use super::walk::Walk;
use crate::kernel::{Code, Kind, Store, Value};

/// How much of the first-level cache a block's temporaries may take.
const CACHE_BUDGET: usize = 16 << 10;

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
}

/// Code with its loops looked up and its values assigned to registers.
pub(super) struct Program {
    steps: SmallVec<[Step; 12]>,
    registers: usize,
    /// Bytes per element of the widest value.
    width: usize,
    fill_bytes: usize,
}

impl Program {
    /// `results` keep their registers to the end.
    #[inline]
    pub fn new(code: &Code, results: impl Iterator<Item = Value>) -> Program {
        let instrs = &code.instrs[..];
        let mut last_use: SmallVec<[u32; 16]> = smallvec![0; instrs.len()];
        for (index, instr) in instrs.iter().enumerate() {
            if let Kind::Apply(_, args) = instr.kind {
                args.iter().for_each(|arg| last_use[arg.index()] = index as u32);
            }
        }
        results.for_each(|result| last_use[result.index()] = u32::MAX);

        let mut program = Program { steps: SmallVec::new(), registers: 0, width: 1, fill_bytes: 0 };
        let mut free: SmallVec<[u32; 8]> = SmallVec::new();
        for (index, instr) in instrs.iter().enumerate() {
            let size = instr.dtype.size();
            let action = match instr.kind {
                Kind::Scalar(k) => Action::Fill(code.scalars[k as usize]),
                Kind::Constant(bits) => Action::Fill(bits),
                Kind::Parameter(_) | Kind::Folded { .. } => Action::Given,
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
            program.steps.push(Step { action, size: size as u32, place, streams: 0 });
            // Arguments are released only now, because a loop's output may not overlap them.
            if let Kind::Apply(_, args) = instr.kind {
                for arg in args {
                    let step = &program.steps[arg.index()];
                    let has_register = matches!(step.action, Action::Load(_) | Action::Apply(..));
                    if has_register && last_use[arg.index()] == index as u32 {
                        last_use[arg.index()] = u32::MAX;
                        free.push(step.place);
                    }
                }
            }
        }
        // Slow loops hide the most waiting, so beside them only the first two others take a stream.
        let is_slow = |index: usize| matches!(instrs[index].kind, Kind::Apply(op, _) if op.is_costly());
        let loops = (0..instrs.len()).filter(|&index| matches!(instrs[index].kind, Kind::Apply(..)));
        let has_slow = loops.clone().any(is_slow);
        for (number, index) in loops.enumerate() {
            program.steps[index].streams = if is_slow(index) || !has_slow { 2 } else { u8::from(number < 2) };
        }
        program
    }

    /// How many streams the loops of one block can prefetch.
    pub fn streams(&self) -> usize {
        self.steps.iter().map(|step| usize::from(step.streams)).sum()
    }

    pub fn has_loops(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Apply(..)))
    }

    /// The number of elements per block that keeps the registers in the first-level cache.
    #[inline]
    pub fn block_len(&self) -> usize {
        let fitting = (CACHE_BUDGET / self.width) as u32 / self.registers.max(1) as u32;
        (1 << fitting.max(1).ilog2()).clamp(4 * CHUNK, 1024)
    }
}

/// One thread's registers for a [`Program`].
pub(super) struct Machine<'a> {
    steps: &'a [Step],
    /// Where each value is now.
    sources: SmallVec<[Source; 12]>,
    /// Where each step writes.
    homes: SmallVec<[*mut u8; 12]>,
    /// Memory to ask for during the next run.
    pub lookahead: Lookahead,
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
        Machine { steps: &program.steps, sources, homes, lookahead: Lookahead::default(), _scratch: scratch }
    }

    #[inline]
    pub fn get(&self, value: Value) -> Source {
        self.sources[value.index()]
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
        let (sources, homes) = (&mut self.sources[..], &self.homes[..]);
        let padded = range.len().next_multiple_of(CHUNK);
        for (index, step) in steps.clone().zip(&self.steps[steps.clone()]) {
            let register = homes[index];
            sources[index] = match step.action {
                Action::Fill(_) | Action::Given => continue,
                Action::Load(access) => match walks[access as usize].reversed(&range) {
                    Some(source) => {
                        let (last, size) = (direct.filter(|_| index + 1 == steps.end), step.size as usize);
                        let (start, streams) = (last.unwrap_or(register), self.lookahead.take(2));
                        // SAFETY: the caller's promise; what is read backwards is never the output.
                        unsafe {
                            moves::reverse(size)(
                                std::slice::from_raw_parts_mut(start.cast(), padded * size),
                                &Inputs { sources: [source; 3], streams },
                            )
                        };
                        Source { start, step: CHUNK * size }
                    }
                    // SAFETY: the caller's promise; a register has room for whole chunks.
                    None => unsafe { walks[access as usize].read(range.clone(), register) },
                },
                Action::Apply(run, [a, b, c]) => {
                    let args = [sources[a.index()], sources[b.index()], sources[c.index()]];
                    let varies = args[0].step | args[1].step | args[2].step != 0;
                    let apart = |out: &*mut u8| args.iter().all(|arg| arg.start != *out);
                    let start =
                        direct.filter(|_| varies && index + 1 == steps.end).filter(apart).unwrap_or(register);
                    let (len, size) = (if varies { padded } else { CHUNK }, step.size as usize);
                    let inputs = Inputs {
                        sources: args,
                        streams: if varies { self.lookahead.take(step.streams) } else { [Stream::NONE; 2] },
                    };
                    // SAFETY: each source has `len` elements or is uniform, and none overlaps the
                    // output: registers are distinct, and memory is only ever shared exactly.
                    unsafe { run(std::slice::from_raw_parts_mut(start.cast(), len * size), &inputs) };
                    Source { start, step: if varies { CHUNK * size } else { 0 } }
                }
            };
        }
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
