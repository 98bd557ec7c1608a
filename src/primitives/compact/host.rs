//! Counts and lists a mask's true elements, some blocks at a time.

use super::block_len;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::Invocation;

/// Elements per task.
const TASK: usize = 1 << 17;

/// Calls `work` with the number, the first position and the elements of each block.
///
/// # Safety
/// The first input must be a dense mask that starts at `mask`.
unsafe fn for_each_block(call: &Invocation, mask: *const u8, work: &(dyn Fn(usize, usize, &[u8]) + Sync)) {
    let layout = &call.inputs[0].layout;
    // SAFETY: the caller's promise.
    let mask = unsafe { std::slice::from_raw_parts(mask.add(layout.offset), layout.len()) };
    let step = block_len(mask.len());
    let (blocks, per_task) = (mask.len().div_ceil(step), TASK.div_ceil(step));
    parallel::share(blocks.div_ceil(per_task), &|tasks| {
        for block in tasks.flat_map(|task| piece(task, per_task, blocks)) {
            work(block, block * step, &mask[piece(block, step, mask.len())]);
        }
    });
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn count(call: &Invocation, inputs: &[*mut u8], output: *mut u64) {
    let output = Shared(output);
    // Adding bytes as bytes takes the widest vectors, and so few cannot overflow.
    let sum = |run: &[u8]| u64::from(run.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte)));
    // SAFETY: the caller's promise; there is a count for each block.
    unsafe {
        for_each_block(call, inputs[0], &|block, _, mask| {
            output.at(block).write(mask.chunks(128).map(sum).sum())
        })
    }
}

/// # Safety
/// As for [`count`].
pub(super) unsafe fn compact(call: &Invocation, inputs: &[*mut u8], output: *mut i64) {
    let output = Shared(output);
    // SAFETY: the caller's promise; the counts are whole, and each block writes below its own end and the result's.
    unsafe {
        let counts = std::slice::from_raw_parts(inputs[1].cast::<u64>(), call.inputs[1].layout.len());
        for_each_block(call, inputs[0], &|block, first, mask| {
            let mut next = counts[..block].iter().sum::<u64>() as usize;
            let end = call.len().min(next + counts[block] as usize);
            for (start, run) in (first..).step_by(16).zip(mask.chunks(16)) {
                if run == [0; 16] {
                    continue;
                }
                // Each position takes the next place, and keeps it only if its element is true.
                for (position, &byte) in (start..).zip(run) {
                    if next >= end {
                        return;
                    }
                    output.at(next).write(position as i64);
                    next += usize::from(byte);
                }
            }
        })
    }
}
