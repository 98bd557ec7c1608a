//! Reading and writing .safetensors files: the length of a header, that header in JSON, and the tensors' bytes.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::value::RawValue;

use super::elements::Encoding;
use super::replace::replace_file;
use crate::backend::host::filled_vec;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::check_shape;
use crate::{Element, NdArray};

const FORMAT: &str = "safetensors";
/// The format's own limit, in bytes.
const MAX_HEADER: u64 = 100_000_000;
/// The key of the header that is not a tensor's name.
const METADATA: &str = "__metadata__";

const TYPES: [(Dtype, DType); 14] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::ComplexF32),
];

fn damaged(reason: impl fmt::Display) -> Error {
    Error::format(FORMAT, reason)
}

/// What the header says of a tensor. The type stays a string, so that an unknown type is an error for that tensor only.
#[derive(Deserialize)]
struct TensorEntry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

impl TensorEntry {
    fn known_type(&self) -> Option<Dtype> {
        Dtype::deserialize(self.dtype.as_str().into_deserializer())
            .map_err(|_: serde::de::value::Error| ())
            .ok()
    }

    /// Checks that the tensor's bytes start at `start`, and are as many as its shape takes.
    fn check(&self, name: &str, start: u64) -> Result<()> {
        let (from, to) = self.data_offsets;
        if from != start || to < from {
            return Err(damaged(format!(
                "{name:?} lies from byte {from} to {to}, but the tensor before it ends at {start}"
            )));
        }
        let Some(dtype) = self.known_type() else { return Ok(()) };
        let bits =
            self.shape.iter().fold(dtype.bitsize() as u128, |bits, &len| bits.saturating_mul(len as u128));
        if bits != u128::from(to - from) * 8 {
            let (shape, bytes) = (&self.shape, bits.div_ceil(8));
            return Err(damaged(format!(
                "{name:?} of shape {shape:?} takes {bytes} bytes, but its offsets span {}",
                to - from
            )));
        }
        Ok(())
    }
}

/// A .safetensors file whose header has been read. Each tensor is read when it is asked for, and costs only its own
/// size.
///
/// It needs the feature `safetensors`.
///
/// ```
/// use ndfuse::io::{SafetensorsReader, SafetensorsWriter};
/// use ndfuse::{DType, array};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let mut writer = SafetensorsWriter::new();
/// writer.add_array("weight", &array![[0.5f32, 2.0]])?;
/// writer.add_metadata("epoch", "3");
/// writer.save(&path)?;
///
/// let model = SafetensorsReader::open(&path)?;
/// assert_eq!((model.names(), &model.metadata()["epoch"][..]), (vec!["weight".to_owned()], "3"));
/// assert_eq!((model.dtype("weight")?, model.shape("weight")?), (DType::F32, &[1, 2][..]));
/// assert_eq!(model.read::<f32>("weight")?, array![[0.5, 2.0]]);
/// assert_eq!(model.read_as::<f64>("weight")?, array![[0.5, 2.0]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub struct SafetensorsReader {
    path: PathBuf,
    file: Mutex<File>,
    /// Where the tensors' bytes start in the file.
    data_start: u64,
    tensors: BTreeMap<String, TensorEntry>,
    metadata: BTreeMap<String, String>,
}

/// Reads the header's bytes, from a file of `file_len` bytes.
fn read_header(file: &mut File, file_len: u64) -> Result<Vec<u8>> {
    let mut prefix = [0; 8];
    if file_len < 8 {
        return Err(damaged(format!("it has only {file_len} bytes")));
    }
    file.read_exact(&mut prefix)?;
    let len = u64::from_le_bytes(prefix);
    if len > MAX_HEADER {
        return Err(damaged(match &prefix {
            b"version " => "it is a Git LFS pointer; download the file itself".to_owned(),
            [b'P', b'K', 3, 4, ..] => {
                "it is a zip archive, perhaps a PyTorch checkpoint or a .npz".to_owned()
            }
            _ => format!(
                "it is another kind of file, or its header of {len} bytes is past the limit of {MAX_HEADER}"
            ),
        }));
    }
    if len > file_len - 8 {
        return Err(damaged("it is truncated inside its header"));
    }
    let mut header = filled_vec(len as usize, 0)?;
    file.read_exact(&mut header)?;
    Ok(header)
}

fn open(path: &Path) -> Result<SafetensorsReader> {
    let mut file = File::open(path)?;
    let file_len = file.metadata()?.len();
    let header = read_header(&mut file, file_len)?;
    let entries: BTreeMap<String, &RawValue> = serde_json::from_slice(&header)
        .map_err(|error| damaged(format!("its header is no JSON object: {error}")))?;
    let (mut tensors, mut metadata) = (BTreeMap::<_, TensorEntry>::new(), None);
    for (name, json) in entries {
        let malformed = |error| damaged(format!("its header's entry {name:?} is malformed: {error}"));
        if name == METADATA {
            metadata = serde_json::from_str(json.get()).map_err(malformed)?;
        } else {
            let tensor = serde_json::from_str(json.get()).map_err(malformed)?;
            tensors.insert(name, tensor);
        }
    }
    let mut in_order: Vec<_> = tensors.iter().collect();
    in_order.sort_by_key(|(_, tensor)| tensor.data_offsets);
    let needed = in_order
        .iter()
        .try_fold(0, |end, (name, tensor)| tensor.check(name, end).map(|()| tensor.data_offsets.1))?;
    let data_start = 8 + header.len() as u64;
    let found = file_len - data_start;
    if needed != found {
        let fault = if found < needed { "truncated" } else { "too long" };
        return Err(damaged(format!(
            "it is {fault}: its tensors take {needed} bytes, but {found} follow the header"
        )));
    }
    let metadata = metadata.unwrap_or_default();
    Ok(SafetensorsReader { path: path.to_owned(), file: Mutex::new(file), data_start, tensors, metadata })
}

impl SafetensorsReader {
    /// Reads the header, and checks it against the file's size. See the [example](SafetensorsReader).
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or is cut short.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        open(path.as_ref()).map_err(|error| error.in_file(path.as_ref()))
    }

    /// The tensors' names, sorted. See the [example](SafetensorsReader).
    pub fn names(&self) -> Vec<String> {
        self.tensors.keys().cloned().collect()
    }

    /// The text that was saved with the tensors. See the [example](SafetensorsReader).
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    fn entry(&self, operation: &'static str, name: &str) -> Result<&TensorEntry> {
        self.tensors.get(name).ok_or_else(|| {
            let nearest = self.tensors.keys().min_by_key(|other| strsim::levenshtein(name, other));
            let hint = nearest.map_or_else(String::new, |other| format!("; the nearest name is {other:?}"));
            Error::argument(operation, format!("{} has no tensor {name:?}{hint}", self.path.display()))
        })
    }

    /// A tensor's element type. See the [example](SafetensorsReader).
    ///
    /// # Errors
    /// If there is no such tensor, or arrays cannot hold its type, as with floats of 8 bits.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        let tensor = self.entry("dtype", name)?;
        let known = tensor.known_type();
        let lacking =
            || damaged(format!("{name:?} has the type {:.40}, which an array cannot hold", tensor.dtype));
        TYPES
            .iter()
            .find(|pair| Some(pair.0) == known)
            .map(|pair| pair.1)
            .ok_or_else(|| lacking().in_file(&self.path))
    }

    /// A tensor's shape. See the [example](SafetensorsReader).
    ///
    /// # Errors
    /// If there is no such tensor.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.entry("shape", name)?.shape)
    }

    /// Reads a tensor, onto the host. See the [example](SafetensorsReader).
    ///
    /// # Errors
    /// If there is no such tensor, its element type is not `T`, or reading fails.
    pub fn read<T: Element>(&self, name: &str) -> Result<NdArray<T>> {
        self.entry("read", name)?;
        match self.dtype(name)? {
            found if found == T::DTYPE => self.read_as(name),
            found => {
                let remedy = "use read_as to convert it";
                Err(Error::DTypeMismatch { operation: "read", expected: T::DTYPE, found, remedy })
            }
        }
    }

    /// Like [`read`](Self::read), but [casts](NdArray::cast) the elements to `T`. See the [example](SafetensorsReader).
    ///
    /// # Errors
    /// If there is no such tensor, arrays cannot hold its type, or reading fails.
    pub fn read_as<T: Element>(&self, name: &str) -> Result<NdArray<T>> {
        let TensorEntry { shape, data_offsets: (from, to), .. } = self.entry("read_as", name)?;
        check_shape("read", shape)?;
        let (dtype, swapped) = (self.dtype(name)?, cfg!(target_endian = "big"));
        let encoding =
            Encoding { format: FORMAT, dtype, swapped, fortran_order: false, shape: shape.clone() };
        let mut file = self.file.lock();
        let found = file.seek(SeekFrom::Start(self.data_start + from)).map_err(Error::from);
        let view = found.and_then(|_| encoding.read(&mut *file, Some(to - from), T::DTYPE));
        view.map(NdArray::new).map_err(|error| error.in_file(&self.path))
    }
}

/// An array of any element type that is waiting to be saved.
trait AnyArray: Send + Sync {
    fn write(&self, writer: &mut dyn Write) -> Result<()>;
}

impl<T: Element> AnyArray for NdArray<T> {
    fn write(&self, writer: &mut dyn Write) -> Result<()> {
        self.with_elements(|elements| {
            let bytes: &[u8] = bytemuck::cast_slice(elements);
            if cfg!(target_endian = "little") {
                return Ok(writer.write_all(bytes)?);
            }
            let mut swapped = bytes.chunks(T::DTYPE.part().size()).flat_map(|word| word.iter().rev());
            Ok(swapped.try_for_each(|&byte| writer.write_all(&[byte]))?)
        })
    }
}

/// Collects arrays for a .safetensors file. They stay where they are until it is saved, and then come to the host one
/// at a time. [`SafetensorsReader`] has an example.
///
/// It needs the feature `safetensors`.
#[derive(Default)]
pub struct SafetensorsWriter {
    /// Each tensor's offsets are `(0, size)` until `save` has decided the order.
    tensors: BTreeMap<String, (TensorInfo, Box<dyn AnyArray>)>,
    metadata: BTreeMap<String, String>,
}

impl SafetensorsWriter {
    /// A writer with no arrays yet. See the [example](SafetensorsReader).
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array, with the value that it has now. See the [example](SafetensorsReader).
    ///
    /// # Errors
    /// If the name is taken, the array's work fails, or its type is `Complex<f64>`, which the format lacks.
    pub fn add_array<T: Element>(&mut self, name: &str, array: &NdArray<T>) -> Result<()> {
        let refusal = |reason: &str| Error::argument("add_array", format!("cannot add {name:?}: {reason}"));
        if name == METADATA || self.tensors.contains_key(name) {
            return Err(refusal("the name is taken"));
        }
        let Some(&(dtype, _)) = TYPES.iter().find(|pair| pair.1 == T::DTYPE) else {
            return Err(refusal("safetensors has no Complex<f64>; cast it, or add its parts"));
        };
        let bytes = array.len().checked_mul(size_of::<T>()).ok_or_else(|| refusal("it is too large"))?;
        crate::array::eval(&[array])?;
        let info = TensorInfo { dtype, shape: array.shape().to_vec(), data_offsets: (0, bytes) };
        self.tensors.insert(name.to_owned(), (info, Box::new(array.clone())));
        Ok(())
    }

    /// Adds a piece of text, or replaces the one with this key. See the [example](SafetensorsReader).
    pub fn add_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Saves everything that was added. An existing file is replaced only once the new one is complete. See the
    /// [example](SafetensorsReader).
    ///
    /// # Errors
    /// If a transfer or writing fails, or the header would pass the format's limit of 100 MB.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        // With the widest types first, every tensor is aligned for readers that map the file.
        let mut in_order: Vec<_> = self.tensors.iter().collect();
        in_order.sort_by_key(|(_, (info, _))| std::cmp::Reverse(info.dtype));
        let mut end = 0usize;
        let placed = in_order.iter().map(|&(name, (info, _))| {
            let start = end;
            end = end.saturating_add(info.data_offsets.1);
            (name.clone(), TensorInfo { data_offsets: (start, end), ..info.clone() })
        });
        let header =
            self.header(placed.collect()).map_err(|reason| Error::argument("save", reason.to_string()))?;
        replace_file(path.as_ref(), |file| {
            let mut writer = BufWriter::new(file);
            writer.write_all(&(header.len() as u64).to_le_bytes())?;
            writer.write_all(&header)?;
            in_order.iter().try_for_each(|(_, (_, array))| array.write(&mut writer))?;
            Ok(writer.flush()?)
        })
    }

    fn header(&self, tensors: Vec<(String, TensorInfo)>) -> Result<Vec<u8>, safetensors::SafeTensorError> {
        let mut json = serde_json::to_value(Metadata::new(None, tensors)?)?;
        // The metadata is added here, sorted by key, so that the same contents always give the same file.
        if !self.metadata.is_empty() {
            json[METADATA] = serde_json::to_value(&self.metadata)?;
        }
        let mut header = serde_json::to_vec(&json)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() as u64 > MAX_HEADER {
            Err(safetensors::SafeTensorError::HeaderTooLarge)
        } else {
            Ok(header)
        }
    }
}

impl fmt::Debug for SafetensorsReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SafetensorsReader").field(&self.tensors.keys()).finish()
    }
}

impl fmt::Debug for SafetensorsWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SafetensorsWriter").field(&self.tensors.keys()).finish()
    }
}
