//! Scatters values to the positions that an array of indices gives.

use num_traits::AsPrimitive;

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::Invocation;
use crate::primitives::ring::Ring;
use crate::primitives::strided::Strided;

/// Elements per task.
const TASK: usize = 1 << 16;
/// Threads can each take a band of the output's rows, but each then reads all of the indices. That pays only for rows
/// at least this long.
const MIN_BANDED_ROW: usize = 16;

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<T: Ring, P: AsPrimitive<usize>>(
    call: &Invocation,
    adds: bool,
    inputs: &[*mut u8],
    output: *mut T,
) {
    let values = Strided::<T>::new(&call.inputs[2], inputs[2]);
    let (indices, output) = (Strided::<P>::new(&call.inputs[1], inputs[1]), Shared(output));
    let ([outer, axis_len, inner], count) = ([0, 1, 2].map(|axis| call.shape()[axis]), indices.shape[0]);
    // Each task takes every index in turn, for some of the matrices or for some of their rows.
    let bands =
        if inner >= MIN_BANDED_ROW { (count * inner / TASK).clamp(1, parallel::threads()) } else { 1 };
    let (per_task, band) = ((TASK / (count * inner)).max(1), axis_len.div_ceil(bands));
    // SAFETY: the caller's promise; the indices are in range, and tasks are apart.
    unsafe {
        parallel::share(outer.div_ceil(per_task) * bands, &|tasks| {
            for task in tasks {
                let rows = piece(task % bands, band, axis_len);
                for matrix in piece(task / bands, per_task, outer) {
                    // Single elements are the usual case, and the loop over a row would double their time.
                    if inner == 1 {
                        let (from, step, to) =
                            (values.at([matrix]), values.strides[1], output.at(matrix * axis_len));
                        for (source, row) in
                            std::slice::from_raw_parts(indices.at([]), count).iter().enumerate()
                        {
                            let (value, to) = (from.offset(source as isize * step).read(), to.add(row.as_()));
                            to.write(if adds { to.read().plus(value) } else { value });
                        }
                        continue;
                    }
                    for source in 0..count {
                        let row: usize = indices.at([source]).read().as_();
                        let (from, to) =
                            (values.at([matrix, source]), output.at((matrix * axis_len + row) * inner));
                        for col in 0..if rows.contains(&row) { inner } else { 0 } {
                            let value = from.offset(col as isize * values.strides[2]).read();
                            to.add(col).write(if adds { to.add(col).read().plus(value) } else { value });
                        }
                    }
                }
            }
        });
    }
}
