//! Decides how work-items divide elementwise work that runs in the output's order; see `map.cl`.

use smallvec::smallvec;

use super::indexing::{Indices, Packs, Size, SizeList};
use super::key::{Choice, MAX_UNROLLED_CODE, MIN_PACKED, Tiling, is_misaligned, widest_pack};
use crate::backend::opencl::Limits;
use crate::backend::opencl::runtime::limits::PACK_BYTES;
use crate::ir::{FusedKernel, Instr, Kind};
use crate::op::Op;

/// A map of this many elements fills a GPU many times over, even with two packs for each work-item.
const MIN_DOUBLED: usize = 1 << 22;

/// Whether it stands for dozens of a device's instructions.
fn takes_long(instr: &Instr) -> bool {
    matches!(instr.kind, Kind::Apply(op, _) if op.is_math_function() || op == Op::Philox)
}

pub(crate) fn map<'a>(kernel: &'a FusedKernel, limits: &Limits) -> Choice<'a> {
    let indices = Indices { kernel, axes: smallvec![(0..kernel.shape.len()).collect()] };
    let widest = widest_pack(kernel);
    let gathers = kernel.accesses.iter().any(|access| access.is_gathered);
    // One misaligned access normally rules out packs. Bytes are so slow to move singly that packing the other accesses
    // still pays, unless the misaligned one is a store.
    let spoils_packs = |index: usize| {
        is_misaligned(&indices, index, 0, widest) && (widest < PACK_BYTES || kernel.is_stored(index))
    };
    let is_long = || kernel.code.instrs.iter().any(takes_long);
    let (width, packs) = if kernel.len() < MIN_PACKED || kernel.code.instrs.len() > MAX_UNROLLED_CODE {
        (1, 1)
    } else if gathers {
        // A gather must first wait for its index, so more loads have to be in flight to keep memory busy.
        (widest, (16 / widest).clamp(2, 4))
    } else if (0..kernel.accesses.len()).any(spoils_packs) {
        // Without packs, neighbouring work-items take neighbouring elements, so their accesses coalesce.
        (1, widest.clamp(2, 8))
    } else if limits.is_gpu && kernel.len() >= MIN_DOUBLED && is_long() {
        // A work-item has no load in flight while it computes, so it makes up for that with a second one.
        (widest, 2)
    } else {
        (widest, 1)
    };
    let group = limits.group().min(if gathers { 128 } else { 256 });
    let mut sizes = SizeList::default();
    sizes.add(Size::Named("LEN"), kernel.len());
    let (tiling, groups) = (Tiling::Map { packs }, kernel.len().div_ceil(group * packs * width));
    let packs = smallvec![Packs::whole(0, width); kernel.accesses.len()];
    Choice { tiling, group, width, indices, packs, sizes, groups }
}
