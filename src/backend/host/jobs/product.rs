//! Matrix products, in blocks that depend on the layout alone, each on one thread.

use super::Strided;
use super::ring::{Ring, combine_rows};
use crate::backend::host::HostBuffer;
use crate::backend::host::parallel::{self, Shared, piece};
use crate::error::Result;
use crate::kernel::Job;

/// The multiplications that make a task worth a thread.
const MIN_TASK: usize = 1 << 20;
/// Blocks are cut until there are this many, unless they would be too small to be fast.
const TASKS: usize = 32;
/// Below this many multiplications, the gemm crate takes longer to start than a plain loop to finish.
const MIN_GEMM: usize = 512;
/// With up to this many rows, the gemm crate reads `b` in place, a few columns at a time, which is slow
/// if its rows are far apart. So we copy strips of it first, each of this many rows.
const FEW_ROWS: usize = 48;
const STRIP: usize = 48;

/// The rows, columns and depth of a block.
fn block_shape(batch: usize, whole: [usize; 3], is_gemm: bool, by_strips: bool) -> [usize; 3] {
    let mut block = whole;
    if !is_gemm {
        // A block of `b` stays in the cache.
        block[1] = block[1].min(((1 << 16) / whole[2]).next_multiple_of(64).max(64));
    }
    loop {
        let count: usize = batch * (0..3).map(|axis| whole[axis].div_ceil(block[axis])).product::<usize>();
        let longer = usize::from(block[1] > block[0]);
        let axis = match () {
            _ if by_strips && block[1] >= 2048 => 1,
            _ if count >= TASKS || block.iter().product::<usize>() < 2 * MIN_TASK => return block,
            // Strips are quick to copy only while they are wide.
            _ if by_strips && block[2] >= 2048 => 2,
            _ if by_strips && count >= 4 => return block,
            _ if block[longer] >= 512 || (count < 4 && block[longer] >= 128) => longer,
            _ if block[2] >= 16 * block[longer].max(64) => 2,
            _ => return block,
        };
        block[axis] = block[axis].div_ceil(2).next_multiple_of(32);
    }
}

/// # Safety
/// As for [`super::run`].
pub(super) unsafe fn run<T: Ring>(job: &Job, inputs: &[*mut u8], output: *mut T) -> Result<()> {
    let [a, b] = [0, 1].map(|index| Strided::<T>::new(&job.inputs[index], inputs[index]));
    let (batch, whole @ [m, n, k]) = (a.shape[0], [a.shape[1], b.shape[2], a.shape[2]]);
    let is_gemm = cfg!(feature = "gemm") && T::GEMM_ONE.is_some() && (m * n).saturating_mul(k) >= MIN_GEMM;
    let by_strips = is_gemm && m <= FEW_ROWS && n >= 512 && k >= 8 * STRIP && b.strides[2] == 1;
    let block = block_shape(batch, whole, is_gemm, by_strips);
    let [down, across, parts] = [0, 1, 2].map(|axis| whole[axis].div_ceil(block[axis]));
    // The first part of K goes to the output, and the others are added to it.
    let partials = HostBuffer::allocate((parts - 1) * job.len(), size_of::<T>())?;
    let (output, others) = (Shared(output), Shared(partials.as_ptr().cast::<T>()));

    let (count, per_task) =
        (batch * down * across * parts, (MIN_TASK / block.iter().product::<usize>() / 8).max(1));
    parallel::share(count.div_ceil(per_task), &|tasks| {
        let (mut terms, mut dense) = (Vec::new(), Vec::new());
        for unit in tasks.flat_map(|task| piece(task, per_task, count)) {
            let (cols, rows) = (piece(unit % across, block[1], n), piece(unit / across % down, block[0], m));
            let (matrix, part) = (unit / (across * down) % batch, unit / (across * down * batch));
            let depths = piece(part, block[2], k);
            let first = (matrix * m + rows.start) * n + cols.start;
            let to = if part == 0 { output.at(first) } else { others.at((part - 1) * job.len() + first) };
            let (mut from, mut step) = (b.at([matrix, depths.start, cols.start]), b.strides[1]);
            // SAFETY: the caller's promise; blocks lie inside the matrices, and apart from each other.
            unsafe {
                #[cfg(feature = "gemm")]
                if let Some(one) = T::GEMM_ONE.filter(|_| is_gemm) {
                    let (depth, padding) =
                        (if by_strips { STRIP } else { depths.len() }, 64 / size_of::<T>());
                    for first in depths.clone().step_by(depth) {
                        let strip = first..depths.end.min(first + depth);
                        if by_strips {
                            dense.clear();
                            for depth in strip.clone() {
                                let row = b.at([matrix, depth, cols.start]);
                                dense.extend_from_slice(std::slice::from_raw_parts(row, cols.len()));
                                dense.resize(dense.len() + padding, T::default());
                            }
                            (from, step) = (dense.as_ptr(), (cols.len() + padding) as isize);
                        }
                        #[rustfmt::skip]
                        gemm::gemm(
                            rows.len(), cols.len(), strip.len(),
                            to, 1, n as isize, first > depths.start,
                            a.at([matrix, rows.start, first]), a.strides[2], a.strides[1],
                            from, b.strides[2], step,
                            one, one, false, false, false, gemm::Parallelism::None,
                        );
                    }
                    continue;
                }
                if b.strides[2] != 1 || cols.len() < n {
                    dense.clear();
                    depths.clone().for_each(|depth| {
                        dense.extend(cols.clone().map(|col| b.at([matrix, depth, col]).read()))
                    });
                    (from, step) = (dense.as_ptr(), cols.len() as isize);
                }
                for row in rows.clone() {
                    terms.clear();
                    terms.extend(
                        (0..)
                            .zip(depths.clone())
                            .map(|(index, depth)| (a.at([matrix, row, depth]).read(), index * step)),
                    );
                    combine_rows(from, &terms, to.add((row - rows.start) * n), cols.len());
                }
            }
        }
    });
    for part in 1..parts {
        for index in 0..job.len() {
            // SAFETY: the tasks have written both.
            unsafe {
                *output.at(index) =
                    output.at(index).read().plus(others.at((part - 1) * job.len() + index).read())
            };
        }
    }
    Ok(())
}
