//! The header of a .npy file: a magic string, a version, and a Python dictionary.

use std::io::Read;

use super::elements::Encoding;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::{MAX_RANK, check_shape};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far more than any array of numbers needs.
const MAX_HEADER: usize = 1 << 20;
/// The most characters of a header that an error quotes, so that the message stays short.
const MAX_QUOTED: usize = 24;

/// NumPy's code for each type. NumPy has no bf16; the `ml_dtypes` package, and so JAX, saves it as two opaque bytes.
const CODES: [(&str, DType); 15] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("V2", DType::BF16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::ComplexF32),
    ("c16", DType::ComplexF64),
];

/// NumPy's other names for the [`CODES`], which it never writes but other programs do. C's `long` is taken to have 64
/// bits. A file from a system where it has 32 is then too short, and is refused.
const ALIASES: [(&str, &[&str]); 15] = [
    ("b1", &["?", "bool"]),
    ("i1", &["b", "int8"]),
    ("i2", &["h", "int16"]),
    ("i4", &["i", "int32"]),
    ("i8", &["l", "q", "int64", "int"]),
    ("u1", &["B", "uint8"]),
    ("u2", &["H", "uint16"]),
    ("u4", &["I", "uint32"]),
    ("u8", &["L", "Q", "uint64"]),
    ("f2", &["e", "float16", "half"]),
    ("V2", &["bfloat16"]),
    ("f4", &["f", "float32", "single"]),
    ("f8", &["d", "float64", "double", "float"]),
    ("c8", &["F", "complex64"]),
    ("c16", &["D", "complex128", "complex"]),
];

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::format(".npy", reason)
}

/// Reads up to `len` bytes, fewer only at the end of the data.
fn read_up_to(reader: &mut dyn Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read(reader: &mut dyn Read) -> Result<Encoding> {
    HeaderParser { rest: &dictionary(reader)? }.header()
}

/// Reads a header, and gives its text.
pub(super) fn dictionary(reader: &mut dyn Read) -> Result<String> {
    let truncated = || damaged("it is truncated inside its header");
    let start = read_up_to(reader, MAGIC.len() + 2)?;
    let length_bytes = match &start[..] {
        [] => return Err(damaged("it is empty")),
        [b'P', b'K', ..] => return Err(damaged("it is a zip archive, perhaps a .npz")),
        [0x1F, 0x8B, ..] => return Err(damaged("it is compressed with gzip")),
        [0x80, 2..=5, ..] => return Err(damaged("it is a Python pickle, which is never loaded")),
        _ if !start.iter().zip(MAGIC).all(|(a, b)| a == b) => {
            return Err(damaged("it lacks the magic string \\x93NUMPY"));
        }
        [_, _, _, _, _, _, 1, _] => 2,
        [_, _, _, _, _, _, 2 | 3, _] => 4,
        [_, _, _, _, _, _, major, minor] => {
            return Err(damaged(format!("its version, {major}.{minor}, is unknown")));
        }
        _ => return Err(truncated()),
    };
    let mut read_exactly =
        |len| Some(read_up_to(reader, len)?).filter(|bytes| bytes.len() == len).ok_or_else(truncated);
    let len = read_exactly(length_bytes)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    if len > MAX_HEADER {
        return Err(damaged(format!("its header of {len} bytes is past the limit of {MAX_HEADER}")));
    }
    Ok(String::from_utf8_lossy(&read_exactly(len)?).into_owned())
}

/// NumPy's name for the type, in this machine's byte order.
pub(super) fn descr(dtype: DType) -> String {
    let (code, _) = CODES.iter().find(|entry| entry.1 == dtype).expect("every type has a code");
    let order = match dtype.size() {
        1 => '|',
        _ if cfg!(target_endian = "little") => '<',
        _ => '>',
    };
    format!("{order}{code}")
}

/// The header for row-major elements.
pub(super) fn bytes(descr: &str, shape: &[usize]) -> Vec<u8> {
    let lengths = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({lengths}{comma}), }}");
    // Spaces and a newline bring the data to a multiple of 64 bytes.
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(64) - before;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:<0$}\n", len - 1).as_bytes()].concat()
}

/// Parses the small part of Python's syntax that headers use.
struct HeaderParser<'a> {
    rest: &'a str,
}

impl<'a> HeaderParser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        damaged(format!(
            "its header should have {what} at {:?}",
            self.rest.trim().chars().take(MAX_QUOTED).collect::<String>()
        ))
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Calls `item` for each entry up to `close`, allowing a comma after the last.
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a str> {
        // Python 2 marked some strings with a prefix.
        _ = self.eat("u") || self.eat("b");
        let quote =
            ["'", "\""].into_iter().find(|quote| self.eat(quote)).ok_or_else(|| self.expected("a string"))?;
        let (text, rest) = self.rest.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
        self.rest = rest;
        Ok(text)
    }

    fn length(&mut self) -> Result<usize> {
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let len = self.rest[..self.rest.len() - rest.len()]
            .parse()
            .map_err(|_| self.expected("a length that fits usize"))?;
        // Python 2 wrote long integers with a suffix.
        self.rest = rest.trim_start_matches(['L', 'l']);
        Ok(len)
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let mut shape = Vec::new();
        self.expect("(")?;
        self.list(")", |parser| {
            shape.push(parser.length()?);
            if shape.len() > MAX_RANK {
                Err(damaged(format!("it has more axes than the limit of {MAX_RANK}")))
            } else {
                Ok(())
            }
        })?;
        let too_large = || damaged(format!("its shape, {shape:?}, has too many elements"));
        check_shape("read", &shape).map_err(|_| too_large())?;
        Ok(shape)
    }

    fn dtype(&mut self) -> Result<(DType, bool)> {
        if self.eat("[") {
            return Err(damaged(
                "it holds records (a structured dtype); save each field as an array of its own",
            ));
        }
        let descr = self.string()?;
        let swapped = descr.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' });
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let code = ALIASES.iter().find(|entry| entry.1.contains(&code)).map_or(code, |entry| entry.0);
        if let Some(&(_, dtype)) = CODES.iter().find(|entry| entry.0 == code) {
            return Ok((dtype, swapped));
        }
        let holds = match code.chars().next() {
            Some('O') => "pickled Python objects, which are never loaded",
            Some('U' | 'S' | 'a') => "text, which an array cannot hold",
            Some('M' | 'm') => "dates or durations; save them as int64",
            _ => "an unsupported type",
        };
        Err(damaged(format!(
            "its dtype {:?} means {holds}",
            descr.chars().take(MAX_QUOTED).collect::<String>()
        )))
    }

    fn header(mut self) -> Result<Encoding> {
        let (mut dtype, mut fortran_order, mut shape) = (None, None, None);
        self.expect("{")?;
        self.list("}", |parser| {
            let before = HeaderParser { rest: parser.rest };
            let key = parser.string()?;
            parser.expect(":")?;
            match key {
                "descr" => dtype = Some(parser.dtype()?),
                "shape" => shape = Some(parser.shape()?),
                "fortran_order" if parser.eat("True") => fortran_order = Some(true),
                "fortran_order" => fortran_order = Some(parser.expect("False").map(|()| false)?),
                _ => return Err(before.expected("'descr', 'fortran_order' or 'shape'")),
            }
            Ok(())
        })?;
        let missing = |key: &str| damaged(format!("its header has no '{key}'"));
        let (dtype, swapped) = dtype.ok_or_else(|| missing("descr"))?;
        let fortran_order = fortran_order.ok_or_else(|| missing("fortran_order"))?;
        Ok(Encoding {
            format: ".npy",
            dtype,
            swapped,
            fortran_order,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }
}
