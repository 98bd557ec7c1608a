//! Matrix products, in blocks that depend on the layout alone, each on one thread.

use super::block::{Block, FEW_ROWS, Matrix, STRIP};
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::{HostBuffer, reserve};
use crate::device::Invocation;
use crate::error::Result;
use crate::primitives::ring::{Ring, combine_rows};
use crate::primitives::strided::Strided;

/// The multiplications that make a task worth a thread.
const MIN_TASK: usize = 1 << 20;
/// Blocks are cut until there are this many, unless they would be too small to be fast.
const TASKS: usize = 32;
/// Below this many multiplications, the gemm crate takes longer to start than a plain loop to finish.
const MIN_GEMM: usize = 512;
/// Each block packs its operands again, so a side is halved only from this length on.
const LONG_SIDE: usize = 512;
/// With fewer blocks, idle cores cost more than small blocks do.
const FEW_TASKS: usize = 4;
/// Strips this wide are halved, so that their copies stay in the cache. A depth this long is halved to make more tasks.
const LONG_STRIP: usize = 2048;
/// Strips are quick to copy only while they are wide.
const MIN_STRIP_WIDTH: usize = 512;
/// Without gemm, a block of `b` has about this many elements, so that it stays in the cache.
const CACHED_BLOCK: usize = 1 << 16;

/// Computes each row of the block as a weighted sum of the rows of `b`. `copy` and `terms` are scratch space.
///
/// # Safety
/// The block's matrices must be readable, and its rows writable.
unsafe fn by_rows<T: Ring>(block: &Block<T>, copy: &mut Vec<T>, terms: &mut Vec<(T, isize)>) -> Result<()> {
    let Block { shape: [m, n, k], a, b, to, pitch } = *block;
    reserve(terms, k)?;
    // SAFETY: the caller's promise.
    unsafe {
        let b = if b.col_step != 1 || n < pitch { b.copied([k, n], copy)? } else { b };
        for row in 0..m {
            terms.clear();
            terms.extend((0..k).map(|depth| (a.at(row, depth).read(), depth as isize * b.row_step)));
            combine_rows(b.start, terms, to.add(row * pitch), n);
        }
    }
    Ok(())
}

/// The rows, columns and depth of a block.
fn block_shape(batch: usize, whole: [usize; 3], is_gemm: bool, by_strips: bool) -> [usize; 3] {
    let mut block = whole;
    if !is_gemm {
        block[1] = block[1].min((CACHED_BLOCK / whole[2]).next_multiple_of(64).max(64));
    }
    loop {
        let count: usize = batch * (0..3).map(|axis| whole[axis].div_ceil(block[axis])).product::<usize>();
        let longer = usize::from(block[1] > block[0]);
        let axis = match () {
            _ if by_strips && block[1] >= LONG_STRIP => 1,
            _ if count >= TASKS || block.iter().product::<usize>() < 2 * MIN_TASK => return block,
            // Strips are quick to copy only while they are wide, so the depth is cut instead.
            _ if by_strips && block[2] >= LONG_STRIP => 2,
            _ if by_strips && count >= FEW_TASKS => return block,
            _ if block[longer] >= LONG_SIDE || (count < FEW_TASKS && block[longer] >= LONG_SIDE / 4) => {
                longer
            }
            _ if block[2] >= 16 * block[longer].max(64) => 2,
            _ => return block,
        };
        block[axis] = block[axis].div_ceil(2).next_multiple_of(32);
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<T: Ring>(call: &Invocation, inputs: &[*mut u8], output: *mut T) -> Result<()> {
    let [a, b] = [0, 1].map(|index| Strided::<T>::new(&call.inputs[index], inputs[index]));
    let (batch, whole @ [m, n, k]) = (a.shape[0], [a.shape[1], b.shape[2], a.shape[2]]);
    let is_gemm =
        cfg!(feature = "gemm") && !call.dtype().is_integer() && (m * n).saturating_mul(k) >= MIN_GEMM;
    let by_strips = is_gemm
        && !call.dtype().is_complex()
        && m <= FEW_ROWS
        && n >= MIN_STRIP_WIDTH
        && k >= 8 * STRIP
        && b.strides[2] == 1;
    let block = block_shape(batch, whole, is_gemm, by_strips);
    let [down, across, parts] = [0, 1, 2].map(|axis| whole[axis].div_ceil(block[axis]));
    // The first part of the depth goes to the output, and the other parts are added to it.
    let partials = HostBuffer::allocate((parts - 1) * call.len(), size_of::<T>())?;
    let (output, others) = (Shared(output), Shared(partials.as_ptr().cast::<T>()));

    let (count, per_task) =
        (batch * down * across * parts, (MIN_TASK / block.iter().product::<usize>() / 8).max(1));
    parallel::try_share(count.div_ceil(per_task), &|tasks| {
        #[cfg(feature = "gemm")]
        if is_gemm {
            super::gemm::ensure_gemm_room::<T>([
                block[0],
                block[1],
                if by_strips { STRIP } else { block[2] },
            ])?;
        }
        let (mut terms, mut copy) = (Vec::new(), Vec::new());
        for unit in tasks.flat_map(|task| piece(task, per_task, count)) {
            let (cols, rows) = (piece(unit % across, block[1], n), piece(unit / across % down, block[0], m));
            let (matrix, part) = (unit / (across * down) % batch, unit / (across * down * batch));
            let depths = piece(part, block[2], k);
            let first = (matrix * m + rows.start) * n + cols.start;
            let to = if part == 0 { output.at(first) } else { others.at((part - 1) * call.len() + first) };
            let corner = |of: &Strided<T>, row, col| Matrix {
                start: of.at([matrix, row, col]),
                row_step: of.strides[1],
                col_step: of.strides[2],
            };
            let (a, b) = (corner(&a, rows.start, depths.start), corner(&b, depths.start, cols.start));
            let block = Block { shape: [rows.len(), cols.len(), depths.len()], a, b, to, pitch: n };
            // SAFETY: the caller's promise; blocks lie inside the matrices, and apart from each other.
            unsafe {
                match is_gemm {
                    #[cfg(feature = "gemm")]
                    true => super::gemm::multiply(block, call.dtype(), by_strips, &mut copy)?,
                    _ => by_rows(&block, &mut copy, &mut terms)?,
                }
            }
        }
        Ok(())
    })?;
    for part in 1..parts {
        for index in 0..call.len() {
            // SAFETY: the tasks have written the output and every partial result.
            unsafe {
                *output.at(index) =
                    output.at(index).read().plus(others.at((part - 1) * call.len() + index).read())
            };
        }
    }
    Ok(())
}
