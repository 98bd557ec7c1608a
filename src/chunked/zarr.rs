//! Zarr arrays in folders, through the crate `zarrs`.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use zarrs::array::codec::ZstdCodec;
use zarrs::array::{
    Array, ArrayBuilder, ArrayBytes, ArrayMetadataOptions, ArrayShardedExt, ArraySubset, DataType, FillValue,
    data_type,
};
use zarrs::filesystem::FilesystemStore;

use super::array::Chunked;
use super::cluster::Cluster;
use super::ranks::{pack_text, unpack_text};
use super::stage::RowSource;
use super::{RowRange, common, cut};
use crate::array::joined;
use crate::backend::host::runtime::parallel::piece;
use crate::backend::host::{ensure_room, uninitialised_vec};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::io::{Encoding, FolderReplacement, beside};
use crate::{Element, NdArray};

const FORMAT: &str = "Zarr";
/// The file that describes an array, in versions 3 and 2.
const METADATA: [&str; 2] = ["zarr.json", ".zarray"];
/// A *band* is the rows that one layer of stored chunks covers. A read of this many bands is decoded directly, since it
/// wastes little on the two that it shares with neighbouring reads. It is also the most bands that are kept.
const AMPLE_BANDS: usize = 8;
/// The most bytes of decoded chunks that are kept for later requests, unless the memory limit asks for less.
const MAX_KEPT: usize = 1 << 30;

fn types() -> [(DType, DataType); 15] {
    [
        (DType::Bool, data_type::bool()),
        (DType::I8, data_type::int8()),
        (DType::I16, data_type::int16()),
        (DType::I32, data_type::int32()),
        (DType::I64, data_type::int64()),
        (DType::U8, data_type::uint8()),
        (DType::U16, data_type::uint16()),
        (DType::U32, data_type::uint32()),
        (DType::U64, data_type::uint64()),
        (DType::F16, data_type::float16()),
        (DType::BF16, data_type::bfloat16()),
        (DType::F32, data_type::float32()),
        (DType::F64, data_type::float64()),
        (DType::ComplexF32, data_type::complex64()),
        (DType::ComplexF64, data_type::complex128()),
    ]
}

fn damaged(reason: impl Display) -> Error {
    Error::format(FORMAT, reason)
}

fn write_failure(reason: impl Display) -> Error {
    std::io::Error::other(reason.to_string()).into()
}

/// A fingerprint of an array's metadata file, which changes when another array replaces it in the same folder.
fn version(folder: &Path) -> Result<(Option<SystemTime>, u64)> {
    fs::metadata(folder)?;
    let found = METADATA.iter().find_map(|name| fs::metadata(folder.join(name)).ok());
    let file = found
        .ok_or_else(|| damaged("it has no zarr.json or .zarray; in a group, name the folder of one array"))?;
    #[cfg(unix)]
    return Ok((file.modified().ok(), std::os::unix::fs::MetadataExt::ino(&file)));
    #[cfg(not(unix))]
    Ok((file.modified().ok(), file.len()))
}

/// A band's number and its rows, which are decoded by the first thread that needs them.
type KeptBand = (usize, Arc<OnceLock<Result<View>>>);

struct ZarrSource {
    path: PathBuf,
    version: (Option<SystemTime>, u64),
    array: Array<FilesystemStore>,
    encoding: Encoding,
    /// The number of rows in the first stored chunk, or in a sharded array in the first inner chunk.
    band_rows: usize,
    /// The most recently used bands, so that a tall band is not decoded again for each of our chunks.
    bands: Mutex<VecDeque<KeptBand>>,
    most_bands: usize,
    band_bytes: usize,
}

impl ZarrSource {
    fn open(path: &Path, dtype: DType, memory_limit: usize) -> Result<ZarrSource> {
        let (path, version) = (std::path::absolute(path)?, version(path)?);
        let array =
            Array::open(Arc::new(FilesystemStore::new(&path).map_err(damaged)?), "/").map_err(damaged)?;
        let lacking = || damaged(format!("its type is {}, which an array cannot hold", array.data_type()));
        let found = types().into_iter().find(|pair| pair.1 == *array.data_type()).ok_or_else(lacking)?.0;
        if found != dtype {
            let remedy = "open it as that, and cast it";
            return Err(Error::DTypeMismatch { operation: "open_zarr", expected: dtype, found, remedy });
        }
        let shape: Vec<usize> =
            array.shape().iter().map(|&len| len.try_into().unwrap_or(usize::MAX)).collect();
        let first = array
            .effective_subchunk_shape()
            .or_else(|| array.chunk_shape(&vec![0; shape.len()]).ok())
            .unwrap_or_default();
        let bytes = |lens: &mut dyn Iterator<Item = usize>| lens.fold(dtype.size(), usize::saturating_mul);
        let lens = || first.iter().map(|len| len.get().try_into().unwrap_or(usize::MAX));
        // A stored chunk is decoded whole, by a library that aborts if it runs out of memory.
        ensure_room::<u8>(bytes(&mut lens()))?;
        let band_rows = lens().next().unwrap_or(1).min(shape.first().copied().unwrap_or(1)).max(1);
        let band_bytes = bytes(&mut shape.iter().skip(1).copied().chain([band_rows]));
        let most_bands = (MAX_KEPT.min(memory_limit / 2) / band_bytes.max(1)).min(AMPLE_BANDS);
        let encoding = Encoding { format: FORMAT, dtype, swapped: false, fortran_order: false, shape };
        Ok(ZarrSource {
            path,
            version,
            array,
            encoding,
            band_rows,
            bands: Mutex::default(),
            most_bands,
            band_bytes,
        })
    }

    fn decode(&self, rows: &RowRange) -> Result<View> {
        let shape = &self.encoding.shape;
        let range = |(axis, &len): (usize, &usize)| {
            if axis == 0 { rows.start as u64..rows.end as u64 } else { 0..len as u64 }
        };
        let subset = ArraySubset::new_with_ranges(&shape.iter().enumerate().map(range).collect::<Vec<_>>());
        let part = Encoding {
            shape: [&[rows.len()], shape.get(1..).unwrap_or_default()].concat(),
            ..self.encoding.clone()
        };
        let len = subset.num_elements_usize().saturating_mul(part.dtype.size());
        ensure_room::<[u8; 2]>(len)?;
        let in_rows = |error: &dyn Display| damaged(format!("in rows {rows:?}: {error}"));
        let bytes = match len {
            0 => Default::default(),
            _ => self
                .array
                .retrieve_array_subset::<ArrayBytes>(&subset)
                .map_err(|e| in_rows(&e))?
                .into_fixed()
                .map_err(|e| in_rows(&e))?,
        };
        part.check_length(bytes.len() as u128)?;
        // SAFETY: each piece is written whole.
        unsafe {
            part.read_in_pieces(&|offset, piece| {
                piece.write_copy_of_slice(&bytes[offset..][..piece.len()]);
                Ok(())
            })
        }
    }

    /// The part of `rows` that lies in band number `band`, which is decoded unless it has been kept.
    fn through_band(&self, band: usize, rows: &RowRange) -> Result<View> {
        let mut bands = self.bands.lock();
        let kept = bands.iter().position(|kept| kept.0 == band).and_then(|place| bands.remove(place));
        let slot = kept.map(|kept| kept.1).unwrap_or_default();
        bands.push_front((band, Arc::clone(&slot)));
        bands.truncate(self.most_bands);
        drop(bands);
        let all = piece(band, self.band_rows, self.encoding.shape.first().copied().unwrap_or(1));
        // A rayon worker may steal another pass over this array while it decodes, so it must not hold the slot then.
        let early =
            (rayon::current_thread_index().is_some() && slot.get().is_none()).then(|| self.decode(&all));
        let decoded = slot.get_or_init(|| early.unwrap_or_else(|| self.decode(&all))).clone()?;
        Ok(cut(&decoded, all.start, &common(&all, rows).expect("the band has some of the rows")))
    }
}

impl RowSource for ZarrSource {
    fn read(&self, rows: RowRange) -> Result<View> {
        let read = || {
            let view =
                if rows.is_empty() || self.most_bands == 0 || rows.len() / AMPLE_BANDS >= self.band_rows {
                    self.decode(&rows)
                } else {
                    let bands = rows.start / self.band_rows..rows.end.div_ceil(self.band_rows);
                    let parts = bands.map(|band| self.through_band(band, &rows)).collect::<Result<Vec<_>>>();
                    parts.and_then(|mut parts| {
                        if parts.len() == 1 { Ok(parts.remove(0)) } else { joined("open_zarr", 0, &parts) }
                    })
                };
            // If the array was replaced, missing chunks have been read as the fill value, and new ones as the old.
            if version(&self.path)? == self.version {
                view
            } else {
                Err(damaged("it has been replaced; open it again"))
            }
        };
        read().map_err(|error| error.in_file(&self.path))
    }

    fn kept_bytes(&self) -> usize {
        self.most_bands * self.band_bytes
    }

    fn rest(&self) {
        self.bands.lock().clear();
    }
}

/// Refuses to replace anything but a Zarr array or an empty folder.
fn check_replaceable(path: &Path) -> Result<()> {
    let is_array = FilesystemStore::new(path).is_ok_and(|store| Array::open(Arc::new(store), "/").is_ok());
    if is_array || !path.exists() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(());
    }
    Err(Error::argument(
        "save_zarr",
        format!("{} exists and is not a Zarr array, so it is left alone", path.display()),
    ))
}

/// An array of version 3 in `folder`, compressed as zarr-python does by default. Nothing is written yet.
fn new_array(
    folder: &Path,
    dtype: DType,
    shape: &[usize],
    chunk_shape: &[usize],
) -> Result<Array<FilesystemStore>> {
    let (_, data_type) = types().into_iter().find(|pair| pair.0 == dtype).expect("Zarr has every type");
    let chunk_shape: Vec<_> =
        chunk_shape.iter().map(|&len| NonZeroU64::new(len as u64).unwrap_or(NonZeroU64::MIN)).collect();
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    let chunk_shape = chunk_shape[..shape.len()].to_vec();
    ArrayBuilder::new(shape, chunk_shape, data_type, FillValue::new(vec![0; dtype.size()]))
        .bytes_to_bytes_codecs(vec![Arc::new(ZstdCodec::new(0, true))])
        .build(Arc::new(FilesystemStore::new(folder).map_err(write_failure)?), "/")
        .map_err(write_failure)
}

/// Stores one of our chunks as a Zarr chunk. Those all have `full_bytes`, so a short one is padded.
fn store(array: &Array<FilesystemStore>, chunk: usize, bytes: &[u8], full_bytes: usize) -> Result<()> {
    let mut padded = uninitialised_vec(full_bytes)?;
    padded.extend_from_slice(bytes);
    padded.resize(full_bytes, 0);
    ensure_room::<[u8; 2]>(full_bytes)?;
    let indices: Vec<u64> =
        (0..array.dimensionality()).map(|axis| if axis == 0 { chunk as u64 } else { 0 }).collect();
    if bytes.is_empty() {
        Ok(())
    } else {
        array.store_chunk(&indices, ArrayBytes::from(padded)).map_err(write_failure)
    }
}

impl<T: Element> Chunked<T> {
    /// Opens the folder of a Zarr array, of version 2 or 3, and reads only its description.
    ///
    /// It needs the feature `zarr`.
    ///
    /// The array may have any chunk grid, may be sharded, and may be compressed with Zstandard, Blosc, gzip or zlib. An
    /// absent chunk reads as the fill value. A pass fails if a chunk is damaged, or if the array was replaced after it
    /// was opened.
    ///
    /// # Errors
    /// If the folder holds no such array, or one of another element type than `T`.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.zarr");
    /// Chunked::from_array(&cluster, &array![1, 2, 3])?.save_zarr(&path)?;
    /// assert_eq!(Chunked::<i32>::open_zarr(&cluster, &path)?.sum()?.item()?, 6);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn open_zarr(cluster: &Cluster, path: impl AsRef<Path>) -> Result<Self> {
        Self::opened("open_zarr", cluster, || {
            let source = ZarrSource::open(path.as_ref(), T::DTYPE, cluster.memory_limit)
                .map_err(|error| error.in_file(path.as_ref()))?;
            Ok((source.encoding.shape.clone(), Box::new(source)))
        })
    }

    /// Saves the array as a folder in Zarr's version 3, with its own chunks, compressed with Zstandard. An existing
    /// array is replaced only once the new one is complete, so it may be a source of this one. Under MPI, all ranks
    /// must reach the same folder. See [`open_zarr`](Self::open_zarr) for an example.
    ///
    /// It needs the feature `zarr`.
    ///
    /// # Errors
    /// If `path` exists and is neither a Zarr array nor an empty folder, or if writing or the
    /// [pass](Self::reduce_chunks) fails.
    pub fn save_zarr(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut pass, ranks, path) = (self.pass("save_zarr")?, &self.cluster.ranks, path.as_ref());
        let (named, rows) = (|error: Error| error.in_file(path), pass.chunking.rows_of(0).len());
        let begin = || check_replaceable(path).and_then(|()| FolderReplacement::begin(path));
        let replacement = ranks.agree((ranks.own == 0).then(begin).transpose().map_err(named))?;
        let name = ranks.broadcast(
            0,
            Ok(pack_text(replacement.as_ref().map_or_else(String::new, FolderReplacement::name))),
        );
        let made = name.and_then(|name| {
            // The folder must be there already, or this rank would make one of its own on another disk.
            let folder = fs::canonicalize(beside(path, &unpack_text(&name)?))?;
            new_array(&folder, T::DTYPE, self.shape(), &self.stage.chunk_shape(rows))
        });
        let array = ranks.agree(made.map_err(named))?;
        ranks.agree(pass.run(&|chunk, mut views| {
            let write = |elements: &[T]| {
                store(&array, chunk, bytemuck::cast_slice(elements), self.stage.bytes(rows)).map_err(named)
            };
            NdArray::new(views.remove(0)).with_elements(write)
        }))?;
        // The metadata is written last, so that a folder left by a killed process cannot be opened as an array.
        let finish = |replacement: FolderReplacement| {
            let plain = ArrayMetadataOptions::default().with_include_zarrs_metadata(false);
            array
                .store_metadata_opt(&plain)
                .map_err(write_failure)
                .and_then(|()| replacement.finish())
                .map_err(named)
        };
        ranks.agree(replacement.map_or(Ok(()), finish))
    }
}
