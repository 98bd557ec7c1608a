//! Sparse matrices.

mod convert;
mod market;
mod rows;
#[cfg(feature = "npz")]
mod scipy;
mod value;

use std::fmt;
use std::ops::Range;

use self::rows::Rows;
use crate::array::reshaped;
use crate::backend::host::{filled_vec, uninitialised_vec};
use crate::error::{Error, Result};
use crate::exec::copy;
use crate::graph::View;
use crate::layout::{IntoShape, check_shape};
use crate::{Device, NdArray, Number};

/// The most rows, columns and entries.
const LIMIT: usize = i32::MAX as usize;

/// A sparse matrix in compressed rows, on the host or on a device. Cloning takes constant time.
///
/// It may have up to 2³¹ - 1 rows, columns and entries. Products take about as long however unevenly the
/// entries are spread over the rows.
///
/// ```
/// use ndfuse::{Device, array, sparse::CsrMatrix};
/// let a = CsrMatrix::from_triplets((2, 3), &[(0, 0, 1.0), (1, 2, 2.0), (1, 2, 0.5)])?;
/// assert_eq!((a.shape(), a.nnz()), (&[2, 3][..], 2));
/// assert_eq!(a.to_dense(), array![[1.0, 0.0, 0.0], [0.0, 0.0, 2.5]]);
///
/// let a = a.to_device(&Device::best())?.cast::<f32>();
/// assert_eq!(a.dot(&array![1.0, 1.0, 2.0]), array![1.0, 5.0]);
/// assert_eq!((a.diag(), a.device()), (array![1.0, 0.0], Device::best()));
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct CsrMatrix<T> {
    shape: [usize; 2],
    rows: Rows<T>,
    diagonal: NdArray<T>,
}

/// Sorts the triplets by row, with a counting sort. Gives each one's column and its index in `triplets`, and where each
/// row ends.
fn by_rows<T>(rows: usize, triplets: &[(usize, usize, T)]) -> Result<(Vec<[u32; 2]>, Vec<u32>)> {
    let (mut entries, mut next) = (filled_vec(triplets.len(), [0; 2])?, filled_vec(rows, 0)?);
    triplets.iter().for_each(|entry| next[entry.0] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for (place, &(row, col, _)) in (0..).zip(triplets) {
        entries[next[row] as usize] = [col as u32, place];
        next[row] += 1;
    }
    Ok((entries, next))
}

/// The sum of some numbers as an array would have it: integers wrap, and halves are added up as `f32`.
fn total<T: Number>(numbers: impl Iterator<Item = T>) -> T {
    if T::DTYPE.is_integer() {
        let sum: i128 = numbers.filter_map(|number| number.to_i128()).sum();
        bytemuck::checked::pod_read_unaligned(&sum.to_ne_bytes()[low_bytes::<T>()])
    } else if T::DTYPE.is_half() {
        T::lit(numbers.filter_map(|number| number.to_f32()).sum::<f32>().into())
    } else {
        numbers.reduce(|a, b| a + b).unwrap_or(T::zero())
    }
}

fn low_bytes<T>() -> Range<usize> {
    if cfg!(target_endian = "little") { 0..size_of::<T>() } else { 16 - size_of::<T>()..16 }
}

impl<T: Number> CsrMatrix<T> {
    /// A matrix on the host, from entries `(row, column, value)` in any order. Those at one place are added
    /// up, and zeros are kept. See the [example](CsrMatrix).
    ///
    /// # Errors
    /// If the shape does not have two axes, an entry lies outside it, or there are too many of either.
    pub fn from_triplets(shape: impl IntoShape, triplets: &[(usize, usize, T)]) -> Result<Self> {
        const NAME: &str = "from_triplets";
        let shape = shape.dims();
        let (&[rows @ ..=LIMIT, cols @ ..=LIMIT], ..=LIMIT) = (&shape[..], triplets.len()) else {
            let reason =
                format!("a sparse matrix has two axes, and at most {LIMIT} rows, columns and entries");
            return Err(Error::shape(NAME, &shape, reason));
        };
        if let Some(&(row, col, _)) = triplets.iter().find(|entry| entry.0 >= rows || entry.1 >= cols) {
            let (axis, index) = if row >= rows { (0, row as i128) } else { (1, col as i128) };
            return Err(Error::IndexOutOfRange { operation: NAME, index, axis, shape: shape.to_vec() });
        }
        let ((mut entries, ends), mut diagonal) =
            (by_rows(rows, triplets)?, filled_vec(rows.min(cols), T::zero())?);
        let (mut columns, mut values) =
            (uninitialised_vec(entries.len())?, uninitialised_vec(entries.len())?);
        let (mut starts, mut begin) = (uninitialised_vec(rows + 1)?, 0);
        starts.push(0);
        for (row, end) in ends.into_iter().enumerate() {
            let entries = &mut entries[std::mem::replace(&mut begin, end as usize)..end as usize];
            // Entries at one place stay in the order given, in which they are added up.
            entries.sort_unstable();
            for same in entries.chunk_by(|a, b| a[0] == b[0]) {
                let value = |entry: &[u32; 2]| triplets[entry[1] as usize].2;
                let sum = if let [only] = same { value(only) } else { total(same.iter().map(value)) };
                if same[0][0] as usize == row {
                    diagonal[row] = sum;
                }
                columns.push(same[0][0]);
                values.push(sum);
            }
            starts.push(columns.len() as u32);
        }
        Ok(CsrMatrix {
            shape: [rows, cols],
            rows: Rows::new(starts, columns, values)?,
            diagonal: diagonal.into(),
        })
    }

    /// The numbers of rows and columns. See the [example](CsrMatrix).
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of entries stored. See the [example](CsrMatrix).
    pub fn nnz(&self) -> usize {
        self.rows.values.len()
    }

    /// Where the entries are. See the [example](CsrMatrix).
    pub fn device(&self) -> Device {
        self.diagonal.device()
    }

    /// The diagonal, as a dense vector. See the [example](CsrMatrix).
    #[must_use]
    pub fn diag(&self) -> NdArray<T> {
        self.diagonal.clone()
    }

    /// This matrix on `device`. See the [example](CsrMatrix).
    ///
    /// # Errors
    /// If the transfer fails.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let (rows, diagonal) = (self.rows.to_device(device)?, self.diagonal.to_device(device)?);
        Ok(CsrMatrix { shape: self.shape, rows, diagonal })
    }

    /// The matrix with its values [cast](NdArray::cast), which shares this one's indices. See the
    /// [example](CsrMatrix).
    #[must_use]
    pub fn cast<U: Number>(&self) -> CsrMatrix<U> {
        CsrMatrix { shape: self.shape, rows: self.rows.cast(), diagonal: self.diagonal.cast() }
    }

    /// The product with a dense vector or matrix. It is lazy, and on a device, elementwise work on it joins
    /// its kernel. See the [example](CsrMatrix).
    ///
    /// # Panics
    /// Unless `dense` has one or two axes, the first as long as this matrix has columns.
    #[must_use]
    #[track_caller]
    pub fn dot(&self, dense: &NdArray<T>) -> NdArray<T> {
        if const { T::DTYPE.is_half() } && self.rows.are_cut() {
            return self.cast::<f32>().dot(&dense.cast()).cast();
        }
        NdArray::or_raise(self.product(&dense.view), &[&dense.view])
    }

    fn product(&self, dense: &View) -> Result<View> {
        let (cols, rest) = match dense.shape() {
            [len, rest @ ..] if *len == self.shape[1] && rest.len() <= 1 => (rest.iter().product(), rest),
            _ => return Err(Error::mismatch("dot", &self.shape, dense.shape())),
        };
        let mut x = reshaped(dense, &[self.shape[1], cols]);
        if cols > 1 && x.layout.strides[1] != 1 {
            x = copy(&x);
        }
        Ok(reshaped(&self.rows.product(&x)?, &[&self.shape[..1], rest].concat()))
    }

    /// The matrix as an array on the same device. See the [example](CsrMatrix).
    #[must_use]
    #[track_caller]
    pub fn to_dense(&self) -> NdArray<T> {
        NdArray::or_raise(self.dense().map(|dense| dense.view), &[&self.diagonal.view])
    }

    fn dense(&self) -> Result<NdArray<T>> {
        let zeros = NdArray::zeros(check_shape("to_dense", &self.shape)?);
        let starts = self.rows.starts().cast::<i64>();
        let rows = starts.searchsorted_right(&NdArray::range(0, self.nnz() as i64, 1)) - 1;
        let places = rows * self.shape[1] as i64 + self.rows.columns.cast::<i64>();
        zeros.scatter(0, &places, &self.rows.values).reshape(self.shape)?.to_device(&self.device())
    }
}

impl<T: Number> fmt::Debug for CsrMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "CsrMatrix<{}> of shape {:?} with {} entries on {}",
            T::DTYPE,
            self.shape,
            self.nnz(),
            self.device()
        )
    }
}
