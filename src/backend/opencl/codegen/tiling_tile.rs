//! Decides whether elementwise work goes by tiles, and their shape; see `tile.cl`.

use smallvec::smallvec;

use super::indexing::{Indices, Packs, Size, SizeList};
use super::key::{
    BATCH, COL, Choice, MAX_UNROLLED_CODE, MIN_PACKED, ROW, Tiling, is_misaligned, suits_ragged_packs,
    widest_pack,
};
use crate::backend::opencl::Limits;
use crate::backend::opencl::runtime::limits::PACK_BYTES;
use crate::ir::{Access, FusedKernel};
use crate::layout::Dims;

/// Rows shorter than this are read well enough through the cache.
const MIN_TILE: usize = 16;
const TILE_SIDE: usize = 64;
/// On a side at least this long, a partly empty last tile matters little.
const LONG_SIDE: usize = 512;
/// Shorter rows lie so close together that one group covers several of them even without tiles.
const MIN_SHARED_ROW: usize = 512;

/// The axis before the last, if the kernel reads neighbouring rows of one buffer, as stencils do. In a
/// tile, the first-level cache then serves each row to all its readers.
fn shared_rows(kernel: &FusedKernel) -> Option<usize> {
    let [.., rows, cols] = kernel.shape[..] else { return None };
    let axis = kernel.shape.len() - 2;
    let is_near = |a: &Access, b: &Access| {
        let apart = a.offset.abs_diff(b.offset);
        a.buffer.is_some()
            && a.buffer == b.buffer
            && a.strides == b.strides
            && (cols / 2..=4 * a.strides[axis].unsigned_abs()).contains(&apart)
    };
    let is_shared = || kernel.accesses.iter().any(|a| kernel.accesses.iter().any(|b| is_near(a, b)));
    (rows >= MIN_TILE && cols >= MIN_SHARED_ROW && is_shared()).then_some(axis)
}

/// The axes that form one side of the tiled domain, outermost first. The side starts as the axis `first`. While it is
/// short and not a whole number of tiles, it takes the axis from `free` that continues it in the memory of `access`.
fn side_axes(kernel: &FusedKernel, access: &Access, first: usize, free: &mut Dims) -> Dims {
    let (mut axes, mut len): (Dims, _) = (smallvec![first], kernel.shape[first]);
    while len < LONG_SIDE
        && !len.is_multiple_of(TILE_SIDE)
        && let Some(next) =
            free.iter().position(|&axis| access.strides[axis] == access.strides[first] * len as isize)
    {
        axes.insert(0, free.remove(next));
        len *= kernel.shape[axes[0]];
    }
    axes
}

pub(crate) fn tile<'a>(kernel: &'a FusedKernel, limits: &Limits) -> Option<Choice<'a>> {
    let last = kernel.shape.len().checked_sub(1).filter(|_| kernel.len() >= MIN_PACKED)?;
    let crossing =
        |index: usize| kernel.crossing_axis(&kernel.accesses[index]).filter(|_| !kernel.is_stored(index));
    let crossed = (0..kernel.accesses.len()).find_map(|index| {
        let axis = crossing(index)?;
        let mut batch: Dims = (0..last).filter(|&other| other != axis).collect();
        let cols = side_axes(kernel, &kernel.accesses[kernel.stores[0].access], last, &mut batch);
        let rows = side_axes(kernel, &kernel.accesses[index], axis, &mut batch);
        let indices = Indices { kernel, axes: smallvec![batch, rows, cols] };
        let (rows, cols) = (indices.len(ROW), indices.len(COL));
        (cols >= MIN_TILE && rows * cols >= MIN_TILE * MIN_TILE).then_some((axis, indices))
    });
    let is_crossed = crossed.is_some();
    let (axis, indices) = crossed.or_else(|| {
        let axis = shared_rows(kernel)?;
        Some((
            axis,
            Indices { kernel, axes: smallvec![(0..axis).collect(), smallvec![axis], smallvec![last]] },
        ))
    })?;
    let staged = || (0..kernel.accesses.len()).filter(|&index| crossing(index) == Some(axis));

    let side = |index: usize, most: usize| indices.len(index).next_power_of_two().min(most);
    // Narrow elements are stored singly if packs do not divide the rows. A wider tile then leaves fewer cache lines
    // partly written.
    let stores_singly = suits_ragged_packs(kernel) && !indices.len(COL).is_multiple_of(widest_pack(kernel));
    let mut rows = side(ROW, if is_crossed { TILE_SIDE >> usize::from(stores_singly) } else { 8 });
    let mut cols = side(COL, if is_crossed { TILE_SIDE * TILE_SIDE / rows } else { 256 });
    let staged_bytes: usize = staged().map(|index| kernel.accesses[index].dtype.size()).sum();
    let all_bytes: usize = kernel.accesses.iter().map(|access| access.dtype.size()).sum();
    let mut group = limits.group().min(if is_crossed { 512 } else { 256 });
    (rows, cols) = (rows.min(group), cols.min(group));
    // Each element that a work-item holds takes registers and another copy of the code.
    let most_held = (256 / all_bytes).min(4 * MAX_UNROLLED_CODE / kernel.code.instrs.len()).clamp(1, 32);
    while (rows + 4) * cols * staged_bytes > limits.usable_local_bytes() || rows * cols > group * most_held {
        *if rows >= cols { &mut rows } else { &mut cols } /= 2;
    }
    if rows.min(cols) < 2 {
        return None;
    }

    let along = |access: usize| if crossing(access) == Some(axis) { ROW } else { COL };
    let widest = widest_pack(kernel).min(rows).min(cols);
    let is_aligned = |index: usize| {
        let mut accesses = (0..kernel.accesses.len()).filter(|&access| along(access) == index);
        indices.len(index).is_multiple_of(widest)
            && !accesses.any(|access| is_misaligned(&indices, access, index, widest))
    };
    let is_ragged = !is_aligned(ROW)
        && suits_ragged_packs(kernel)
        && indices.axes[ROW].len() == 1
        && staged().all(|access| indices.step(&kernel.accesses[access], ROW) == 1);
    let (height, width) = match (is_aligned(ROW) || is_ragged, is_aligned(COL)) {
        (true, true) => (widest, widest),
        (true, false) if is_crossed && suits_ragged_packs(kernel) => (widest, 1),
        _ => (1, 1),
    };
    if width == 1 && widest >= PACK_BYTES {
        // Loads of single bytes keep memory busy only if each work-item issues as many as it can hold.
        let held = if height > 1 { most_held.min(height) } else { most_held };
        group = (rows * cols).div_ceil(held).next_power_of_two().min(group).max(rows).max(cols);
    }
    let packs = (0..kernel.accesses.len()).map(|access| match along(access) {
        ROW => Packs { along: ROW, width: height, is_ragged },
        _ => Packs::whole(COL, width),
    });

    let (down, across) = (indices.len(ROW).div_ceil(rows), indices.len(COL).div_ceil(cols));
    let mut sizes = SizeList::default();
    sizes.add(Size::Named("ROWS"), indices.len(ROW));
    sizes.add(Size::Named("COLS"), indices.len(COL));
    sizes.add(Size::NamedDivisor("TILES_ACROSS"), across);
    sizes.add(Size::NamedDivisor("TILES_DOWN"), down);
    let (group, groups) = (group.min(rows * cols / height), indices.len(BATCH) * down * across);
    let (tiling, packs) = (Tiling::Tile { rows, cols, height }, packs.collect());
    Some(Choice { tiling, group, width, indices, packs, sizes, groups })
}
