//! Random bits. Neighbouring elements share a Philox block, so this loop computes each block only once.

use super::chunks::{CHUNK, Inputs, Source};
use super::level::{Output, Routine};
use super::table::from_table;
use crate::dtype::DType;
use crate::op::{Op, random};

pub(super) struct SharedBlocks;

/// The bits for `indices`, if they step evenly through `BLOCKS` consecutive whole blocks. A block serves two indices,
/// and each index may be repeated.
#[inline(always)]
fn by_blocks<const BLOCKS: usize>(indices: &[u64; CHUNK], stream: u64, key: u64) -> Option<[u64; CHUNK]> {
    let (run, counter) = (CHUNK / BLOCKS, indices[0] >> 1);
    let mut differences = 0;
    for (k, index) in indices.iter().enumerate() {
        differences |= index ^ (2 * counter).wrapping_add((2 * k / run) as u64);
    }
    if differences != 0 {
        return None;
    }
    let (mut first, mut second, mut bits) = ([0; BLOCKS], [0; BLOCKS], [0; CHUNK]);
    for block in 0..BLOCKS {
        [first[block], second[block]] = random::block(counter + block as u64, stream, key);
    }
    for (k, bits) in bits.iter_mut().enumerate() {
        *bits = if k % run < run / 2 { first[k / run] } else { second[k / run] };
    }
    Some(bits)
}

impl Routine for SharedBlocks {
    type Input = Inputs;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, inputs: &Inputs) {
        let ([indices, stream, key], plain) =
            (inputs.sources, from_table(Op::Philox, DType::U64, DType::U64));
        // SAFETY: the caller provides a chunk of each source for each chunk of the output.
        unsafe {
            if stream.step | key.step != 0 {
                return plain(output, inputs);
            }
            let [number, seed] = [stream, key].map(|source| source.start.cast::<u64>().read_unaligned());
            for (chunk, output) in output.chunks_exact_mut(8 * CHUNK).enumerate() {
                let start = indices.start.add(chunk * indices.step);
                let (own, to) = (
                    start.cast::<[u64; CHUNK]>().read_unaligned(),
                    output.as_mut_ptr().cast::<[u64; CHUNK]>(),
                );
                if let Some(bits) = by_blocks::<{ CHUNK / 4 }>(&own, number, seed) {
                    to.write_unaligned(bits);
                } else if let Some(bits) = by_blocks::<{ CHUNK / 2 }>(&own, number, seed) {
                    to.write_unaligned(bits);
                } else {
                    plain(output, &[Source { start, ..indices }, stream, key].into());
                }
            }
        }
    }
}
