//! Reading and writing .npz archives, which are ZIP files of .npy files.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Seek, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{NpyReader, header};
use crate::error::{Error, Result};
use crate::{Element, NdArray};

/// A member of this many bytes is written as ZIP64. That is safely below the 4 GiB that plain ZIP can hold.
const MIN_ZIP64: usize = 1 << 31;
/// How many bytes of a text member are read, which is plenty for the name of a sparse format.
const MAX_SHORT_TEXT: u64 = 64;

fn damaged(reason: impl fmt::Display) -> Error {
    Error::format(".npz", reason)
}

fn from_zip(error: ZipError) -> Error {
    match error {
        ZipError::Io(cause) => cause.into(),
        other => damaged(other),
    }
}

/// A .npz archive, plain or compressed, as `numpy.savez` and `savez_compressed` write.
///
/// It needs the feature `npz`.
///
/// ```
/// use std::io::Cursor;
/// use ndfuse::array;
/// use ndfuse::io::{NpzReader, NpzWriter};
///
/// let mut writer = NpzWriter::new(Cursor::new(Vec::new()));
/// writer.add_array("weights", &array![0.5f32, 2.0])?;
/// writer.add_array("labels", &array![1u8])?;
///
/// let mut reader = NpzReader::new(writer.finish()?)?;
/// assert_eq!(reader.names(), ["weights", "labels"]);
/// assert_eq!(reader.by_name("weights")?.read::<f32>()?, array![0.5, 2.0]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub struct NpzReader<R> {
    archive: ZipArchive<R>,
    /// The members' whole names, in the archive's order.
    members: Vec<String>,
    /// The index of the first member with each name.
    places: HashMap<String, usize>,
}

impl<R: Read + Seek> NpzReader<R> {
    /// Reads the archive's directory. See the [example](NpzReader).
    ///
    /// # Errors
    /// If reading fails, or the data is not a ZIP archive.
    pub fn new(reader: R) -> Result<Self> {
        let archive = ZipArchive::new(reader).map_err(|error| match error {
            ZipError::InvalidArchive(reason) => {
                damaged(format!("it is cut short, or no ZIP archive ({reason}); a .npy file takes load_npy"))
            }
            other => from_zip(other),
        })?;
        let members = archive
            .file_names()
            .map(|name| name.map(String::from).map_err(from_zip))
            .collect::<Result<Vec<_>>>()?;
        let places = members.iter().cloned().zip(0..members.len()).rev().collect();
        Ok(NpzReader { archive, members, places })
    }

    /// The arrays' names, without `.npy`, in the order that they were saved. See the [example](NpzReader).
    pub fn names(&self) -> Vec<String> {
        // Archivers add entries for folders, and on macOS a metadata file under `__MACOSX/` for each file.
        let arrays =
            self.members.iter().filter(|name| !name.ends_with('/') && !name.starts_with("__MACOSX/"));
        arrays.map(|name| name.strip_suffix(".npy").unwrap_or(name).to_owned()).collect()
    }

    /// The array called `name`, with or without `.npy`, ready to be read. See the [example](NpzReader).
    ///
    /// Reading it fails if its checksum is wrong, or it inflates to more than the archive states.
    ///
    /// # Errors
    /// If there is no such array, or its header is damaged or does not match its size.
    pub fn by_name(&mut self, name: &str) -> Result<NpyReader<impl Read + use<'_, R>>> {
        let Some(index) = self.place(name) else {
            return Err(Error::argument(
                "by_name",
                format!("there is no array {name:?} among {:?}", self.names()),
            ));
        };
        let file = self.archive.by_index(index).map_err(from_zip)?;
        let npy = NpyReader::new(Member { left: file.size(), file })?;
        let bytes = npy.shape().iter().product::<usize>() as u128 * npy.dtype().size() as u128;
        if bytes != npy.reader.left.into() {
            let (shape, left) = (npy.shape(), npy.reader.left);
            return Err(damaged(format!(
                "{name:?} of shape {shape:?} takes {bytes} bytes, but the archive gives it {left}"
            )));
        }
        Ok(npy)
    }

    /// The index of the member that holds the array called `name`.
    pub(crate) fn place(&self, name: &str) -> Option<usize> {
        self.places.get(&format!("{name}.npy")).or_else(|| self.places.get(name)).copied()
    }

    /// The start of a member that holds one ASCII string, as bytes or as UTF-32.
    pub(crate) fn short_text(&mut self, place: usize) -> Result<String> {
        let (mut file, mut bytes) = (self.archive.by_index(place).map_err(from_zip)?, Vec::new());
        header::dictionary(&mut file)?;
        file.take(MAX_SHORT_TEXT).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).replace('\0', ""))
    }
}

/// Reads a member, and checks that it ends at its stated size. Reading to its end also makes `zip` verify the checksum.
struct Member<F> {
    file: F,
    left: u64,
}

impl<F: Read> Read for Member<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = (&mut self.file).take(self.left).read(buffer)?;
        self.left -= read as u64;
        if self.left == 0 && self.file.read(&mut [0])? > 0 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a .npz member inflates past its stated size",
            ));
        }
        Ok(read)
    }
}

/// Writes a .npz archive, which `numpy.load` reads. [`NpzReader`] has an example.
///
/// It needs the feature `npz`.
pub struct NpzWriter<W: Write + Seek> {
    archive: ZipWriter<W>,
    method: CompressionMethod,
}

impl<W: Write + Seek> NpzWriter<W> {
    /// Starts an archive without compression. See the [example](NpzReader).
    pub fn new(writer: W) -> Self {
        NpzWriter { archive: ZipWriter::new(writer), method: CompressionMethod::Stored }
    }

    /// Like [`new`](Self::new), with compression.
    ///
    /// ```
    /// let mut archive = ndfuse::io::NpzWriter::new_compressed(std::io::Cursor::new(Vec::new()));
    /// archive.add_array("zeros", &ndfuse::NdArray::<f32>::zeros(100_000))?;
    /// assert!(archive.finish()?.into_inner().len() < 5000);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn new_compressed(writer: W) -> Self {
        NpzWriter { archive: ZipWriter::new(writer), method: CompressionMethod::Deflated }
    }

    /// Adds an array. See the [example](NpzReader).
    ///
    /// # Errors
    /// If the name is taken or the array's work fails, which leave the archive as it was, or if writing fails.
    pub fn add_array<T: Element>(&mut self, name: &str, array: &NdArray<T>) -> Result<()> {
        let array = array.to_host()?.eval()?;
        self.start(name, array.len() * size_of::<T>())?;
        array.write_npy(&mut self.archive)
    }

    /// Adds an array that is one string of bytes.
    pub(crate) fn add_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.start(name, text.len())?;
        self.archive.write_all(&header::bytes(&format!("|S{}", text.len()), &[]))?;
        Ok(self.archive.write_all(text.as_bytes())?)
    }

    fn start(&mut self, name: &str, bytes: usize) -> Result<()> {
        let options =
            SimpleFileOptions::default().compression_method(self.method).large_file(bytes >= MIN_ZIP64);
        self.archive.start_file(format!("{name}.npy"), options).map_err(|error| match error {
            ZipError::Io(cause) => cause.into(),
            other => Error::argument("add_array", format!("cannot add {name:?}: {other}")),
        })
    }

    /// Completes the archive, and gives the writer back. See the [example](NpzReader).
    ///
    /// # Errors
    /// If writing fails.
    pub fn finish(self) -> Result<W> {
        let mut writer = self.archive.finish().map_err(from_zip)?;
        writer.flush()?;
        Ok(writer)
    }
}

impl<R> fmt::Debug for NpzReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NpzReader").field(&self.members).finish()
    }
}

impl<W: Write + Seek> fmt::Debug for NpzWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NpzWriter").field(&self.method).finish()
    }
}
