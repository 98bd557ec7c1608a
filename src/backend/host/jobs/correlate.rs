//! Correlations, a tile at a time, from a copy of the input that has its zeros around it.

use std::sync::OnceLock;

use super::Strided;
use super::ring::{Ring, combine_rows};
use crate::backend::host::moves::{self, Rect};
use crate::backend::host::parallel::{self, Shared, piece};
use crate::backend::host::uninitialised_vec;
use crate::error::Result;
use crate::kernel::Job;

/// The columns of a tile, and its elements.
const TILE_COLS: usize = 2048;
const TILE: usize = 1 << 16;

/// # Safety
/// As for [`super::run`].
pub(super) unsafe fn run<T: Ring>(
    job: &Job,
    before: [usize; 3],
    inputs: &[*mut u8],
    output: *mut T,
) -> Result<()> {
    let [x, mask] = [0, 1].map(|index| Strided::<T>::new(&job.inputs[index], inputs[index]));
    let (out, output, taps) = (&job.shape, Shared(output), job.inputs[1].layout.len());
    let area = (32 * TILE / taps).clamp(1024, TILE);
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
    let (mut terms, failure) = (uninitialised_vec(taps)?, OnceLock::new());
    terms.extend((0..taps).map(term));

    parallel::share(out[0] * down * across, &|tasks| {
        let len = mask.shape[0] * held_rows * pitch;
        let Ok(mut held) = uninitialised_vec(len).map_err(|error| failure.set(error)) else { return };
        held.resize(len, T::default());
        for tile in tasks {
            let (cols, rows) =
                (piece(tile % across, tile_cols, out[2]), piece(tile / across % down, tile_rows, out[1]));
            let plane = tile / (across * down);
            // The columns of the input that are held, and how many zeros come before them.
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
                // A row of results is computed as soon as its last line is here, and still in the cache.
                let row = (line + 1).wrapping_sub((mask.shape[0] - 1) * held_rows + mask.shape[1]);
                if row < rows.len() {
                    let to = output.at((plane * out[1] + rows.start + row) * out[2] + cols.start);
                    // SAFETY: every term's row is held, and tiles are apart.
                    unsafe { combine_rows(held[row * pitch..].as_ptr(), &terms, to, cols.len()) };
                }
            }
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
