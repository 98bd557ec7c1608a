//! The .npz archives of `scipy.sparse.save_npz`.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::path::Path;

use num_complex::Complex;

use super::convert::places;
use super::value::FileValue;
use super::{CsrMatrix, LIMIT};
use crate::backend::host::{try_collect, uninitialised_vec};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::io::{NpyReader, NpzReader, NpzWriter, replace_file};
use crate::{NdArray, Number, array};

type Triplets<T> = Vec<(usize, usize, T)>;

fn damaged(reason: impl Display) -> Error {
    Error::format("a sparse .npz", reason)
}

/// The arrays that SciPy keeps a matrix in.
struct Members(NpzReader<BufReader<File>>);

impl Members {
    fn place(&self, name: &str) -> Result<usize> {
        let names = || self.0.names().join(", ");
        let missing = || {
            damaged(format!("it has no `{name}`, which scipy.sparse.save_npz writes, but: {:.200}", names()))
        };
        self.0.place(name).ok_or_else(missing)
    }

    fn array(&mut self, name: &str) -> Result<NpyReader<impl Read + use<'_>>> {
        self.place(name)?;
        self.0.by_name(name)
    }

    fn integers(&mut self, name: &str) -> Result<Vec<i64>> {
        match self.array(name)? {
            array if array.dtype().is_integer() => array.read_as()?.into_vec(),
            array => Err(damaged(format!("`{name}` holds {}, not integers", array.dtype()))),
        }
    }

    fn indices(&mut self, name: &str) -> Result<Vec<usize>> {
        let integers = self.integers(name)?;
        match integers.iter().find(|&&index| !(0..=LIMIT as i64).contains(&index)) {
            Some(index) => Err(damaged(format!("`{name}` holds {index}, which is not from 0 to {LIMIT}"))),
            None => try_collect(integers.iter().map(|&index| index as usize)),
        }
    }

    /// The values, and the shape that they are stored in.
    fn values<T: Number>(&mut self) -> Result<(Vec<T>, Vec<usize>)> {
        let array = self.array("data")?;
        let shape = array.shape().to_vec();
        let values = match array.dtype() {
            dtype if dtype == T::DTYPE => array.read()?.into_vec(),
            DType::U64 => converted(array.read::<u64>()?, |value| FileValue::Whole(value.into())),
            dtype if dtype.is_integer() => {
                converted(array.read_as::<i64>()?, |value| FileValue::Whole(value.into()))
            }
            dtype if dtype.is_complex() => converted(array.read_as::<Complex<f64>>()?, FileValue::Inexact),
            _ => converted(array.read_as::<f64>()?, |value| FileValue::Inexact(value.into())),
        };
        Ok((values?, shape))
    }

    /// The entries of a BSR matrix. A CSR matrix is read as one whose blocks have a single element.
    fn compressed<T: Number>(&mut self, rows: usize) -> Result<Triplets<T>> {
        let ((values, shape), starts, columns) =
            (self.values()?, self.indices("indptr")?, self.indices("indices")?);
        let (count, height, width) = match shape[..] {
            [count] => (count, 1, 1),
            [count, height @ (1..), width @ (1..)] if rows.is_multiple_of(height) => (count, height, width),
            _ => return Err(damaged(format!("`data` has shape {shape:?}, which does not suit {rows} rows"))),
        };
        let lines = rows / height;
        if starts.len() != lines + 1
            || starts[0] != 0
            || !starts.is_sorted()
            || starts[lines] > count.min(columns.len())
        {
            let most = count.min(columns.len());
            return Err(damaged(format!(
                "`indptr` must have {} elements, which rise from 0 to at most {most}",
                lines + 1
            )));
        }
        let mut triplets = uninitialised_vec(values.len())?;
        for (line, at) in places(&starts) {
            let (top, left) = (line * height, columns[at].saturating_mul(width).min(LIMIT));
            let block = values[at * height * width..][..height * width].iter().enumerate();
            triplets.extend(block.map(|(k, &value)| (top + k / width, left + k % width, value)));
        }
        Ok(triplets)
    }

    fn coordinates<T: Number>(&mut self) -> Result<Triplets<T>> {
        let (rows, cols) = if self.0.place("coords").is_some() {
            let mut rows = self.indices("coords")?;
            let cols = try_collect(rows.drain(rows.len() / 2..))?;
            (rows, cols)
        } else {
            (self.indices("row")?, self.indices("col")?)
        };
        let (values, _) = self.values()?;
        if rows.len() != values.len() || cols.len() != values.len() {
            return Err(damaged(format!(
                "it has {} rows and {} columns for {} values",
                rows.len(),
                cols.len(),
                values.len()
            )));
        }
        try_collect((0..values.len()).map(|at| (rows[at], cols[at], values[at])))
    }

    /// The entries of a DIA matrix. Each stored diagonal has a slot for every column, so zeros and slots outside the
    /// matrix are taken for padding.
    fn diagonals<T: Number>(&mut self, rows: usize, cols: usize) -> Result<Triplets<T>> {
        let ((values, shape), offsets) = (self.values::<T>()?, self.integers("offsets")?);
        let len = match shape[..] {
            [count, len] if count == offsets.len() => len,
            _ => {
                return Err(damaged(format!(
                    "`data` has shape {shape:?}, but there are {} offsets",
                    offsets.len()
                )));
            }
        };
        try_collect(values.iter().enumerate().filter_map(|(at, &value)| {
            let col = at % len;
            let row = usize::try_from((col as i64).checked_sub(offsets[at / len])?).ok()?;
            (row < rows && col < cols && !value.is_zero()).then_some((row, col, value))
        }))
    }
}

fn converted<S: Number, T: Number>(values: NdArray<S>, wrap: fn(S) -> FileValue) -> Result<Vec<T>> {
    let mut results = uninitialised_vec(values.len())?;
    for value in values.into_vec()? {
        let misfit = || damaged(format!("the value {value} does not fit {}", T::DTYPE));
        results.push(wrap(value).convert().ok_or_else(misfit)?);
    }
    Ok(results)
}

fn load<T: Number>(path: &Path) -> Result<CsrMatrix<T>> {
    let mut members = Members(NpzReader::new(BufReader::new(File::open(path)?))?);
    let format = members.0.short_text(members.place("format")?)?;
    let (rows, cols) = match members.indices("shape")?[..] {
        [rows, cols] => (rows, cols),
        ref shape => {
            return Err(damaged(format!("a matrix has two axes, but this array has {}", shape.len())));
        }
    };
    let triplets = match &format[..] {
        "csr" | "bsr" => members.compressed(rows)?,
        "csc" => {
            let mut triplets = members.compressed(cols)?;
            triplets.iter_mut().for_each(|(row, col, _)| std::mem::swap(row, col));
            triplets
        }
        "coo" => members.coordinates()?,
        "dia" => members.diagonals(rows, cols)?,
        _ => return Err(damaged(format!("its format is {format:?}, not csr, csc, coo, bsr or dia"))),
    };
    match triplets.iter().find(|entry| entry.0 >= rows || entry.1 >= cols) {
        Some((row, col, _)) => {
            Err(damaged(format!("entry ({row}, {col}) lies outside its {rows} by {cols}")))
        }
        None => CsrMatrix::from_triplets((rows, cols), &triplets),
    }
}

impl<T: Number> CsrMatrix<T> {
    /// Loads what `scipy.sparse.save_npz` saved, onto the host: CSR, CSC, COO, BSR or DIA. Values are rounded to `T`.
    ///
    /// It needs the feature `npz`.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or holds no sparse matrix, or `T` cannot hold a value.
    ///
    /// ```
    /// use ndfuse::{array, sparse::CsrMatrix};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("a.npz");
    /// CsrMatrix::from_dense(&array![[0, 2], [3, 0]])?.save_npz(&path)?;
    /// assert_eq!(CsrMatrix::load_npz(&path)?.to_dense(), array![[0.0, 2.0], [3.0, 0.0]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn load_npz(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref()).map_err(|error| error.in_file(path.as_ref()))
    }

    /// Saves the matrix for `scipy.sparse.load_npz`, under exactly this name. SciPy has no sparse halves, so those are
    /// saved as `f32`. An existing file is replaced only once the new one is complete. See [`load_npz`](Self::load_npz)
    /// for an example.
    ///
    /// It needs the feature `npz`.
    ///
    /// # Errors
    /// If a transfer or writing fails.
    pub fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), |file| {
            let mut archive = NpzWriter::new_compressed(BufWriter::new(file));
            archive.add_array("indices", &self.rows.columns.cast::<i32>())?;
            archive.add_array("indptr", &self.rows.starts().cast::<i32>())?;
            archive.add_text("format", "csr")?;
            archive.add_array("shape", &array![self.shape[0] as i64, self.shape[1] as i64])?;
            if T::DTYPE.is_half() {
                archive.add_array("data", &self.rows.values.cast::<f32>())?;
            } else {
                archive.add_array("data", &self.rows.values)?;
            }
            archive.finish().map(drop)
        })
    }
}
