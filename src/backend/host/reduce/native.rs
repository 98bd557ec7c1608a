//! *Native* loops, which do a whole reduction or scan without the interpreter. They exist for combining functions that
//! are a single commutative operation on each part of the state.

use std::any::TypeId;
use std::marker::PhantomData;

use super::columns::{Columns, Operation, ReduceColumns};
use super::scan_floats;
use crate::backend::host::simd::chunks::for_class;
use crate::backend::host::simd::level::{Compiled, Output, Routine, compiled, prefetch, prefetch_run};
use crate::dtype::DType;
use crate::ir::{Function, SHORT_AXIS};
use crate::op::Op;

/// Dense rows, and the state that each starts from. If `start_step` is 0, all rows start from the same state.
pub(crate) struct DenseRows {
    pub elements: *const u8,
    pub rows: usize,
    pub cols: usize,
    pub start: *const u8,
    pub start_step: usize,
    /// For a scan: where each row's last state goes.
    pub ends: *mut u8,
}

#[derive(Clone, Copy)]
pub(crate) struct Native {
    /// Writes one state per row; `start` must be the identity.
    pub reduce: Compiled<DenseRows>,
    pub columns: Compiled<Columns>,
    pub scans: Option<Scans>,
}

/// The loops for inclusive scans, along rows and down columns.
#[derive(Clone, Copy)]
pub(crate) struct Scans {
    pub rows: Compiled<DenseRows>,
    pub columns: Compiled<DenseRows>,
}

impl Scans {
    fn of_sum<O: Operation<T: Default + 'static>>() -> Scans {
        Scans { rows: compiled::<ScanRows<O>>(), columns: compiled::<ScanColumns<O>>() }
    }
}

/// The numbers of independent accumulators in the main loop and in the loop for the remainder.
const WIDE: usize = 64;
const NARROW: usize = 16;
/// How many elements the accumulators take before they are combined.
const BLOCK: usize = 1024;
/// How many bytes ahead to prefetch.
const AHEAD: usize = 2048;
/// The same for a loop that does nothing but read. It prefetches into the second-level cache, which can wait for more
/// lines at a time than the first.
const FAR_AHEAD: usize = 4096;

/// Combines `accumulators` with the elements at `from`, side by side.
///
/// # Safety
/// `from` must have `N` elements.
#[inline(always)]
unsafe fn absorb<O: Operation, const N: usize>(accumulators: &mut [O::T; N], from: *const O::T) {
    // SAFETY: the caller's promise. Reading the elements as one array lets the accumulators stay in registers.
    let elements = unsafe { from.cast::<[O::T; N]>().read() };
    for k in 0..N {
        accumulators[k] = O::apply(accumulators[k], elements[k]);
    }
}

/// # Safety
/// `from` must have `len` elements.
#[inline(always)]
unsafe fn reduce_block<O: Operation>(from: *const O::T, len: usize, identity: O::T) -> O::T {
    let (mut narrow, mut done) = ([identity; NARROW], 0);
    // SAFETY: every read is below `len`.
    unsafe {
        if len >= WIDE {
            let mut wide = [identity; WIDE];
            while done + WIDE <= len {
                prefetch_run::<O::T, WIDE>(from.add(done).wrapping_byte_add(FAR_AHEAD));
                absorb::<O, WIDE>(&mut wide, from.add(done));
                done += WIDE;
            }
            for k in 0..NARROW {
                let (first, second) = (O::apply(wide[k], wide[k + 16]), O::apply(wide[k + 32], wide[k + 48]));
                narrow[k] = O::apply(first, second);
            }
        }
        while done + NARROW <= len {
            absorb::<O, NARROW>(&mut narrow, from.add(done));
            done += NARROW;
        }
        let four: [O::T; 4] = std::array::from_fn(|k| {
            O::apply(O::apply(narrow[k], narrow[k + 8]), O::apply(narrow[k + 4], narrow[k + 12]))
        });
        let rest = (done..len).fold(identity, |rest, k| O::apply(rest, from.add(k).read()));
        O::apply(O::apply(O::apply(four[0], four[2]), O::apply(four[1], four[3])), rest)
    }
}

struct ReduceRows<O>(PhantomData<O>);

impl<O: Operation> Routine for ReduceRows<O> {
    type Input = DenseRows;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(
        output: &mut Output,
        &DenseRows { elements, rows, cols, start, .. }: &DenseRows,
    ) {
        // SAFETY: the caller provides the rows, the identity, and room for a state per row.
        unsafe {
            let identity = start.cast::<O::T>().read();
            // Each step of a short row depends on the previous one, so four rows are interleaved to hide the latency.
            let abreast = if cols <= SHORT_AXIS { rows / 4 * 4 } else { 0 };
            for row in (0..abreast / 4).map(|group| 4 * group) {
                let (from, mut totals) = (elements.cast::<O::T>().add(row * cols), [identity; 4]);
                prefetch::<true>(from.wrapping_byte_add(AHEAD).cast());
                for k in 0..cols {
                    (0..4).for_each(|r| totals[r] = O::apply(totals[r], from.add(r * cols + k).read()));
                }
                output.as_mut_ptr().cast::<O::T>().add(row).cast::<[O::T; 4]>().write(totals);
            }
            for row in abreast..rows {
                let (from, mut total) = (elements.cast::<O::T>().add(row * cols), identity);
                if cols <= SHORT_AXIS {
                    (0..cols).for_each(|k| total = O::apply(total, from.add(k).read()));
                } else {
                    for first in (0..cols).step_by(BLOCK) {
                        total = O::apply(
                            total,
                            reduce_block::<O>(from.add(first), BLOCK.min(cols - first), identity),
                        );
                    }
                }
                output.as_mut_ptr().cast::<O::T>().add(row).write(total);
            }
        }
    }
}

struct ScanRows<O>(PhantomData<O>);

impl<O: Operation<T: Default + 'static>> Routine for ScanRows<O> {
    type Input = DenseRows;

    /// Only for sums. Groups of eight are scanned independently, so that only one addition per group depends on the
    /// previous group. The row's start is added last, so that it adds only one rounding to each result.
    #[inline(always)]
    unsafe fn run<const FMA: bool>(
        output: &mut Output,
        &DenseRows { elements, rows, cols, start, start_step, ends }: &DenseRows,
    ) {
        for row in 0..rows {
            // SAFETY: the caller provides the rows, their starts, and room for the results and for each row's end.
            unsafe {
                let (from, to) = (
                    elements.cast::<O::T>().add(row * cols),
                    output.as_mut_ptr().cast::<O::T>().add(row * cols),
                );
                let (base, mut carry) = (start.cast::<O::T>().add(row * start_step).read(), O::T::default());
                let mut done = 0;
                if TypeId::of::<O::T>() == TypeId::of::<f32>() {
                    done = cols / scan_floats::GROUP * scan_floats::GROUP;
                    let last = scan_floats::run(
                        from.cast(),
                        to.cast(),
                        done,
                        (&raw const base).cast::<f32>().read(),
                    );
                    (&raw mut carry).cast::<f32>().write(last);
                }
                for first in (done / 8..cols / 8).map(|group| 8 * group) {
                    prefetch::<true>(from.add(first).cast::<u8>().wrapping_add(AHEAD));
                    let mut group = from.add(first).cast::<[O::T; 8]>().read();
                    (1..8).for_each(|k| group[k] = O::apply(group[k - 1], group[k]));
                    let group = group.map(|sum| O::apply(carry, sum));
                    to.add(first).cast::<[O::T; 8]>().write(group.map(|sum| O::apply(base, sum)));
                    carry = group[7];
                }
                for k in cols / 8 * 8..cols {
                    carry = O::apply(carry, from.add(k).read());
                    to.add(k).write(O::apply(base, carry));
                }
                ends.cast::<O::T>().add(row).write(O::apply(base, carry));
            }
        }
    }
}

/// Writes the running sums down at least two columns. The row of sums at `start` is added last, so that it adds only
/// one rounding to each result.
struct ScanColumns<O>(PhantomData<O>);

impl<O: Operation<T: Default>> ScanColumns<O> {
    /// Takes `N` columns at a time. The last group may overlap the one before, and then writes the same states again.
    ///
    /// # Safety
    /// As for [`Routine::run`], with at least `N` columns.
    #[inline(always)]
    unsafe fn in_groups<const N: usize>(
        to: *mut O::T,
        &DenseRows { elements, rows, cols, start, .. }: &DenseRows,
    ) {
        for first in (0..cols.div_ceil(N)).map(|group| (group * N).min(cols - N)) {
            // SAFETY: the group lies within each row of the elements, the starting states and the output.
            unsafe {
                let group = |row: *const u8, at: usize| row.cast::<O::T>().add(at).cast::<[O::T; N]>().read();
                let (base, mut sums) = (group(start, first), [O::T::default(); N]);
                for at in (0..rows).map(|row| row * cols + first) {
                    let elements = group(elements, at);
                    (0..N).for_each(|k| sums[k] = O::apply(sums[k], elements[k]));
                    to.add(at).cast::<[O::T; N]>().write(std::array::from_fn(|k| O::apply(base[k], sums[k])));
                }
            }
        }
    }
}

impl<O: Operation<T: Default>> Routine for ScanColumns<O> {
    type Input = DenseRows;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, input: &DenseRows) {
        // SAFETY: the caller's promise.
        unsafe {
            match input.cols {
                8.. => Self::in_groups::<8>(output.as_mut_ptr().cast(), input),
                4.. => Self::in_groups::<4>(output.as_mut_ptr().cast(), input),
                _ => Self::in_groups::<2>(output.as_mut_ptr().cast(), input),
            }
        }
    }
}

impl Native {
    pub fn of(combine: &Function) -> Option<Native> {
        combine.partwise().and_then(|(op, dtype)| Native::of_operation(op, dtype))
    }

    pub fn of_operation(op: Op, dtype: DType) -> Option<Native> {
        macro_rules! native {
            (|$a:ident, $b:ident| $body:expr $(, $scan:ident)?) => { native!(T, |$a, $b| $body $(, $scan)?) };
            ($T:ty, |$a:ident, $b:ident| $body:expr $(, $scan:ident)?) => {{
                struct This;
                impl Operation for This {
                    type T = $T;

                    #[inline(always)]
                    fn apply($a: $T, $b: $T) -> $T {
                        $body
                    }
                }
                Some(Native { reduce: compiled::<ReduceRows<This>>(), columns: compiled::<ReduceColumns<This>>(), scans: None$(.or(Some(Scans::$scan::<This>())))? })
            }};
        }
        match op {
            Op::Add if dtype.is_complex() => {
                for_class!(float, dtype.part(), native!([T; 2], |a, b| [a[0] + b[0], a[1] + b[1]]));
            }
            Op::Add => {
                for_class!(float, dtype, native!(|a, b| a + b, of_sum));
                for_class!(bits, dtype, native!(|a, b| a.wrapping_add(b), of_sum));
            }
            Op::Mul => for_class!(float, dtype, native!(|a, b| a * b)),
            Op::Maximum => {
                for_class!(float, dtype, native!(|a, b| if (a >= b) | a.is_nan() { a } else { b }));
                for_class!(int, dtype, native!(|a, b| a.max(b)));
            }
            Op::Minimum => {
                for_class!(float, dtype, native!(|a, b| if (a <= b) | a.is_nan() { a } else { b }));
                for_class!(int, dtype, native!(|a, b| a.min(b)));
            }
            Op::And => for_class!(bool, dtype, native!(|a, b| a & b)),
            Op::Or => for_class!(bool, dtype, native!(|a, b| a | b)),
            _ => {}
        }
        None
    }
}
