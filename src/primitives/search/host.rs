//! Binary searches on all cores.

use std::slice::from_raw_parts;

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::Invocation;
use crate::primitives::order::{Bits, Keys};

/// Values per task.
const TASK: usize = 1 << 12;

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<K: Bits>(call: &Invocation, right: bool, inputs: &[*mut u8], output: *mut i64) {
    let (keys, output) = (Keys::<K>::new(call.inputs[0].dtype), Shared(output));
    // SAFETY: the caller's promise; tasks are apart.
    unsafe {
        let [sorted, values] = [0, 1].map(|k| {
            from_raw_parts(
                inputs[k].cast::<K>().add(call.inputs[k].layout.offset),
                call.inputs[k].layout.len(),
            )
        });
        parallel::share(values.len().div_ceil(TASK), &|tasks| {
            for index in tasks.flat_map(|task| piece(task, TASK, values.len())) {
                let wanted = keys.of(values[index]);
                let place =
                    sorted.partition_point(|&x| keys.of(x) < wanted || (right && keys.of(x) == wanted));
                output.at(index).write(place as i64);
            }
        });
    }
}
