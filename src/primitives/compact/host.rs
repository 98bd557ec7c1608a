//! Lists the positions where a running count goes up.

use num_traits::AsPrimitive;

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::Invocation;

/// Elements per task.
const TASK: usize = 1 << 16;

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<P: AsPrimitive<usize> + Sync>(
    call: &Invocation,
    counts: *const P,
    output: *mut i64,
) {
    let (len, output) = (call.inputs[0].layout.len(), Shared(output));
    // SAFETY: the caller's promise; each count below the total comes just before one position.
    unsafe {
        let counts = std::slice::from_raw_parts(counts, len);
        parallel::share(len.div_ceil(TASK), &|tasks| {
            for range in tasks.map(|task| piece(task, TASK, len)) {
                let (mut before, end) = (
                    range.start.checked_sub(1).map_or(0, |at| counts[at].as_()),
                    counts[range.end - 1].as_().min(call.len()),
                );
                // Each position takes the next place, and keeps it only if the count then goes up.
                for position in range {
                    if before >= end {
                        break;
                    }
                    output.at(before).write(position as i64);
                    before = counts[position].as_();
                }
            }
        });
    }
}
