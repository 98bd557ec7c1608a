//! The part of a product that one host thread computes at a time.

use crate::backend::host::reserve;
use crate::error::Result;

/// When `a` has up to this many rows, the gemm crate reads `b` in place, a few columns at a time, which is slow if the
/// rows of `b` are far apart. So strips of `b` are copied first.
pub(super) const FEW_ROWS: usize = 48;
/// The rows of `b` in each copied strip.
pub(super) const STRIP: usize = 48;
/// Copied rows of at least this length are padded by a cache line, so that they do not compete for cache sets.
const MIN_PADDED: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Matrix<T> {
    pub start: *const T,
    pub row_step: isize,
    pub col_step: isize,
}

impl<T: Copy + Default> Matrix<T> {
    pub fn at(&self, row: usize, col: usize) -> *const T {
        self.start.wrapping_offset(row as isize * self.row_step + col as isize * self.col_step)
    }

    /// Copies the first `rows` by `cols` elements into `copy`, as dense rows that do not compete for cache sets.
    ///
    /// # Safety
    /// The matrix must have that many rows and columns.
    pub unsafe fn copied(&self, [rows, cols]: [usize; 2], copy: &mut Vec<T>) -> Result<Matrix<T>> {
        let pitch = cols + if cols < MIN_PADDED { 0 } else { 64 / size_of::<T>() };
        copy.clear();
        reserve(copy, rows * pitch)?;
        for row in 0..rows {
            // SAFETY: the caller's promise.
            unsafe {
                match self.col_step {
                    1 => copy.extend_from_slice(std::slice::from_raw_parts(self.at(row, 0), cols)),
                    _ => copy.extend((0..cols).map(|col| self.at(row, col).read())),
                }
            }
            copy.resize((row + 1) * pitch, T::default());
        }
        Ok(Matrix { start: copy.as_ptr(), row_step: pitch as isize, col_step: 1 })
    }
}

/// A product of `a` and `b`, whose result goes to rows at `to` that are `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct Block<T> {
    /// Rows, columns and depth; none is 0.
    pub shape: [usize; 3],
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    pub to: *mut T,
    pub pitch: usize,
}
