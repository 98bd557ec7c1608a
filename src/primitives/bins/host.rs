//! Each task fills bins of its own, which are then merged in order. The tasks follow from the shape alone, so sums
//! have the same bits at any number of threads.

use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use num_traits::AsPrimitive;

use crate::backend::host::HostBuffer;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::{HostCall, Tensor};
use crate::dtype::{DType, by_dtype};
use crate::error::Result;
use crate::layout::Layout;
use crate::op::Aggregate;
use crate::primitives::order::{Bits, ExtremeKeys};
use crate::primitives::ring::Ring;
use crate::primitives::strided::Strided;

/// Values per task, at least.
const TASK: usize = 1 << 16;
/// The work is cut until there are this many tasks.
const TASKS: usize = 32;
/// A task takes at least this many values for each of its bins, so that clearing and merging the bins costs little.
const VALUES_PER_BIN: usize = 8;
/// The fewest columns that a task takes, unless there are no more.
const MIN_BAND: usize = 256;
/// With up to this many groups, neighbouring values often update the same bin and would wait for each other. So they go
/// in turn to several copies of the bins.
const FEW_GROUPS: usize = 63;
const COPIES: usize = 4;
/// Fewer values do not repay clearing and merging the copies.
const MIN_FOR_COPIES: usize = TASK / 16;

/// What a bin holds, and how values get there. An empty bin is `State::default()`.
trait Tally: Copy + Sync {
    type Element: Copy;
    type State: Copy + Default;

    fn add(self, state: Self::State, x: Self::Element) -> Self::State;
    fn merge(self, state: Self::State, later: Self::State) -> Self::State;
    fn finish(self, state: Self::State) -> Self::Element;
}

#[derive(Clone, Copy)]
struct WrappingSum<T>(PhantomData<T>);

impl<T: Ring> Tally for WrappingSum<T> {
    type Element = T;
    type State = T;

    fn add(self, sum: T, x: T) -> T {
        sum.plus(x)
    }

    fn merge(self, sum: T, later: T) -> T {
        sum.plus(later)
    }

    fn finish(self, sum: T) -> T {
        sum
    }
}

/// Adds `f32` as `f64`, which is more accurate than adding them pairwise.
#[derive(Clone, Copy)]
struct WidenedSum;

impl Tally for WidenedSum {
    type Element = f32;
    type State = f64;

    fn add(self, sum: f64, x: f32) -> f64 {
        sum + f64::from(x)
    }

    fn merge(self, sum: f64, later: f64) -> f64 {
        sum + later
    }

    fn finish(self, sum: f64) -> f32 {
        sum as f32
    }
}

/// Adds `f64`, and keeps a second sum of the exact rounding error of each addition.
#[derive(Clone, Copy)]
struct CompensatedSum;

impl Tally for CompensatedSum {
    type Element = f64;
    type State = [f64; 2];

    fn add(self, [sum, error]: [f64; 2], x: f64) -> [f64; 2] {
        let next = sum + x;
        let added = next - sum;
        [next, error + ((sum - (next - added)) + (x - added))]
    }

    fn merge(self, [sum, error]: [f64; 2], later: [f64; 2]) -> [f64; 2] {
        self.add([sum, error + later[1]], later[0])
    }

    fn finish(self, [sum, error]: [f64; 2]) -> f64 {
        if error.is_finite() { sum + error } else { sum }
    }
}

impl<K: Bits> Tally for ExtremeKeys<K> {
    type Element = K;
    type State = K;

    fn add(self, best: K, x: K) -> K {
        best.max(self.of(x))
    }

    fn merge(self, best: K, later: K) -> K {
        best.max(later)
    }

    fn finish(self, best: K) -> K {
        self.element(best)
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
unsafe fn fill<A: Tally>(tally: A, host: &HostCall<'_>) -> Result<()> {
    let (call, output) = (host.call, Shared(host.outputs[0].cast::<A::Element>()));
    let values = Strided::<A::Element>::new(&call.inputs[1], host.inputs[1]);
    let ([outer, len, inner], groups) = ([0, 1, 2].map(|axis| values.shape[axis]), call.shape()[1]);
    // A task takes some matrices, a band of their columns, and a part of their rows.
    let per_task = (TASK / (len * inner)).max(1);
    let batches = outer.div_ceil(per_task);
    let band = inner.div_ceil(TASKS.div_ceil(batches).min(len * inner / TASK).max(1)).max(MIN_BAND);
    let bands = inner.div_ceil(band);
    let part = len
        .div_ceil(TASKS.div_ceil(batches * bands))
        .max(TASK / band.min(inner))
        .max(VALUES_PER_BIN * groups);
    let parts = len.div_ceil(part);

    // One more row of bins takes the values that belong to no group.
    let matrix_len = (groups + 1) * inner;
    let memory = HostBuffer::allocate((parts * outer).saturating_mul(matrix_len), size_of::<A::State>())?;
    let bins = Shared(memory.as_ptr().cast::<A::State>());
    let (labels, label_buffer) = (&call.inputs[0], Shared(host.inputs[0]));
    parallel::share(parts * batches * bands, &|tasks| {
        for task in tasks {
            let (cols, number) = (piece(task % bands, band, inner), task / bands / batches);
            let rows = piece(number, part, len);
            for matrix in piece(task / bands % batches, per_task, outer) {
                let own = bins.at((number * outer + matrix) * matrix_len + cols.start);
                // SAFETY: the caller's promise; tasks have bins of their own.
                unsafe {
                    for group in 0..=groups {
                        (0..cols.len())
                            .for_each(|col| own.add(group * inner + col).write(Default::default()));
                    }
                    let (from, bins) =
                        ((values.at([matrix, rows.start, cols.start]), values.strides), (own, inner));
                    by_dtype!(labels.dtype, P => {
                        let labels = from_raw_parts(label_buffer.at(0).cast::<P>().add(labels.layout.offset + rows.start), rows.len());
                        add_rows(tally, (labels, groups), from, bins, cols.len())
                    }; [U16 u16, U32 u32]);
                }
            }
        }
    });

    let (lines, per_task) = (outer * groups, (TASK / (parts * inner)).max(1));
    parallel::share(lines.div_ceil(per_task), &|tasks| {
        for range in tasks.map(|task| piece(task, per_task, lines)) {
            // A matrix's groups are consecutive in both the bins and the result, but the bins have one more row.
            for matrix in range.start / groups..range.end.div_ceil(groups) {
                let own =
                    range.start.max(matrix * groups) * inner..range.end.min((matrix + 1) * groups) * inner;
                for at in own {
                    // SAFETY: the tasks above have filled every bin; the rest is the caller's promise.
                    unsafe {
                        let bin =
                            |number: usize| bins.at(number * outer * matrix_len + at + matrix * inner).read();
                        let merged = (1..parts).fold(bin(0), |state, number| tally.merge(state, bin(number)));
                        output.at(at).write(tally.finish(merged));
                    }
                }
            }
        }
    });
    Ok(())
}

/// For each label, adds `cols` values of its row to that label's row of bins. The rows of bins lie `pitch` apart.
///
/// # Safety
/// The values must be readable, and the bins initialised and this thread's own.
unsafe fn add_rows<A: Tally, P: AsPrimitive<usize>>(
    tally: A,
    (labels, groups): (&[P], usize),
    (from, strides): (*const A::Element, &[isize]),
    (bins, pitch): (*mut A::State, usize),
    cols: usize,
) {
    let (row_step, col_step) = (strides[1], strides[2]);
    let row =
        |(row, label): (usize, &P)| (groups.min(label.as_()), from.wrapping_offset(row as isize * row_step));
    let rows = labels.iter().enumerate().map(row);
    // SAFETY: the caller's promise; there are bins for each label up to `groups`.
    unsafe {
        // Single values are the usual case, and the loop over a row would double their time.
        if pitch == 1 && groups <= FEW_GROUPS && labels.len() >= MIN_FOR_COPIES {
            let mut copies = [[A::State::default(); COPIES]; FEW_GROUPS + 1];
            for (turn, (label, from)) in rows.enumerate() {
                let bin = &mut copies[label % (FEW_GROUPS + 1)][turn % COPIES];
                *bin = tally.add(*bin, *from);
            }
            for (label, copies) in copies[..groups].iter().enumerate() {
                *bins.add(label) = copies.iter().fold(*bins.add(label), |bin, &copy| tally.merge(bin, copy));
            }
        } else if pitch == 1 {
            rows.for_each(|(label, from)| *bins.add(label) = tally.add(*bins.add(label), *from));
        } else {
            for (label, from) in rows {
                for (bin, col) in from_raw_parts_mut(bins.add(label * pitch), cols).iter_mut().zip(0isize..) {
                    *bin = tally.add(*bin, *from.offset(col * col_step));
                }
            }
        }
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run(aggregate: Aggregate, call: HostCall<'_>) -> Result<()> {
    if let [labels] = &call.call.inputs[..] {
        // A count is a sum of ones.
        let (mut sum, mut one) = (call.call.clone(), 1i64);
        sum.inputs.push(Tensor {
            dtype: DType::I64,
            layout: Layout::from_axes([(1, 0), (labels.layout.len(), 0), (1, 0)], 0),
        });
        // SAFETY: the caller's promise; the new input has one element.
        return unsafe {
            run(aggregate, HostCall { call: &sum, inputs: &[call.inputs[0], (&raw mut one).cast()], ..call })
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match (aggregate, call.call.dtype()) {
            (Aggregate::Sum, DType::F32) => fill(WidenedSum, &call),
            (Aggregate::Sum, DType::F64) => fill(CompensatedSum, &call),
            (Aggregate::Sum, dtype) => {
                by_dtype!(dtype, K => fill(WrappingSum::<K>(PhantomData), &call); bits)
            }
            (Aggregate::Extreme(end), dtype) => {
                by_dtype!(dtype, K => fill(ExtremeKeys::<K>::new(dtype, end), &call); bits)
            }
        }
    }
}
