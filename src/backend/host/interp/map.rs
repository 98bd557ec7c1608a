//! Cuts an elementwise kernel into tasks and blocks.

use std::ops::Range;

use super::lookahead::{Lookahead, ahead};
use super::machine::Machine;
use super::program::HostProgram;
use super::walk::{SharedWalks, Walk, Walks};
use crate::backend::host::memory::scratch::Scratch;
use crate::backend::host::runtime::parallel::{self, piece};
use crate::backend::host::simd::chunks::CHUNK;
use crate::backend::host::simd::moves::Rect;
use crate::backend::host::simd::non_temporal;
use crate::backend::host::simd::transpose::transpose;
use crate::error::Result;
use crate::ir::FusedKernel;

/// Rows at least this long are worth their own blocks, which can then be read in place.
const MIN_ROW: usize = 256;
/// Shorter axes than this gain nothing from tiles.
const MIN_TILE: usize = 8;
/// The combined size of a tile's transposed inputs.
const STAGE_BYTES: usize = 512 << 10;
/// The usual length of a tile's rows.
const TILE_COLS: usize = 1024;
/// Tiles of an output this large bypass the cache, on any x86-64 processor.
const MIN_NON_TEMPORAL: usize = 16 << 20;
/// Longer code is bound by arithmetic, so fewer elements of it make a task.
const MAX_SHORT_CODE: usize = 24;

/// How many elements make a task: enough work to pay for waking a thread.
pub(crate) fn task_len(kernel: &FusedKernel) -> usize {
    if kernel.code.instrs.len() > MAX_SHORT_CODE { 1 << 13 } else { 1 << 16 }
}

/// # Safety
/// As for [`crate::backend::host::run`].
#[inline]
pub(crate) unsafe fn run(kernel: &FusedKernel, buffers: &[*mut u8]) -> Result<()> {
    let program = HostProgram::new(&kernel.code, kernel.stores.iter().map(|store| store.value), &[]);
    let mut walks = Walk::all(kernel, buffers);
    let (len, block) = (kernel.len(), program.block_len());
    if let Some(tiles) = Tiles::new(kernel, &walks) {
        // SAFETY: the caller's promise.
        return unsafe { tiles.run(&program, &SharedWalks(walks)) };
    }
    // SAFETY: the caller's promise; the copies outlive the walks' last use.
    let _copies = unsafe { Walk::lengthen_all(&mut walks, kernel) };
    let (step, may_repeat) = (task_len(kernel), !overwrites_input(kernel, buffers));
    if len < 2 * step {
        let mut machine = Machine::new(&program, block)?;
        // SAFETY: the caller's promise.
        unsafe { run_range(&mut machine, kernel, &walks, 0..len, block, may_repeat) };
        return Ok(());
    }
    let is_non_temporal = Walk::stream_all(&mut walks, kernel, buffers);
    let may_repeat = may_repeat && !is_non_temporal;
    let walks = SharedWalks(walks);
    parallel::try_share(len.div_ceil(step), &|tasks| {
        let walks = walks.get();
        let mut machine = Machine::new(&program, block)?;
        machine.lookahead = Lookahead::new(ahead(block, program.is_one_chain()), program.streams());
        for task in tasks {
            // SAFETY: the caller's promise; tasks have disjoint ranges.
            unsafe { run_range(&mut machine, kernel, &walks, piece(task, step, len), block, may_repeat) };
        }
        non_temporal::finish();
        Ok(())
    })
}

pub(crate) fn overwrites_input(kernel: &FusedKernel, buffers: &[*mut u8]) -> bool {
    let output = kernel.stores.last().and_then(|store| kernel.accesses[store.access].buffer);
    output.is_some_and(|output| buffers.iter().filter(|&&start| start == buffers[output]).count() > 1)
}

/// Cuts `range` into blocks of at most `block` elements, which as far as possible are whole chunks within one long row.
/// If `may_repeat` allows computing an element twice, a row's last chunk overlaps the one before, to be whole.
#[inline]
fn blocks(
    walks: &[Walk],
    range: Range<usize>,
    block: usize,
    may_repeat: bool,
) -> impl Iterator<Item = Range<usize>> {
    // A run of one repeated element is cheaper to copy than a dense one, so it must be longer to earn its own blocks.
    let is_long = |&(len, stride): &(usize, isize)| len >= if stride == 0 { 4 * MIN_ROW } else { MIN_ROW };
    let row = walks.iter().map(Walk::run).filter(is_long).map(|run| run.0).min().unwrap_or(usize::MAX);
    let mut start = range.start;
    let mut row_end = if start < row { row } else { (start / row + 1) * row };
    std::iter::from_fn(move || {
        if start == row_end {
            row_end += row;
        }
        let end = range.end.min(row_end);
        let left = (end - start).min(block);
        let has_room =
            may_repeat && end - range.start >= CHUNK && row < usize::MAX && end + row - row_end >= CHUNK;
        let len = if left > MIN_ROW || (has_room && left > CHUNK) { left / CHUNK * CHUNK } else { left };
        start += len;
        (len > 0).then(|| start - if has_room { len.max(CHUNK) } else { len }..start)
    })
}

/// # Safety
/// As for [`Machine::run_and_store`], with a capacity of `block`.
#[inline]
unsafe fn run_range(
    machine: &mut Machine<'_>,
    kernel: &FusedKernel,
    walks: &[Walk],
    range: Range<usize>,
    block: usize,
    may_repeat: bool,
) {
    for block in blocks(walks, range, block, may_repeat) {
        machine.lookahead.aim(walks, &block);
        // SAFETY: the caller's promise.
        unsafe { machine.run_and_store(0..kernel.code.instrs.len(), &kernel.stores, walks, block) };
    }
}

/// A domain cut into tiles over two axes: the last one, and another along which an input is dense. Such inputs are
/// first transposed into scratch memory, which stays in the second-level cache.
struct Tiles<'a> {
    kernel: &'a FusedKernel,
    /// The axis of a tile's rows.
    axis: usize,
    rows: usize,
    cols: usize,
    /// The accesses to transpose.
    staged: Vec<usize>,
    /// Whether the output bypasses the cache. Short rows then cost nothing, so tiles are tall, and
    /// their inputs are read in long runs.
    is_tall: bool,
}

impl<'a> Tiles<'a> {
    #[inline]
    fn new(kernel: &'a FusedKernel, walks: &[Walk]) -> Option<Tiles<'a>> {
        let [_, .., cols] = kernel.shape[..] else { return None };
        let crossing = |index: usize| {
            let axis = kernel.crossing_axis(&kernel.accesses[index]);
            axis.filter(|&axis| kernel.shape[axis].min(cols) >= MIN_TILE && !kernel.is_stored(index))
        };
        let axis = (0..kernel.accesses.len()).find_map(crossing)?;
        let staged: Vec<usize> =
            (0..kernel.accesses.len()).filter(|&index| crossing(index) == Some(axis)).collect();
        let bytes: usize = staged.iter().map(|&index| kernel.accesses[index].dtype.size()).sum();
        let output = kernel.stores[0].access;
        let (size, strides) = (walks[output].size(), &kernel.accesses[output].strides);
        let is_tall = cfg!(target_arch = "x86_64")
            && kernel.accesses.len() == staged.len() + 1
            && kernel.len() * size >= MIN_NON_TEMPORAL
            && kernel.shape[axis].min(cols) >= MIN_ROW
            && walks[output].locate(0).0.addr().is_multiple_of(64)
            && matches!(strides.split_last(), Some((1, outer)) if outer.iter().all(|stride| stride * size as isize % 64 == 0));
        let area = (STAGE_BYTES / bytes).next_power_of_two().max(CHUNK * CHUNK) >> usize::from(is_tall);
        let cols =
            if is_tall { CHUNK } else { cols.min(TILE_COLS.max(area / kernel.shape[axis] / CHUNK * CHUNK)) };
        let rows = kernel.shape[axis].min((area / cols).next_multiple_of(16));
        Some(Tiles { kernel, axis, rows, cols, staged, is_tall })
    }

    /// The index of a tile's first element, and its rows and columns.
    fn locate(&self, tile: usize) -> (usize, usize, usize) {
        let shape = &self.kernel.shape;
        let (mut rest, mut first, mut inner) = (tile, 0, 1);
        let (mut rows, mut cols) = (1, 1);
        for (axis, &len) in shape.iter().enumerate().rev() {
            let step = self.step(axis);
            let range = piece(rest % len.div_ceil(step), step, len);
            rest /= len.div_ceil(step);
            first += range.start * inner;
            inner *= len;
            if axis == self.axis {
                rows = range.len();
            } else if axis + 1 == shape.len() {
                cols = range.len();
            }
        }
        (first, rows, cols)
    }

    fn step(&self, axis: usize) -> usize {
        match axis {
            _ if axis == self.axis => self.rows,
            _ if axis + 1 == self.kernel.shape.len() => self.cols,
            _ => 1,
        }
    }

    /// # Safety
    /// As for [`crate::backend::host::run`].
    unsafe fn run(&self, program: &HostProgram, walks: &SharedWalks) -> Result<()> {
        let kernel = self.kernel;
        let count: usize =
            kernel.shape.iter().enumerate().map(|(axis, len)| len.div_ceil(self.step(axis))).product();
        let per_task = (task_len(kernel) / (self.rows * self.cols)).max(1);
        // Long rows are padded so that they do not compete for cache sets; short ones stay dense.
        let pitch = |cols: usize, size: usize| if cols >= MIN_ROW { cols + 64 / size } else { cols };
        let stage_bytes = |index: &usize| {
            let size = kernel.accesses[*index].dtype.size();
            (self.rows * pitch(self.cols, size) * size).next_multiple_of(64)
        };
        let block = program.block_len();
        parallel::try_share(count.div_ceil(per_task), &|tasks| {
            let mut machine = Machine::new(program, block)?;
            machine.lookahead = Lookahead::new(ahead(block, program.is_one_chain()), program.streams());
            let walks = walks.get();
            let scratch = Scratch::new(self.staged.iter().map(stage_bytes).sum())?;
            for (first, rows, cols) in
                tasks.flat_map(|task| piece(task, per_task, count)).map(|tile| self.locate(tile))
            {
                let strides = |index: usize| {
                    let strides = &kernel.accesses[index].strides;
                    (strides[self.axis], strides[strides.len() - 1])
                };
                let branch = |(index, walk): (usize, &Walk)| {
                    walk.branch(first, [(rows, strides(index).0), (cols, strides(index).1)])
                };
                let mut local: Walks = walks.iter().enumerate().map(branch).collect();
                local[kernel.stores[0].access].is_non_temporal = self.is_tall;
                let mut stage = scratch.start;
                for index in &self.staged {
                    let (walk, (row_stride, col_stride)) = (&mut local[*index], strides(*index));
                    let (size, pitch) = (walk.size(), pitch(cols, walk.size()));
                    // SAFETY: the tile is inside the access, and the stage has room for it.
                    unsafe {
                        transpose(
                            &Rect { start: walk.locate(0).0, rows, cols, row_stride, col_stride },
                            size,
                            stage,
                            pitch,
                        )
                    };
                    *walk = Walk::over(stage, size, [(rows, pitch as isize), (cols, 1)]);
                    stage = stage.wrapping_add(stage_bytes(index));
                }
                // SAFETY: the caller's promise; tiles are disjoint.
                unsafe { run_range(&mut machine, kernel, &local, 0..rows * cols, block, false) };
                non_temporal::finish();
            }
            Ok(())
        })
    }
}
