//! Reading and writing .npy data.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use super::elements::Encoding;
use super::header;
use super::replace::replace_file;
use crate::array::with_bytes;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::{Element, NdArray};

/// A .npy stream whose header has been read.
///
/// It takes format versions 1 to 3, either byte order, and C or Fortran order. It reads no further than
/// the array's last byte, so a stream may hold several arrays.
///
/// ```
/// use ndfuse::{DType, array, io::NpyReader};
/// let mut bytes = Vec::new();
/// array![[1u8, 2]].write_npy(&mut bytes)?;
///
/// let reader = NpyReader::new(&bytes[..])?;
/// assert_eq!((reader.dtype(), reader.shape()), (DType::U8, &[1, 2][..]));
/// assert_eq!(reader.read_as::<f32>()?, array![[1.0, 2.0]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub struct NpyReader<R> {
    pub(super) reader: R,
    header: Encoding,
    /// How many bytes are certain to follow, if that is known.
    available: Option<u64>,
}

impl<R> fmt::Debug for NpyReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NpyReader")
            .field("dtype", &self.header.dtype)
            .field("shape", &self.header.shape)
            .finish()
    }
}

impl<R: Read> NpyReader<R> {
    /// Reads the header.
    ///
    /// # Errors
    /// If reading fails, or the data is not .npy or does not hold numbers.
    ///
    /// ```
    /// let error = ndfuse::io::NpyReader::new(&b""[..]).unwrap_err();
    /// assert_eq!(error.to_string(), "cannot read .npy: it is empty");
    /// ```
    pub fn new(mut reader: R) -> Result<Self> {
        let header = header::read(&mut reader)?;
        Ok(NpyReader { reader, header, available: None })
    }

    /// The element type in the file. See the [example](NpyReader).
    pub fn dtype(&self) -> DType {
        self.header.dtype
    }

    /// The array's shape. See the [example](NpyReader).
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// Reads the array, onto the host. Memory grows with the data actually read, whatever the header says.
    ///
    /// # Errors
    /// If the file's element type is not `T`, or its data is cut short.
    ///
    /// ```
    /// use ndfuse::{array, io::NpyReader};
    /// let mut bytes = Vec::new();
    /// array![1u8, 2].write_npy(&mut bytes)?;
    /// assert_eq!(NpyReader::new(&bytes[..])?.read::<u8>()?, array![1, 2]);
    /// assert!(NpyReader::new(&bytes[..])?.read::<i8>().is_err());
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn read<T: Element>(self) -> Result<NdArray<T>> {
        self.exactly("read", "use read_as to convert it")
    }

    fn exactly<T: Element>(self, operation: &'static str, remedy: &'static str) -> Result<NdArray<T>> {
        match self.dtype() {
            found if found == T::DTYPE => self.read_as(),
            found => Err(Error::DTypeMismatch { operation, expected: T::DTYPE, found, remedy }),
        }
    }

    /// Like [`read`](Self::read), but [casts](NdArray::cast) any element type to `T`. See the
    /// [example](NpyReader).
    ///
    /// # Errors
    /// If the data is cut short.
    pub fn read_as<T: Element>(mut self) -> Result<NdArray<T>> {
        self.header.read(&mut self.reader, self.available, T::DTYPE).map(NdArray::new)
    }
}

fn open(path: &Path) -> Result<NpyReader<File>> {
    let mut npy = NpyReader::new(File::open(path)?)?;
    let metadata = npy.reader.metadata()?;
    if metadata.is_file() {
        npy.available = Some(metadata.len().saturating_sub(npy.reader.stream_position()?));
    }
    Ok(npy)
}

impl<T: Element> NdArray<T> {
    /// Loads a .npy file onto the host; see [`NpyReader`] for what it takes.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or holds another element type than `T`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.npy");
    /// array![1.5f32, 2.5].save_npy(&path)?;
    /// assert_eq!(NdArray::<f32>::load_npy(&path)?, array![1.5, 2.5]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self> {
        let read = |npy: NpyReader<File>| npy.exactly("load_npy", "use load_npy_as to convert it");
        open(path.as_ref()).and_then(read).map_err(|error| error.in_file(path.as_ref()))
    }

    /// Like [`load_npy`](Self::load_npy), but [casts](Self::cast) any element type to `T`.
    ///
    /// # Errors
    /// If the file cannot be read or is damaged.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.npy");
    /// array![1u8, 2].save_npy(&path)?;
    /// assert_eq!(NdArray::<f32>::load_npy_as(&path)?, array![1.0, 2.0]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn load_npy_as(path: impl AsRef<Path>) -> Result<Self> {
        open(path.as_ref()).and_then(NpyReader::read_as).map_err(|error| error.in_file(path.as_ref()))
    }

    /// Saves the array as a .npy file, under exactly this name. An existing file is replaced only once
    /// the new one is complete. See [`load_npy`](Self::load_npy) for an example.
    ///
    /// NumPy has no `bf16`: it loads such a file as `V2`, which `.view(ml_dtypes.bfloat16)` turns into
    /// numbers.
    ///
    /// # Errors
    /// If pending work or writing fails.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), |file| self.write_npy(file))
    }

    /// Writes the array in .npy format, version 1 and row-major. See [`NpyReader`] for an example.
    ///
    /// # Errors
    /// If pending work or writing fails.
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        write_view(&mut writer, &self.view)?;
        Ok(writer.flush()?)
    }
}

pub(crate) fn npy_header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    header::bytes(&header::descr(dtype), shape)
}

pub(crate) fn write_view(writer: &mut dyn Write, view: &View) -> Result<()> {
    with_bytes(view, |bytes| {
        Ok(writer
            .write_all(&npy_header(view.node.dtype, view.shape()))
            .and_then(|()| writer.write_all(bytes))?)
    })
}

/// Reads an array of any type, from a source that is trusted to send all that its header says.
pub(crate) fn read_view(reader: &mut dyn Read) -> Result<View> {
    let encoding = header::read(reader)?;
    encoding.read(reader, Some(u64::MAX), encoding.dtype)
}
