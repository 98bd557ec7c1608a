//! Matrix products, in blocks that depend on the layout alone, each on one thread.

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
/// With up to this many rows, the gemm crate reads `b` in place, a few columns at a time, which is slow
/// if its rows are far apart. So we copy strips of it first, each of this many rows.
const FEW_ROWS: usize = 48;
const STRIP: usize = 48;

#[derive(Clone, Copy)]
struct Matrix<T> {
    start: *const T,
    row_step: isize,
    col_step: isize,
}

impl<T: Copy + Default> Matrix<T> {
    fn at(&self, row: usize, col: usize) -> *const T {
        self.start.wrapping_offset(row as isize * self.row_step + col as isize * self.col_step)
    }

    /// Its first rows and columns in `copy`, as dense rows that do not compete for cache sets.
    ///
    /// # Safety
    /// It must have that many.
    unsafe fn copied(&self, [rows, cols]: [usize; 2], copy: &mut Vec<T>) -> Result<Matrix<T>> {
        let pitch = cols + if cols < 64 { 0 } else { 64 / size_of::<T>() };
        copy.clear();
        reserve(copy, rows * pitch)?;
        for row in 0..rows {
            // SAFETY: the caller's promise.
            unsafe {
                match self.col_step {
                    1 => copy.extend_from_slice(std::slice::from_raw_parts(self.at(row, 0), cols)),
                    _ => copy.extend((0..cols).map(|col| self.at(row, col).read())),
                }
            }
            copy.resize((row + 1) * pitch, T::default());
        }
        Ok(Matrix { start: copy.as_ptr(), row_step: pitch as isize, col_step: 1 })
    }
}

/// The product of `a` and `b`, for rows at `to` that are `pitch` apart.
#[derive(Clone, Copy)]
struct Block<T> {
    /// Rows, columns and depth; none is 0.
    shape: [usize; 3],
    a: Matrix<T>,
    b: Matrix<T>,
    to: *mut T,
    pitch: usize,
}

/// Multiplies by the gemm crate, for which `one` is one.
///
/// # Safety
/// The block's matrices must be readable, and its rows writable.
#[cfg(feature = "gemm")]
unsafe fn by_gemm<T: Ring>(block: &Block<T>, one: T, by_strips: bool, copy: &mut Vec<T>) -> Result<()> {
    let Block { shape: [m, n, k], a, b, to, pitch } = *block;
    let strip = if by_strips { STRIP } else { k };
    for first in (0..k).step_by(strip) {
        let (depth, b) = (strip.min(k - first), Matrix { start: b.at(first, 0), ..b });
        // SAFETY: the caller's promise; the strip is part of the block.
        unsafe {
            let b = if by_strips { b.copied([depth, n], copy)? } else { b };
            #[rustfmt::skip]
            gemm::gemm(
                m, n, depth,
                to, 1, pitch as isize, first > 0,
                a.at(0, first), a.col_step, a.row_step,
                b.start, b.col_step, b.row_step,
                one, one, false, false, false, gemm::Parallelism::None,
            );
        }
    }
    Ok(())
}

/// Checks that this thread can have the memory that the gemm crate takes for a block of this shape.
#[cfg(feature = "gemm")]
fn ensure_gemm_room<T>([m, n, k]: [usize; 3]) -> Result<()> {
    use crate::backend::host::ensure_room;

    /// The most depth and rows that it packs at a time, and more than it rounds a side up by.
    const PANEL: usize = 1024;
    const ROUNDING: usize = 64;
    thread_local! {
        static HAS_SLAB: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }
    // Each thread keeps a slab as large as the second-level cache.
    if !HAS_SLAB.get() {
        ensure_room::<u8>(gemm_common::cache::CACHE_INFO[1].cache_bytes)?;
        gemm_common::gemm::L2_SLAB.with(|_| HAS_SLAB.set(true));
    }
    ensure_room::<T>(k.min(PANEL) * (m.min(PANEL) + n + 2 * ROUNDING))
}

/// Adds up rows of `b`. `terms` is only room to work in.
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
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<T: Ring>(call: &Invocation, inputs: &[*mut u8], output: *mut T) -> Result<()> {
    let [a, b] = [0, 1].map(|index| Strided::<T>::new(&call.inputs[index], inputs[index]));
    let (batch, whole @ [m, n, k]) = (a.shape[0], [a.shape[1], b.shape[2], a.shape[2]]);
    let is_gemm = cfg!(feature = "gemm") && T::GEMM_ONE.is_some() && (m * n).saturating_mul(k) >= MIN_GEMM;
    let by_strips = is_gemm && m <= FEW_ROWS && n >= 512 && k >= 8 * STRIP && b.strides[2] == 1;
    let block = block_shape(batch, whole, is_gemm, by_strips);
    let [down, across, parts] = [0, 1, 2].map(|axis| whole[axis].div_ceil(block[axis]));
    // The first part of K goes to the output, and the others are added to it.
    let partials = HostBuffer::allocate((parts - 1) * call.len(), size_of::<T>())?;
    let (output, others) = (Shared(output), Shared(partials.as_ptr().cast::<T>()));

    let (count, per_task) =
        (batch * down * across * parts, (MIN_TASK / block.iter().product::<usize>() / 8).max(1));
    parallel::try_share(count.div_ceil(per_task), &|tasks| {
        #[cfg(feature = "gemm")]
        if is_gemm {
            ensure_gemm_room::<T>([block[0], block[1], if by_strips { STRIP } else { block[2] }])?;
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
                match T::GEMM_ONE {
                    #[cfg(feature = "gemm")]
                    Some(one) if is_gemm => by_gemm(&block, one, by_strips, &mut copy)?,
                    _ => by_rows(&block, &mut copy, &mut terms)?,
                }
            }
        }
        Ok(())
    })?;
    for part in 1..parts {
        for index in 0..call.len() {
            // SAFETY: the tasks have written both.
            unsafe {
                *output.at(index) =
                    output.at(index).read().plus(others.at((part - 1) * call.len() + index).read())
            };
        }
    }
    Ok(())
}
