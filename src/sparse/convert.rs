//! Conversions of sparse matrices from and to CSR lists and from dense arrays, and the transpose.

use super::CsrMatrix;
use crate::array::composite;
use crate::backend::host::try_collect;
use crate::error::{Error, Result};
use crate::layout::IntoShape;
use crate::{NdArray, Number};

impl<T: Number> CsrMatrix<T> {
    /// A matrix from the usual three lists, SciPy's `indptr`, `indices` and `data`: row `i` has the entries from
    /// `starts[i]` up to `starts[i + 1]`. A row's columns may come in any order, and entries at one place are added up.
    ///
    /// # Errors
    /// Unless `starts` has one more element than there are rows, and rises from 0 to the length of the other two lists.
    /// Also as for [`from_triplets`](Self::from_triplets).
    ///
    /// ```
    /// use ndfuse::{array, sparse::CsrMatrix};
    /// let m = CsrMatrix::from_csr((2, 3), &[0, 1, 3], &[2, 0, 1], &[5, 6, 7])?;
    /// assert_eq!(m.to_dense(), array![[0, 0, 5], [6, 7, 0]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn from_csr(
        shape: impl IntoShape,
        starts: &[usize],
        columns: &[usize],
        values: &[T],
    ) -> Result<Self> {
        const NAME: &str = "from_csr";
        let (shape, count) = (shape.dims(), columns.len());
        let fall = starts.windows(2).position(|pair| pair[0] > pair[1]);
        let problem = match (&shape[..], starts, fall) {
            _ if values.len() != count => {
                Some(format!("there are {count} columns, but {} values", values.len()))
            }
            (&[rows, _], ..) if starts.len().checked_sub(1) != Some(rows) => Some(format!(
                "there are {} starts, but there must be one more than the {rows} rows",
                starts.len()
            )),
            (_, _, Some(row)) => Some(format!("row {row} starts at {}, after its end", starts[row])),
            _ if starts.first() != Some(&0) || starts.last() != Some(&count) => {
                Some(format!("the starts must go from 0 to the number of entries, which is {count}"))
            }
            (&[_, cols], ..) => columns
                .iter()
                .find(|&&col| col >= cols)
                .map(|col| format!("column {col} is not below {cols}")),
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(Error::argument(NAME, problem));
        }
        let triplets = try_collect(places(starts).map(|(row, at)| (row, columns[at], values[at])))?;
        CsrMatrix::from_triplets(&shape[..], &triplets).map_err(|error| error.in_operation(NAME))
    }

    /// The three lists that [`from_csr`](Self::from_csr) takes. In each row, the columns rise.
    ///
    /// # Errors
    /// If the transfer from a device fails, or memory runs out.
    ///
    /// ```
    /// let m = ndfuse::sparse::CsrMatrix::from_triplets((2, 2), &[(1, 1, 4), (1, 0, 3)])?;
    /// assert_eq!(m.to_csr()?, (vec![0, 0, 2], vec![0, 1], vec![3, 4]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn to_csr(&self) -> Result<(Vec<usize>, Vec<usize>, Vec<T>)> {
        let widened = |list: &NdArray<u32>| try_collect(list.iter()?.map(|number| number as usize));
        Ok((widened(self.rows.starts())?, widened(&self.rows.columns)?, self.rows.values.to_vec()?))
    }

    /// The elements of `dense` that are not zero, on its device.
    ///
    /// # Errors
    /// Unless `dense` has two axes. Also as for [`from_triplets`](Self::from_triplets), or if pending work fails.
    ///
    /// ```
    /// assert_eq!(ndfuse::sparse::CsrMatrix::from_dense(&ndfuse::array![[0, 2], [0, 0]])?.nnz(), 1);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn from_dense(dense: &NdArray<T>) -> Result<Self> {
        const NAME: &str = "from_dense";
        let [rows, cols] = dense.matrix_shape(NAME)?;
        composite(NAME, &[&dense.view], || {
            let flat = dense.flatten().eval()?;
            let positions = flat.cast::<bool>().nonzero()?.remove(0);
            let entries = positions.iter()?.zip(flat.select(0, &positions).iter()?);
            let triplets =
                try_collect(entries.map(|(at, value)| (at as usize / cols, at as usize % cols, value)))?;
            CsrMatrix::from_triplets((rows, cols), &triplets)?.to_device(&dense.device())
        })
    }

    /// The transpose, on the same device. Its entries are sorted on the host, so keep it rather than ask again.
    ///
    /// # Errors
    /// If a transfer fails, or memory runs out.
    ///
    /// ```
    /// let m = ndfuse::sparse::CsrMatrix::from_triplets((1, 2), &[(0, 1, 4)])?;
    /// assert_eq!(m.t()?.to_dense(), ndfuse::array![[0], [4]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[doc(alias = "transpose")]
    pub fn t(&self) -> Result<Self> {
        let (starts, columns, values) = self.to_csr()?;
        let triplets = try_collect(places(&starts).map(|(row, at)| (columns[at], row, values[at])))?;
        CsrMatrix::from_triplets((self.shape[1], self.shape[0]), &triplets)?.to_device(&self.device())
    }
}

/// The row of each entry, and its index in the lists of columns and values.
pub(super) fn places(starts: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    starts.windows(2).enumerate().flat_map(|(row, ends)| (ends[0]..ends[1]).map(move |at| (row, at)))
}
