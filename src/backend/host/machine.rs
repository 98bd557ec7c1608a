//! The interpreter: runs straight-line code over a block of elements.

use std::cell::RefCell;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::lookahead::Lookahead;
use super::loops::{self, CHUNK, Loop, Source};
use super::moves::by_size;
use super::walk::Walk;
use crate::kernel::{Code, Kind, Store, Value};

/// How much of the first-level cache a block's temporaries may take.
const CACHE_BUDGET: usize = 16 << 10;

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
        let reused = FREE_SCRATCH.try_with(|free| free.borrow_mut().pop()).ok().flatten();
        let mut bytes = reused.filter(|bytes| bytes.len() >= len + 64).unwrap_or_else(|| vec![0; len + 64]);
        let start = bytes.as_mut_ptr();
        Scratch { bytes, start: start.wrapping_add(start.align_offset(64)) }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.bytes.len() <= 4 << 20 {
            _ = FREE_SCRATCH.try_with(|free| free.borrow_mut().push(std::mem::take(&mut self.bytes)));
        }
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
    /// Its share of the time that a block takes, roughly.
    effort: u32,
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
                Kind::Parameter(_) => Action::Given,
                Kind::Load(access) => Action::Load(access),
                Kind::Apply(op, args) => Action::Apply(loops::find(op, instrs[args[0].index()].dtype, instr.dtype), args),
            };
            let take = |count: &mut usize, amount| std::mem::replace(count, *count + amount) as u32;
            let place = match action {
                Action::Fill(_) => take(&mut program.fill_bytes, CHUNK * size),
                Action::Given => 0,
                _ => free.pop().unwrap_or_else(|| take(&mut program.registers, 1)),
            };
            program.width = program.width.max(size);
            let effort = match instr.kind {
                Kind::Apply(op, _) if op.is_costly() => crate::tune("EFFORT", 4) as u32,
                Kind::Apply(..) => 1,
                _ => 0,
            };
            program.steps.push(Step { action, size: size as u32, place, effort });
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
        program
    }

    pub fn effort(&self) -> u32 {
        self.steps.iter().map(|step| step.effort).sum()
    }

    /// The number of elements per block that keeps the registers in the first-level cache.
    #[inline]
    pub fn block_len(&self) -> usize {
        let fitting = (CACHE_BUDGET / self.width) as u32 / self.registers.max(1) as u32;
        (1 << fitting.max(1).ilog2()).clamp(4 * CHUNK, crate::tune("BLOCK", 1024))
    }
}

/// One thread's registers for a [`Program`].
pub(super) struct Machine<'a> {
    steps: &'a [Step],
    /// Where each value is now.
    sources: SmallVec<[Source; 12]>,
    registers: *mut u8,
    register_bytes: usize,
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
        Machine { steps: &program.steps, sources, registers, register_bytes, lookahead: Lookahead::default(), _scratch: scratch }
    }

    #[inline]
    pub fn get(&self, value: Value) -> Source {
        self.sources[value.index()]
    }

    /// Runs the instructions in `steps` for the elements in `range`. The last one writes to `direct`
    /// instead of its register if it can.
    ///
    /// # Safety
    /// `range` must fit the machine's capacity, be readable through the walks that are loaded, and be
    /// writable at `direct`; values from outside `steps` must be set for it.
    #[inline]
    pub unsafe fn run(&mut self, steps: Range<usize>, walks: &[Walk], range: Range<usize>, direct: Option<*mut u8>) {
        let sources = &mut self.sources[..];
        let padded = range.len().next_multiple_of(CHUNK);
        for (index, step) in steps.clone().zip(&self.steps[steps.clone()]) {
            let register = self.registers.wrapping_add(step.place as usize * self.register_bytes);
            sources[index] = match step.action {
                Action::Fill(_) | Action::Given => continue,
                // SAFETY: the caller's promise; a register has room for whole chunks.
                Action::Load(access) => unsafe { walks[access as usize].read(range.clone(), register) },
                Action::Apply(run, [a, b, c]) => {
                    self.lookahead.advance(step.effort);
                    let args = [sources[a.index()], sources[b.index()], sources[c.index()]];
                    let varies = args[0].step | args[1].step | args[2].step != 0;
                    let apart = |out: &*mut u8| args.iter().all(|arg| arg.start != *out);
                    let start = direct.filter(|_| varies && index + 1 == steps.end).filter(apart).unwrap_or(register);
                    let (len, size) = (if varies { padded } else { CHUNK }, step.size as usize);
                    // SAFETY: each source has `len` elements or is uniform, and none overlaps the
                    // output: registers are distinct, and memory is only ever shared exactly.
                    unsafe { run(std::slice::from_raw_parts_mut(start.cast(), len * size), &args) };
                    Source { start, step: if varies { CHUNK * size } else { 0 } }
                }
            };
        }
    }

    /// Runs all the code for the elements in `range`, and stores the results.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and `range` must be writable through the walks that are stored.
    #[inline]
    pub unsafe fn run_and_store(&mut self, stores: &[Store], walks: &[Walk], range: Range<usize>) {
        let direct = match stores {
            [store] if store.value.index() + 1 == self.steps.len() => walks[store.access].dense(&range),
            _ => None,
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.run(0..self.steps.len(), walks, range.clone(), direct);
            for store in stores {
                let source = self.get(store.value);
                if Some(source.start.cast_mut()) != direct {
                    walks[store.access].write(range.clone(), source);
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
