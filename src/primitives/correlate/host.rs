//! Correlations, a tile at a time. Each tile works on a copy of its part of the input, padded with zeros.

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::moves::{self, Rect};
use crate::backend::host::{filled_vec, try_collect};
use crate::device::Invocation;
use crate::error::Result;
use crate::primitives::ring::{Ring, combine_rows};
use crate::primitives::strided::Strided;

/// The usual number of columns in a tile.
const TILE_COLS: usize = 2048;
/// The most elements in a tile.
const TILE: usize = 1 << 16;
/// Each tile is a task, so a large mask gets smaller tiles, of about this many products, down to [`MIN_TILE`] elements.
const TILE_PRODUCTS: usize = 32 * TILE;
const MIN_TILE: usize = 1024;

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<T: Ring>(
    call: &Invocation,
    before: [usize; 3],
    inputs: &[*mut u8],
    output: *mut T,
) -> Result<()> {
    let [x, mask] = [0, 1].map(|index| Strided::<T>::new(&call.inputs[index], inputs[index]));
    let (out, output, taps) = (call.shape(), Shared(output), call.inputs[1].layout.len());
    let estimate = call.inputs.get(2).map(|estimate| Strided::<T>::new(estimate, inputs[2]));
    let area = (TILE_PRODUCTS / taps).clamp(MIN_TILE, TILE);
    let tile_cols = out[2].min(TILE_COLS.max(area / out[1]).min(area));
    let tile_rows = out[1].min(area / tile_cols);
    let (down, across) = (out[1].div_ceil(tile_rows), out[2].div_ceil(tile_cols));
    let (held_rows, pitch) = (tile_rows + mask.shape[1] - 1, tile_cols + mask.shape[2] - 1);

    let term = |tap: usize| {
        let (line, col) = (tap / mask.shape[2], tap % mask.shape[2]);
        let (plane, row) = (line / mask.shape[1], line % mask.shape[1]);
        // SAFETY: the caller's promise.
        (unsafe { mask.at([plane, row, col]).read() }, ((plane * held_rows + row) * pitch + col) as isize)
    };
    let terms = try_collect((0..taps).map(term))?;
    let are_weights_finite = terms.iter().all(|term| term.0.is_finite());

    parallel::try_share(out[0] * down * across, &|tasks| {
        let mut held = filled_vec(mask.shape[0] * held_rows * pitch, T::default())?;
        for tile in tasks {
            let (cols, rows) =
                (piece(tile % across, tile_cols, out[2]), piece(tile / across % down, tile_rows, out[1]));
            let plane = tile / (across * down);
            let adopt = |estimate: &Strided<'_, T>| {
                rows.clone().all(|row| {
                    let (from, to) = (
                        estimate.at([plane, row, cols.start]),
                        output.at((plane * out[1] + row) * out[2] + cols.start),
                    );
                    // SAFETY: the caller's promise; tiles are apart.
                    unsafe { copy_finite(from, estimate.strides[2], to, cols.len()) }
                })
            };
            if estimate.as_ref().is_some_and(adopt) {
                continue;
            }
            // The first column of the input that is copied, and how many zeros come before it.
            let (first, lead) =
                (cols.start.saturating_sub(before[2]), before[2].saturating_sub(cols.start).min(pitch));
            let count = x.shape[2].saturating_sub(first).min(pitch - lead);
            for line in 0..mask.shape[0] * held_rows {
                let index = [plane + line / held_rows, rows.start + line % held_rows];
                let [i0, i1] = [0, 1].map(|axis| index[axis].wrapping_sub(before[axis]));
                let count = if i0 < x.shape[0] && i1 < x.shape[1] { count } else { 0 };
                let to = &mut held[line * pitch..][..pitch];
                to[..lead].fill(T::default());
                to[lead + count..].fill(T::default());
                if count > 0 {
                    let start = x.at([i0, i1, first]).cast_mut().cast();
                    let rect = Rect { start, rows: 1, cols: count, row_stride: 0, col_stride: x.strides[2] };
                    // SAFETY: these elements lie inside the input, and the line has room for them.
                    unsafe { moves::gather(&rect, size_of::<T>(), to[lead..].as_mut_ptr().cast()) };
                }
                // A row of results is computed as soon as its last line has been copied, while that is in the cache.
                let row = (line + 1).wrapping_sub((mask.shape[0] - 1) * held_rows + mask.shape[1]);
                if row < rows.len() {
                    let to = output.at((plane * out[1] + rows.start + row) * out[2] + cols.start);
                    // SAFETY: every term's row is held, and tiles are apart.
                    unsafe { combine_rows(held[row * pitch..].as_ptr(), &terms, to, cols.len()) };
                    for col in cols.clone().take(if are_weights_finite { 0 } else { usize::MAX }) {
                        // SAFETY: the caller's promise; the result is one of this tile's.
                        unsafe {
                            if let Some(sum) = edge_sum(&x, &mask, before, [plane, rows.start + row, col]) {
                                to.add(col - cols.start).write(sum);
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    })
}

/// Copies `len` elements that lie `step` apart, and says whether all are finite.
///
/// # Safety
/// The elements must be readable, and `to` writable and apart from them.
unsafe fn copy_finite<T: Ring>(from: *const T, step: isize, to: *mut T, len: usize) -> bool {
    (0..len).fold(true, |are_finite, index| {
        // SAFETY: the caller's promise.
        let element = unsafe { from.offset(index as isize * step).read() };
        // SAFETY: the caller's promise.
        unsafe { to.add(index).write(element) };
        are_finite & element.is_finite()
    })
}

/// If the mask reaches past the input at `index`, returns the result there without the padding. The zeros of the
/// padding would turn an infinite or NaN weight into a NaN, in a result that the weight should not affect.
///
/// # Safety
/// Both arrays must be readable.
unsafe fn edge_sum<T: Ring>(
    x: &Strided<'_, T>,
    mask: &Strided<'_, T>,
    before: [usize; 3],
    index: [usize; 3],
) -> Option<T> {
    let taps = [0, 1, 2].map(|axis| {
        let end = (x.shape[axis] + before[axis]).saturating_sub(index[axis]);
        before[axis].saturating_sub(index[axis])..end.min(mask.shape[axis])
    });
    if (0..3).all(|axis| taps[axis].len() == mask.shape[axis]) {
        return None;
    }
    let mut sum = T::default();
    for plane in taps[0].clone() {
        for row in taps[1].clone() {
            for tap in taps[2].clone().map(|col| [plane, row, col]) {
                let at = [0, 1, 2].map(|axis| index[axis] + tap[axis] - before[axis]);
                // SAFETY: the taps were cut to those that lie over the input.
                sum = unsafe { sum.add_product::<false>(x.at(at).read(), mask.at(tap).read()) };
            }
        }
    }
    Some(sum)
}
