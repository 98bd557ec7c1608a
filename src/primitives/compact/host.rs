//! Counts and lists a mask's true elements, some blocks at a time.

use num_traits::AsPrimitive;

use super::block_len;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::Invocation;
use crate::primitives::flags::odd_bytes;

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
    // Adding in `u8` puts the most elements in a vector, and a run of 128 zeros and ones cannot overflow.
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
pub(super) unsafe fn compact<P: Copy + 'static>(call: &Invocation, inputs: &[*mut u8], output: *mut P)
where
    usize: AsPrimitive<P>,
{
    let output = Shared(output);
    // SAFETY: the caller's promise; the counts cover their whole buffer, and each block writes below both its own end
    // and the result's.
    unsafe {
        let counts = std::slice::from_raw_parts(inputs[1].cast::<u64>(), call.inputs[1].layout.len());
        for_each_block(call, inputs[0], &|block, first, mask| {
            let mut next = counts[..block].iter().sum::<u64>() as usize;
            let (end, output) = (call.len().min(next + counts[block] as usize), output.at(0));
            let (runs, rest) = mask.as_chunks::<64>();
            let mut last = [0; 64];
            last[..rest.len()].copy_from_slice(rest);
            for (start, run) in (first..).step_by(64).zip(runs.iter().chain([&last])) {
                for offset in odd_bytes(&bytemuck::cast(*run)).take(end.saturating_sub(next)) {
                    output.add(next).write((start + offset).as_());
                    next += 1;
                }
            }
        })
    }
}
