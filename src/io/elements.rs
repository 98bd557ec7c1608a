//! Reads an array's elements from the bytes that a file has for them.

use std::io::{self, Read};
use std::mem::MaybeUninit;

use num_traits::PrimInt;

use crate::array::make::on_host;
use crate::backend::host::runtime::parallel::piece;
use crate::backend::host::{self, HostBuffer, uninitialised_vec};
use crate::dtype::{DType, by_dtype};
use crate::error::{Error, Result};
use crate::exec::converted;
use crate::graph::View;

/// A piece of this many bytes stays in the cache while it is filled and byte-swapped.
const PIECE: usize = 256 << 10;
/// A stream is read this many words at a time, so that memory grows with the data and not with the header's claim.
const WORDS_PER_READ: usize = 1 << 17;

/// Writes the bytes that start at an offset. Zeroing them first would slow a stream by a fifth.
type FillPiece<'a> = dyn Fn(usize, &mut [MaybeUninit<u8>]) -> Result<()> + 'a;

/// How a file stores an array.
#[derive(Clone, Debug)]
pub(crate) struct Encoding {
    /// The kind of file, for errors.
    pub format: &'static str,
    pub dtype: DType,
    /// Whether the bytes are in the other order than this machine's.
    pub swapped: bool,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Encoding {
    /// Reads the elements, and casts them to `dtype`. Unless the number of bytes `available` is known, memory is only
    /// taken as they arrive.
    pub fn read(&self, reader: &mut dyn Read, available: Option<u64>, dtype: DType) -> Result<View> {
        let buffer = match self.dtype.part().size() {
            1 => read_words::<u8>(reader, self, available),
            2 => read_words::<u16>(reader, self, available),
            4 => read_words::<u32>(reader, self, available),
            _ => read_words::<u64>(reader, self, available),
        }?;
        Ok(self.arranged(buffer, dtype))
    }

    /// Reads the elements by calling `fill` with the byte offset and the memory of each piece. The memory comes from
    /// the pool, which saves page faults when many chunks are read in turn.
    ///
    /// # Safety
    /// `fill` must write every byte that it is given, unless it fails.
    pub unsafe fn read_in_pieces(&self, fill: &FillPiece<'_>) -> Result<View> {
        let buffer = HostBuffer::allocate(self.shape.iter().product(), self.dtype.size())?;
        for range in (0..buffer.bytes().div_ceil(PIECE)).map(|index| piece(index, PIECE, buffer.bytes())) {
            // SAFETY: the range lies in the buffer, which nothing else uses yet, and `fill` initialises it.
            unsafe {
                let bytes =
                    std::slice::from_raw_parts_mut(buffer.as_ptr().add(range.start).cast(), range.len());
                fill(range.start, bytes)?;
                self.make_native(bytes.assume_init_mut());
            }
        }
        Ok(self.arranged(buffer, self.dtype))
    }

    /// Fails if `found` bytes are too few.
    pub fn check_length(&self, found: u128) -> Result<()> {
        if found < self.bytes() { Err(self.truncated(found)) } else { Ok(()) }
    }

    fn bytes(&self) -> u128 {
        self.shape.iter().product::<usize>() as u128 * self.dtype.size() as u128
    }

    fn truncated(&self, found: u128) -> Error {
        let (shape, dtype, bytes) = (&self.shape, self.dtype, self.bytes());
        let reason = format!(
            "it is truncated: shape {shape:?} of {dtype} takes {bytes} bytes, but only {found} follow"
        );
        Error::format(self.format, reason)
    }

    /// Brings aligned elements into this machine's byte order, and truth values to 0 or 1.
    fn make_native(&self, bytes: &mut [u8]) {
        if self.dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if self.swapped {
            by_dtype!(self.dtype.part(), W => {
                bytemuck::cast_slice_mut::<u8, W>(bytes).iter_mut().for_each(|word| *word = word.swap_bytes())
            }; bits)
        }
    }

    fn arranged(&self, buffer: HostBuffer, dtype: DType) -> View {
        let mut shape = self.shape.clone();
        if self.fortran_order {
            shape.reverse();
        }
        let mut view = converted(&on_host(self.dtype, buffer, &shape), dtype);
        if self.fortran_order {
            view.layout = view.layout.pick((0..shape.len()).rev());
        }
        view
    }
}

/// Reads the data as words of the size whose bytes may need swapping.
fn read_words<W: PrimInt + bytemuck::Pod>(
    reader: &mut dyn Read,
    encoding: &Encoding,
    available: Option<u64>,
) -> Result<HostBuffer> {
    let bytes = encoding.bytes();
    available.map_or(Ok(()), |available| encoding.check_length(available.into()))?;
    let count = usize::try_from(bytes / size_of::<W>() as u128).unwrap_or(usize::MAX);
    let mut words = uninitialised_vec::<W>(if available.is_some() { count } else { 0 })?;
    while words.len() < count {
        let (start, step) = (words.len(), (count - words.len()).min(WORDS_PER_READ));
        if words.capacity() < start + step {
            let out_of_memory = |_| Error::out_of_memory(host::NAME, bytes);
            words.try_reserve_exact((count - start).min(start.max(step))).map_err(out_of_memory)?;
        }
        words.resize(start + step, W::zero());
        let mut unfilled: &mut [u8] = bytemuck::cast_slice_mut(&mut words[start..]);
        while !unfilled.is_empty() {
            match reader.read(unfilled) {
                Ok(0) => {
                    return Err(
                        encoding.truncated(((start + step) * size_of::<W>() - unfilled.len()) as u128)
                    );
                }
                Ok(read) => unfilled = &mut unfilled[read..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        encoding.make_native(bytemuck::cast_slice_mut(&mut words[start..]));
    }
    Ok(HostBuffer::from_vec(words))
}
