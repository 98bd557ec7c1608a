//! Prepares code for the interpreter: finds its loops and chains, and gives its values registers.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::backend::host::simd::chain::{self, Chain};
use crate::backend::host::simd::chunks::{CHUNK, Loop};
use crate::backend::host::simd::find_loop;
use crate::ir::{Code, Instr, Kind, Value};
use crate::op::Op;

/// How many bytes a block's registers may take. Few are in use at a time, and those stay in the first-level cache.
const CACHE_BUDGET: usize = 128 << 10;
/// The limits on the elements per block. Short blocks have more overhead, and long ones need more of the cache.
const MIN_BLOCK: usize = 4 * CHUNK;
const MAX_BLOCK: usize = 1024;
/// The elements per block of a single chain, which keeps no temporaries in the cache.
const CHAIN_BLOCK: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) enum StepKind {
    /// The value is the same for the whole kernel; it lives outside the registers.
    Fill(u64),
    /// The caller sets the value.
    Given,
    Load(u32),
    /// The access, the positions, and whether the positions have 64 bits.
    Gather(u32, Value, bool),
    Apply(Loop, [Value; 3]),
}

#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    pub action: StepKind,
    /// Bytes per element.
    pub size: u32,
    /// The register, or for a fill the byte offset among the fills.
    pub place: u32,
    /// How many streams the instruction's loop prefetches.
    pub streams: u8,
    /// The chain that starts at this instruction.
    pub chain: Option<u32>,
}

/// Code with its loops looked up and its values assigned to registers.
pub(crate) struct HostProgram {
    pub steps: SmallVec<[Instruction; 12]>,
    pub chains: Vec<Chain>,
    pub registers: usize,
    /// Bytes per element of the widest value.
    pub width: usize,
    pub fill_bytes: usize,
}

impl HostProgram {
    /// `results` keep their registers to the end. The code may be run in parts that start at `cuts`.
    #[inline]
    pub fn new(code: &Code, results: impl Iterator<Item = Value>, cuts: &[usize]) -> HostProgram {
        let instrs = &code.instrs[..];
        let mut last_use: SmallVec<[u32; 16]> = smallvec![0; instrs.len()];
        for (index, instr) in instrs.iter().enumerate() {
            instr.args().iter().for_each(|arg| last_use[arg.index()] = index as u32);
        }
        results.for_each(|result| last_use[result.index()] = u32::MAX);

        let chains = chain::find(instrs, &last_use, cuts);
        let mut program =
            HostProgram { steps: SmallVec::new(), chains, registers: 0, width: 1, fill_bytes: 0 };
        let (mut free, mut released) = (SmallVec::<[u32; 8]>::new(), SmallVec::<[u32; 8]>::new());
        let mut chain = 0;
        for (index, instr) in instrs.iter().enumerate() {
            let size = instr.dtype.size();
            let action = match instr.kind {
                Kind::Scalar(k) => StepKind::Fill(code.scalars[k as usize]),
                Kind::Constant(bits) => StepKind::Fill(bits),
                Kind::Parameter(_) | Kind::Reduced { .. } => StepKind::Given,
                Kind::Output { .. } => unreachable!("OpenCL C never runs on the host"),
                Kind::Gather(access, position) => {
                    StepKind::Gather(access, position, code.dtype(position).size() == 8)
                }
                Kind::Load(access) => StepKind::Load(access),
                Kind::Apply(op, args) => {
                    StepKind::Apply(find_loop(op, instrs[args[0].index()].dtype, instr.dtype), args)
                }
            };
            let take = |count: &mut usize, amount| std::mem::replace(count, *count + amount) as u32;
            let place = match action {
                StepKind::Fill(_) => take(&mut program.fill_bytes, CHUNK * size),
                StepKind::Given => 0,
                _ => free.pop().unwrap_or_else(|| take(&mut program.registers, 1)),
            };
            program.width = program.width.max(size);
            program.steps.push(Instruction { action, size: size as u32, place, streams: 0, chain: None });
            // Arguments are released only now, because a loop's output may not overlap them.
            for arg in instr.args() {
                let step = &program.steps[arg.index()];
                if !matches!(step.action, StepKind::Fill(_) | StepKind::Given)
                    && last_use[arg.index()] == index as u32
                {
                    last_use[arg.index()] = u32::MAX;
                    released.push(step.place);
                }
            }
            // A chain is one loop too, so the arguments of its operations are released only at its end.
            match program.chains.get(chain).map(|chain| &chain.steps) {
                Some(steps) if steps.start == index => program.steps[index].chain = Some(chain as u32),
                Some(steps) if steps.contains(&index) && steps.contains(&(index + 1)) => {}
                steps => {
                    chain += usize::from(steps.is_some_and(|steps| steps.end == index + 1));
                    free.append(&mut released);
                }
            }
        }
        // Slow loops hide the most memory latency, so other loops prefetch only the streams that the slow ones leave.
        let is_slow =
            |instr: &Instr| matches!(instr.kind, Kind::Apply(op, _) if op.is_costly() && op != Op::Sqrt);
        let last_slow = instrs.iter().rposition(is_slow).unwrap_or(0);
        for (index, (step, instr)) in program.steps.iter_mut().zip(instrs).enumerate() {
            step.streams = match step.action {
                StepKind::Apply(..) if is_slow(instr) => 2,
                StepKind::Apply(..) if index < last_slow => 0,
                StepKind::Apply(..) if step.chain.is_some() => 4,
                StepKind::Apply(..) => 2,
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

    /// Whether the only loop is one chain. Such code keeps no temporaries, so long blocks cost nothing in the cache.
    pub fn is_one_chain(&self) -> bool {
        let is_loop = |step: &Instruction| matches!(step.action, StepKind::Apply(..) | StepKind::Gather(..));
        matches!(&self.chains[..], [Chain { steps, .. }]
            if !self.steps[..steps.start].iter().chain(&self.steps[steps.end..]).any(is_loop))
    }

    pub fn has_loops(&self, steps: Range<usize>) -> bool {
        self.steps[steps].iter().any(|step| matches!(step.action, StepKind::Apply(..)))
    }

    /// The number of elements per block that keeps the registers in the cache.
    #[inline]
    pub fn block_len(&self) -> usize {
        if self.is_one_chain() {
            return CHAIN_BLOCK;
        }
        let fitting = (CACHE_BUDGET / self.width) as u32 / self.registers.max(1) as u32;
        (1 << fitting.max(1).ilog2()).clamp(MIN_BLOCK, MAX_BLOCK)
    }
}
