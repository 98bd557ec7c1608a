//! Sparse products, some blocks of rows at a time.

use super::SPARSE_BLOCK;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::level::prefetch;
use crate::device::Invocation;
use crate::primitives::ring::{Ring, combine_rows};
use crate::primitives::strided::Strided;

/// Blocks per task, for a single column.
const BLOCKS: usize = 64;
/// How many entries ahead to prefetch.
const AHEAD: usize = 512;

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host). The dense matrix's rows must be dense.
pub(super) unsafe fn run<T: Ring>(call: &Invocation, inputs: &[*mut u8], output: *mut T) {
    let [blocks, starts, columns] = [0, 1, 2].map(|index| Shared(inputs[index].cast::<u32>()));
    let (values, x, output) =
        (Shared(inputs[3].cast::<T>()), Strided::<T>::new(&call.inputs[4], inputs[4]), Shared(output));
    let (count, cols, step) = (call.inputs[0].layout.len() - 1, call.shape()[1], x.strides[0]);
    let totals = inputs.get(5).map(|totals| Shared(totals.cast::<T>()));
    let per_task = BLOCKS.div_ceil(cols);
    parallel::share(count.div_ceil(per_task), &|tasks| {
        let (columns, values, x) = (columns.at(0), values.at(0), x.at([]));
        let mut terms = Vec::new();
        for block in tasks.flat_map(|task| piece(task, per_task, count)) {
            // SAFETY: the caller's promise; a sparse matrix's indices were checked when it was made.
            unsafe {
                let (first, end) = (*blocks.at(block) as usize, *blocks.at(block + 1) as usize);
                let starts = std::slice::from_raw_parts(starts.at(first), end - first + 1);
                if (starts[1] - starts[0]) as usize > SPARSE_BLOCK {
                    let (total, row) = (starts[0] as usize / SPARSE_BLOCK * cols, output.at(first * cols));
                    match &totals {
                        Some(totals) => row.copy_from(totals.at(total), cols),
                        None => row.write_bytes(0, cols),
                    }
                    continue;
                }
                if cols == 1 {
                    times_vector(starts, columns, values, (x, step), output.at(first));
                    continue;
                }
                let term = |entry: usize| (*values.add(entry), *columns.add(entry) as isize * step);
                for (row, bounds) in (first..).zip(starts.windows(2)) {
                    terms.clear();
                    terms.extend((bounds[0] as usize..bounds[1] as usize).map(term));
                    combine_rows(x, &terms, output.at(row * cols), cols);
                }
            }
        }
    });
}

/// Multiplies a block of rows by a vector. Rows are short, so this is not inlined: in a function of its own, all that
/// the loop needs stays in registers.
///
/// # Safety
/// The entries between `starts` must be readable, and so must `x` at their columns, which are `step` apart.
/// `output` must have room for each row.
#[inline(never)]
unsafe fn times_vector<T: Ring>(
    starts: &[u32],
    columns: *const u32,
    values: *const T,
    (x, step): (*const T, isize),
    output: *mut T,
) {
    let mut entry = starts[0] as usize;
    for (row, &end) in starts[1..].iter().enumerate() {
        prefetch::<true>(values.wrapping_add(entry + AHEAD).cast());
        prefetch::<true>(columns.wrapping_add(entry + AHEAD).cast());
        let (mut sum, mut factor) = (T::default(), x);
        // SAFETY: the caller's promise.
        unsafe {
            while entry != end as usize {
                factor = x.offset(*columns.add(entry) as isize * step);
                sum = sum.add_product::<false>(*factor, *values.add(entry));
                entry += 1;
            }
            // In a banded matrix, later rows end a little further on, where `x` has not been read yet.
            prefetch::<true>(factor.wrapping_add(64).cast());
            output.add(row).write(sum);
        }
    }
}
