//! Random bits, computing each block once for the neighbours that share it.

use super::loops::{self, CHUNK, Inputs, Source};
use super::simd::{Output, Routine};
use crate::dtype::DType;
use crate::op::{Op, random};

pub(super) struct SharedBlocks;

/// The bits for `indices`, if they come in `BLOCKS` equal runs that each lie in one block.
#[inline(always)]
fn by_blocks<const BLOCKS: usize>(indices: &[u64; CHUNK], stream: u64, key: u64) -> Option<[u64; CHUNK]> {
    let run = CHUNK / BLOCKS;
    if (0..CHUNK).fold(0, |differences, k| differences | indices[k] ^ indices[k / run * run]) > 1 {
        return None;
    }
    let (mut first, mut second, mut bits) = ([0; BLOCKS], [0; BLOCKS], [0; CHUNK]);
    for block in 0..BLOCKS {
        [first[block], second[block]] = random::block(indices[block * run] >> 1, stream, key);
    }
    for (k, bits) in bits.iter_mut().enumerate() {
        *bits = if indices[k] & 1 == 0 { first[k / run] } else { second[k / run] };
    }
    Some(bits)
}

impl Routine for SharedBlocks {
    type Input = Inputs;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, &Inputs { sources, .. }: &Inputs) {
        for (chunk, output) in output.chunks_exact_mut(8 * CHUNK).enumerate() {
            let sources = sources
                .map(|source| Source { start: source.start.wrapping_add(chunk * source.step), ..source });
            // SAFETY: the caller provides a chunk of each source for each chunk of the output.
            unsafe {
                let [indices, stream, key] = sources.map(|source| source.start);
                let (stream, key) =
                    (stream.cast::<u64>().read_unaligned(), key.cast::<u64>().read_unaligned());
                let indices = indices.cast::<[u64; CHUNK]>().read_unaligned();
                let shared = match sources[1].step | sources[2].step {
                    0 => match by_blocks::<{ CHUNK / 4 }>(&indices, stream, key) {
                        None => by_blocks::<{ CHUNK / 2 }>(&indices, stream, key),
                        bits => bits,
                    },
                    _ => None,
                };
                match shared {
                    Some(bits) => output.as_mut_ptr().cast::<[u64; CHUNK]>().write_unaligned(bits),
                    None => loops::from_table(Op::Philox, DType::U64, DType::U64)(output, &sources.into()),
                }
            }
        }
    }
}
