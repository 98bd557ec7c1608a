//! Reads an array's elements from the bytes that a file has for them.

use std::io::{self, Read};

use num_traits::PrimInt;

use crate::array::make::on_host;
use crate::backend::host::{self, HostBuffer, uninitialised_vec};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::converted;
use crate::graph::View;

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
        let mut shape = self.shape.clone();
        if self.fortran_order {
            shape.reverse();
        }
        let mut view = converted(&on_host(self.dtype, buffer, &shape), dtype);
        if self.fortran_order {
            view.layout = view.layout.pick((0..shape.len()).rev());
        }
        Ok(view)
    }
}

/// Reads the data as words of the size whose bytes may need swapping.
fn read_words<W: PrimInt + bytemuck::Pod>(
    reader: &mut dyn Read,
    encoding: &Encoding,
    available: Option<u64>,
) -> Result<HostBuffer> {
    let bytes = encoding.shape.iter().product::<usize>() as u128 * encoding.dtype.size() as u128;
    let truncated = |found: u128| {
        Error::format(
            encoding.format,
            format!(
                "it is truncated: shape {:?} of {} takes {bytes} bytes, but only {found} follow",
                encoding.shape, encoding.dtype
            ),
        )
    };
    if let Some(available) = available.filter(|&available| u128::from(available) < bytes) {
        return Err(truncated(available.into()));
    }
    let count = usize::try_from(bytes / size_of::<W>() as u128).unwrap_or(usize::MAX);
    let mut words = uninitialised_vec::<W>(if available.is_some() { count } else { 0 })?;
    while words.len() < count {
        let (start, step) = (words.len(), (count - words.len()).min(1 << 17));
        if words.capacity() < start + step {
            let out_of_memory = |_| Error::out_of_memory(host::NAME, bytes);
            words.try_reserve_exact((count - start).min(start.max(step))).map_err(out_of_memory)?;
        }
        words.resize(start + step, W::zero());
        let mut unfilled: &mut [u8] = bytemuck::cast_slice_mut(&mut words[start..]);
        while !unfilled.is_empty() {
            match reader.read(unfilled) {
                Ok(0) => return Err(truncated(((start + step) * size_of::<W>() - unfilled.len()) as u128)),
                Ok(read) => unfilled = &mut unfilled[read..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        if encoding.dtype == DType::Bool {
            words[start..].iter_mut().for_each(|word| *word = W::one().min(*word));
        } else if encoding.swapped {
            words[start..].iter_mut().for_each(|word| *word = word.swap_bytes());
        }
    }
    Ok(HostBuffer::from_vec(words))
}
