//! Runs several float operations in one loop, with the running value in vector registers.
//!
//! A loop for each operation leaves memory idle while the later ones run. A chain takes each chunk
//! through all of its operations before it touches the next, as compiled code would.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{float32x4_t, float64x2_t};
use std::ops::Range;

use smallvec::SmallVec;

use super::chunks::{Source, Stream};
use super::level::Level;
use crate::dtype::DType;
use crate::ir::{Instr, Kind, Value};
use crate::op::Op;

/// The most operations in a chain. Each holds on to its arguments' registers until the chain ends.
const MAX_OPERATIONS: usize = 12;

/// The number of chunks in the ring buffer that holds a value which only its own chain reads.
pub(crate) const RING: usize = 8;

/// What a link does with the running value and the link's operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Opcode {
    Load,
    Store,
    /// Stores a value that only this chain reads, in a ring.
    Spill,
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    DivInto,
    Square,
    Sqrt,
    /// Sets the term of the `MulAdd` that follows.
    Term,
    MulAdd,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
pub(crate) struct Link {
    pub opcode: Opcode,
    pub place: Source,
    /// The mask for the chunk's number: `RING - 1` in a ring, and otherwise all ones.
    pub mask: usize,
}

/// Takes `chunks` chunks through the links. Each link's place must have that many chunks, or be uniform or a ring.
pub(super) type ChainLoop = unsafe fn(links: &[Link], chunks: usize, streams: [Stream; 4]);

/// Any two of these have a loop of their own, since interpreting so short a chain takes longer than its arithmetic.
const CHEAP: [Opcode; 5] = [Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Square, Opcode::SubFrom];

/// The loop for any chain, and those for each first and second opcode in [`CHEAP`].
struct ChainLoops {
    any: ChainLoop,
    pairs: [[ChainLoop; 5]; 4],
}

impl ChainLoops {
    fn best_for(&self, links: &[(Opcode, Value, bool)]) -> ChainLoop {
        let [(Opcode::Load, ..), (first, ..), (second, ..), (Opcode::Store, ..)] = *links else {
            return self.any;
        };
        match [first, second].map(|opcode| CHEAP.iter().position(|&cheap| cheap == opcode)) {
            [Some(first), Some(second)] => self.pairs[first][second],
            _ => self.any,
        }
    }
}

pub(crate) struct Chain {
    /// The instructions from the chain's first operation to its last. Any loads between them run first.
    pub steps: Range<usize>,
    /// Each link's opcode, its operand, and whether the chain spills that operand to a ring.
    pub links: SmallVec<[(Opcode, Value, bool); 8]>,
    pub run: ChainLoop,
}

fn is_linkable(instr: &Instr) -> bool {
    matches!(instr.dtype, DType::F32 | DType::F64)
        && matches!(instr.kind, Kind::Apply(Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt | Op::MulAdd, _))
}

/// The chains in `instrs`, in order. All but the first operation of each use an earlier one, and none
/// continues across one of `cuts`. `last_use` gives each value's last reader.
pub(crate) fn find(instrs: &[Instr], last_use: &[u32], cuts: &[usize]) -> Vec<Chain> {
    let is_operation = |index: &usize| !instrs[*index].args().is_empty();
    let mut operations = (0..instrs.len()).filter(is_operation).peekable();
    let mut chains = Vec::new();
    while let Some(first) = operations.next() {
        let Some(loops) = chain_loops(instrs[first].dtype).filter(|_| is_linkable(&instrs[first])) else {
            continue;
        };
        let mut members: SmallVec<[usize; MAX_OPERATIONS]> = SmallVec::from_slice(&[first]);
        while let Some(next) = operations.next_if(|&next| {
            members.len() < MAX_OPERATIONS
                && is_linkable(&instrs[next])
                && instrs[next].args().iter().any(|arg| members.contains(&arg.index()))
                && !cuts.iter().any(|cut| (first + 1..=next).contains(cut))
        }) {
            members.push(next);
        }
        if let [_, .., last] = members[..] {
            let links = links(instrs, last_use, &members);
            chains.push(Chain { steps: first..last + 1, run: loops.best_for(&links), links });
        }
    }
    chains
}

fn links(instrs: &[Instr], last_use: &[u32], members: &[usize]) -> SmallVec<[(Opcode, Value, bool); 8]> {
    let mut links: SmallVec<[(Opcode, Value); 8]> = SmallVec::new();
    let mut running = None;
    for &index in members {
        let Kind::Apply(op, [a, b, c]) = instrs[index].kind else { unreachable!("members are operations") };
        let is_swapped = running == Some(b) && a != b && op != Op::Sqrt;
        if running != Some(a) && !is_swapped {
            links.push((Opcode::Load, a));
        }
        if op == Op::MulAdd {
            links.push((Opcode::Term, c));
        }
        let opcode = match (op, is_swapped) {
            (Op::Add, _) => Opcode::Add,
            (Op::Sub, false) => Opcode::Sub,
            (Op::Sub, true) => Opcode::SubFrom,
            (Op::Mul, _) if a == b => Opcode::Square,
            (Op::Mul, _) => Opcode::Mul,
            (Op::Div, false) => Opcode::Div,
            (Op::Div, true) => Opcode::DivInto,
            (Op::Sqrt, _) => Opcode::Sqrt,
            _ => Opcode::MulAdd,
        };
        let (value, is_kept) = (Value(index as u32), last_use[index] as usize > members[members.len() - 1]);
        links.push((opcode, if is_swapped { a } else { b }));
        links.push((if is_kept { Opcode::Store } else { Opcode::Spill }, value));
        running = Some(value);
    }
    let is_read = |value: Value| {
        links.iter().any(|&(opcode, other)| {
            other == value && !matches!(opcode, Opcode::Spill | Opcode::Square | Opcode::Sqrt)
        })
    };
    let needed = links.iter().filter(|&&(opcode, value)| opcode != Opcode::Spill || is_read(value));
    needed.map(|&(opcode, value)| (opcode, value, links.contains(&(Opcode::Spill, value)))).collect()
}

/// The [`ChainLoops`] over vectors of the type that the given intrinsics take.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! chain_loops {
    ($features:literal, $pass:literal, $T:ty; $zero:ident $load:ident $store:ident $add:ident $sub:ident $mul:ident $div:ident $sqrt:ident $fma:ident) => {{
        #[cfg(target_arch = "aarch64")]
        use std::arch::aarch64::*;
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::*;

        use super::chunks::CHUNK;

        /// Vectors per pass over the links: half of the registers.
        const PASS: usize = $pass;

        /// Takes `N` vectors through the links, from vector `first` on. It calls `prefetch` at each link.
        #[target_feature(enable = $features)]
        #[inline]
        unsafe fn pass<const N: usize>(links: &[Link], first: usize, mut prefetch: impl FnMut()) {
            let mut running = [$zero(); N];
            let bytes = size_of_val(&running[0]);
            let per_chunk = size_of::<[$T; CHUNK]>() / bytes;
            let mut term = (std::ptr::null::<u8>(), 0);
            for &Link { opcode, place: Source { start, step }, mask } in links {
                prefetch();
                let start = start.wrapping_add((first / per_chunk & mask) * step + first % per_chunk * bytes);
                macro_rules! each {
                    (|$x:ident, $at:ident, $term:ident| $body:expr) => {
                        for k in 0..N {
                            let within = k % per_chunk * bytes;
                            let ($x, $at) = (
                                &mut running[k],
                                start.wrapping_add(k / per_chunk * step + within).cast::<$T>(),
                            );
                            let $term = term.0.wrapping_add(k / per_chunk * term.1 + within).cast::<$T>();
                            // SAFETY: every place has these chunks.
                            #[allow(unused_unsafe)]
                            unsafe {
                                $body
                            }
                        }
                    };
                }
                match opcode {
                    Opcode::Load => each!(|x, at, _term| *x = $load(at)),
                    Opcode::Store | Opcode::Spill => each!(|x, at, _term| $store(at.cast_mut(), *x)),
                    Opcode::Add => each!(|x, at, _term| *x = $add(*x, $load(at))),
                    Opcode::Sub => each!(|x, at, _term| *x = $sub(*x, $load(at))),
                    Opcode::SubFrom => each!(|x, at, _term| *x = $sub($load(at), *x)),
                    Opcode::Mul => each!(|x, at, _term| *x = $mul(*x, $load(at))),
                    Opcode::Div => each!(|x, at, _term| *x = $div(*x, $load(at))),
                    Opcode::DivInto => each!(|x, at, _term| *x = $div($load(at), *x)),
                    Opcode::Square => each!(|x, _at, _term| *x = $mul(*x, *x)),
                    Opcode::Sqrt => each!(|x, _at, _term| *x = $sqrt(*x)),
                    Opcode::Term => term = (start, step),
                    Opcode::MulAdd => each!(|x, at, term| *x = $fma(*x, $load(at), $load(term))),
                }
            }
        }

        #[target_feature(enable = $features)]
        unsafe fn run(links: &[Link], chunks: usize, mut streams: [Stream; 4]) {
            let per_chunk = size_of::<[$T; CHUNK]>() / size_of_val(&$zero());
            let (mut done, vectors) = (0, chunks * per_chunk);
            // Prefetches are spread over the links, so that memory traffic overlaps with their arithmetic.
            let count = streams.iter().take_while(|stream| stream.step != 0).count();
            let (per_link, mut turn, mut owed) =
                ((PASS.div_ceil(per_chunk) * count).div_ceil(links.len()), 0, 0);
            // SAFETY: the caller's promise; no pass goes beyond the last chunk.
            unsafe {
                while done + PASS <= vectors {
                    owed += ((done + PASS) / per_chunk - done / per_chunk) * count;
                    pass::<PASS>(links, done, || {
                        for _ in 0..per_link.min(owed) {
                            streams[turn % 4].advance::<true>();
                            (turn, owed) = (if turn + 1 == count { 0 } else { turn + 1 }, owed - 1);
                        }
                    });
                    done += PASS;
                }
                while done < vectors {
                    pass::<4>(links, done, || ());
                    done += 4;
                }
            }
        }

        #[target_feature(enable = $features)]
        unsafe fn run_pair<const FIRST: usize, const SECOND: usize>(links: &[Link], chunks: usize, mut streams: [Stream; 4]) {
            // SAFETY: the caller's promise. Each vector is read before it is written, so the output may be an input.
            unsafe {
                // A chain that also adds up its results has more links.
                let &[a, b, c, out] = links else { return run(links, chunks, streams) };
                let apply = |opcode: Opcode, x, at: *const $T| match opcode {
                    Opcode::Add => $add(x, $load(at)),
                    Opcode::Sub => $sub(x, $load(at)),
                    Opcode::SubFrom => $sub($load(at), x),
                    Opcode::Mul => $mul(x, $load(at)),
                    _ => $mul(x, x),
                };
                let bytes = size_of_val(&$zero());
                for chunk in 0..chunks {
                    streams.iter_mut().for_each(Stream::advance::<true>);
                    for k in 0..size_of::<[$T; CHUNK]>() / bytes {
                        let at = |Link { place, .. }| place.start.wrapping_add(chunk * place.step + k * bytes).cast::<$T>();
                        let x = apply(CHEAP[FIRST], $load(at(a)), at(b));
                        $store(at(out).cast_mut(), apply(CHEAP[SECOND], x, at(c)));
                    }
                }
            }
        }

        const fn after<const N: usize>() -> [ChainLoop; 5] {
            [run_pair::<N, 0>, run_pair::<N, 1>, run_pair::<N, 2>, run_pair::<N, 3>, run_pair::<N, 4>]
        }
        // `SubFrom` never comes first.
        Some(&const { ChainLoops { any: run, pairs: [after::<0>(), after::<1>(), after::<2>(), after::<3>()] } })
    }};
}

/// The two of NEON's intrinsics that differ in form from those of x86.
#[cfg(target_arch = "aarch64")]
macro_rules! adapters {
    ($($vector:ident: $zero:ident $mul_add:ident = $splat:ident $fma:ident),*) => {$(
        #[target_feature(enable = "neon")]
        fn $zero() -> $vector {
            std::arch::aarch64::$splat(0.0)
        }

        #[target_feature(enable = "neon")]
        fn $mul_add(x: $vector, factor: $vector, term: $vector) -> $vector {
            std::arch::aarch64::$fma(term, x, factor)
        }
    )*};
}

#[cfg(target_arch = "aarch64")]
adapters!(float32x4_t: zero_f32 mul_add_f32 = vdupq_n_f32 vfmaq_f32, float64x2_t: zero_f64 mul_add_f64 = vdupq_n_f64 vfmaq_f64);

fn chain_loops(dtype: DType) -> Option<&'static ChainLoops> {
    match (Level::current(), dtype) {
        #[cfg(target_arch = "x86_64")]
        (Level::Avx2, DType::F32) => chain_loops!("avx2,fma", 8, f32;
            _mm256_setzero_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_add_ps _mm256_sub_ps
            _mm256_mul_ps _mm256_div_ps _mm256_sqrt_ps _mm256_fmadd_ps),
        #[cfg(target_arch = "x86_64")]
        (Level::Avx2, DType::F64) => chain_loops!("avx2,fma", 8, f64;
            _mm256_setzero_pd _mm256_loadu_pd _mm256_storeu_pd _mm256_add_pd _mm256_sub_pd
            _mm256_mul_pd _mm256_div_pd _mm256_sqrt_pd _mm256_fmadd_pd),
        #[cfg(target_arch = "x86_64")]
        (Level::Avx512, DType::F32) => chain_loops!("avx512f", 16, f32;
            _mm512_setzero_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_add_ps _mm512_sub_ps
            _mm512_mul_ps _mm512_div_ps _mm512_sqrt_ps _mm512_fmadd_ps),
        #[cfg(target_arch = "x86_64")]
        (Level::Avx512, DType::F64) => chain_loops!("avx512f", 16, f64;
            _mm512_setzero_pd _mm512_loadu_pd _mm512_storeu_pd _mm512_add_pd _mm512_sub_pd
            _mm512_mul_pd _mm512_div_pd _mm512_sqrt_pd _mm512_fmadd_pd),
        #[cfg(target_arch = "aarch64")]
        (Level::Baseline, DType::F32) => chain_loops!("neon", 16, f32;
            zero_f32 vld1q_f32 vst1q_f32 vaddq_f32 vsubq_f32 vmulq_f32 vdivq_f32 vsqrtq_f32 mul_add_f32),
        #[cfg(target_arch = "aarch64")]
        (Level::Baseline, DType::F64) => chain_loops!("neon", 16, f64;
            zero_f64 vld1q_f64 vst1q_f64 vaddq_f64 vsubq_f64 vmulq_f64 vdivq_f64 vsqrtq_f64 mul_add_f64),
        _ => None,
    }
}
