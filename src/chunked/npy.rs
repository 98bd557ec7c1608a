//! Streams .npy files. Each rank reads and writes only the bytes of its own chunks.

use std::fs::File;
use std::io::{self, Seek};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use super::RowRange;
use super::array::Chunked;
use super::cluster::Cluster;
use super::ranks::{pack_text, unpack_text};
use super::stage::RowSource;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::io::{Encoding, Replacement, beside, npy_header, read_npy_header};
use crate::{Element, NdArray};

/// A file that several threads use at once, each at its own position.
struct SharedFile(#[cfg(unix)] File, #[cfg(not(unix))] parking_lot::Mutex<File>);

#[cfg(unix)]
impl SharedFile {
    fn read_at(&self, mut position: u64, mut bytes: &mut [MaybeUninit<u8>]) -> io::Result<()> {
        while !bytes.is_empty() {
            let read =
                rustix::io::retry_on_intr(|| Ok(rustix::io::pread(&self.0, &mut *bytes, position)?.0.len()))?;
            if read == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            (position, bytes) = (position + read as u64, &mut bytes[read..]);
        }
        Ok(())
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.0, bytes, position)
    }
}

#[cfg(not(unix))]
impl SharedFile {
    fn read_at(&self, position: u64, bytes: &mut [MaybeUninit<u8>]) -> io::Result<()> {
        bytes.fill(MaybeUninit::new(0));
        // SAFETY: the bytes have just been zeroed.
        let bytes = unsafe { bytes.assume_init_mut() };
        let mut file = self.0.lock();
        file.seek(io::SeekFrom::Start(position)).and_then(|_| io::Read::read_exact(&mut *file, bytes))
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.0.lock();
        file.seek(io::SeekFrom::Start(position)).and_then(|_| io::Write::write_all(&mut *file, bytes))
    }
}

impl SharedFile {
    fn new(file: File) -> SharedFile {
        #[cfg(not(unix))]
        let file = parking_lot::Mutex::new(file);
        SharedFile(file)
    }
}

/// The file stays open, so saving under its name does not change what is read.
struct NpySource {
    path: PathBuf,
    file: SharedFile,
    encoding: Encoding,
    data_start: u64,
}

impl RowSource for NpySource {
    fn read(&self, rows: RowRange) -> Result<View> {
        let Encoding { dtype, ref shape, fortran_order, .. } = self.encoding;
        let (len, row) = shape.split_first().unwrap_or((&1, &[]));
        // In Fortran order the wanted rows are a separate run of bytes in each column, and otherwise a single run.
        let unit = dtype.size() as u64 * if fortran_order { 1 } else { row.iter().product::<usize>() as u64 };
        let run = rows.len() as u64 * unit;
        let part = Encoding { shape: [&[rows.len()], row].concat(), ..self.encoding.clone() };
        let fill = |offset: usize, mut bytes: &mut [MaybeUninit<u8>]| {
            let (mut column, mut within) = (offset as u64 / run, offset as u64 % run);
            while !bytes.is_empty() {
                let piece =
                    bytes.split_off_mut(..bytes.len().min((run - within) as usize)).expect("it is no longer");
                self.file.read_at(
                    self.data_start + (column * *len as u64 + rows.start as u64) * unit + within,
                    piece,
                )?;
                (column, within) = (column + 1, 0);
            }
            Ok(())
        };
        // SAFETY: `read_at` fills its bytes or fails, and the loop gives it all of them.
        unsafe { part.read_in_pieces(&fill) }.map_err(|error| error.in_file(&self.path))
    }
}

impl<T: Element> Chunked<T> {
    /// Opens any .npy file that [`NdArray::load_npy`] takes, except a pipe, and reads only its header.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or cut short, or holds another element type than `T`.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.npy");
    /// array![1, 2, 3].save_npy(&path)?;
    /// (Chunked::<i32>::open_npy(&cluster, &path)? * 2).save_npy(&path)?;
    /// assert_eq!(NdArray::load_npy(&path)?, array![2, 4, 6]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn open_npy(cluster: &Cluster, path: impl AsRef<Path>) -> Result<Self> {
        const NAME: &str = "open_npy";
        let open = || {
            let mut file = File::open(&path)?;
            let (encoding, data_start) = (read_npy_header(&mut file)?, file.stream_position()?);
            if encoding.dtype != T::DTYPE {
                let remedy = "open it as that, and cast it";
                return Err(Error::DTypeMismatch {
                    operation: NAME,
                    expected: T::DTYPE,
                    found: encoding.dtype,
                    remedy,
                });
            }
            encoding.check_length(file.metadata()?.len().saturating_sub(data_start).into())?;
            Ok(NpySource {
                path: path.as_ref().to_owned(),
                file: SharedFile::new(file),
                encoding,
                data_start,
            })
        };
        Self::opened(NAME, cluster, || {
            let source = open().map_err(|error| error.in_file(path.as_ref()))?;
            Ok((source.encoding.shape.clone(), Box::new(source)))
        })
    }

    /// Saves the array as a .npy file. An existing file is replaced only once the new one is complete, so it may be a
    /// source of this array. Under MPI, all ranks must reach the same folder. See [`open_npy`](Self::open_npy) for an
    /// example.
    ///
    /// # Errors
    /// If writing or the [pass](Self::reduce_chunks) fails.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut pass, ranks, path) = (self.pass("save_npy")?, &self.cluster.ranks, path.as_ref());
        let named = |error: Error| error.in_file(path);
        let replacement =
            ranks.agree((ranks.own == 0).then(|| Replacement::begin(path)).transpose().map_err(named))?;
        let name = ranks
            .broadcast(0, Ok(pack_text(replacement.as_ref().map_or_else(String::new, Replacement::name))));
        let opened =
            name.and_then(|name| Ok(File::options().write(true).open(beside(path, &unpack_text(&name)?))?));
        let (file, header) = (ranks.agree(opened.map_err(named))?, npy_header(T::DTYPE, self.shape()));
        let (shared, chunking) =
            (SharedFile::new(ranks.agree(file.try_clone().map_err(Error::from))?), pass.chunking);
        let write_at =
            |position, bytes: &[u8]| shared.write_at(position, bytes).map_err(|error| named(error.into()));
        let written = pass.run(&|chunk, mut views| {
            let position =
                header.len() as u64 + chunking.rows_of(chunk).start as u64 * self.stage.bytes(1) as u64;
            NdArray::<T>::new(views.remove(0))
                .with_elements(|elements| write_at(position, bytemuck::cast_slice(elements)))
        });
        ranks.agree(written.and_then(|()| file.sync_all().map_err(|error| named(error.into()))))?;
        // The header is written last, so that a file left by a killed process cannot be opened as an array.
        let finish = |replacement: Replacement| {
            write_at(0, &header).and_then(|()| replacement.finish().map_err(named))
        };
        ranks.agree(replacement.map_or(Ok(()), finish))
    }
}
