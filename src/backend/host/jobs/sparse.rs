//! Sparse products, some blocks of rows at a time.

use super::Strided;
use super::ring::{Ring, combine_rows};
use crate::backend::host::parallel::{self, Shared, piece};
use crate::backend::host::simd::prefetch;
use crate::kernel::Job;

/// Blocks per task, for a single column.
const BLOCKS: usize = 64;
/// How many entries ahead to prefetch.
const AHEAD: usize = 256;

/// # Safety
/// As for [`super::run`]. The dense matrix's rows must be dense.
pub(super) unsafe fn run<T: Ring>(job: &Job, inputs: &[*mut u8], output: *mut T) {
    let [blocks, starts, columns] = [0, 1, 2].map(|index| Shared(inputs[index].cast::<u32>()));
    let (values, x, output) =
        (Shared(inputs[3].cast::<T>()), Strided::<T>::new(&job.inputs[4], inputs[4]), Shared(output));
    let (count, cols, step) = (job.inputs[0].layout.len() - 1, job.shape[1], x.strides[0]);
    let per_task = BLOCKS.div_ceil(cols);
    parallel::share(count.div_ceil(per_task), &|tasks| {
        let (starts, columns, values, output, x) =
            (starts.at(0), columns.at(0), values.at(0), output.at(0), x.at([]));
        let mut terms = Vec::new();
        for range in tasks.map(|task| piece(task, per_task, count)) {
            // SAFETY: the caller's promise; a sparse matrix's indices were checked when it was made.
            unsafe {
                let term = |entry: usize| (*values.add(entry), *columns.add(entry) as isize * step);
                for row in *blocks.at(range.start) as usize..*blocks.at(range.end) as usize {
                    let entries = *starts.add(row) as usize..*starts.add(row + 1) as usize;
                    if cols == 1 {
                        prefetch::<true>(values.wrapping_add(entries.start + AHEAD).cast());
                        prefetch::<true>(columns.wrapping_add(entries.start + AHEAD).cast());
                        let add =
                            |sum: T, (value, offset)| sum.add_product::<false>(*x.offset(offset), value);
                        *output.add(row) = entries.map(term).fold(T::default(), add);
                    } else {
                        terms.clear();
                        terms.extend(entries.map(term));
                        combine_rows(x, &terms, output.add(row * cols), cols);
                    }
                }
            }
        }
    });
}
