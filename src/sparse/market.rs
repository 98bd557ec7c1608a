//! Reads Matrix Market files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use num_complex::Complex;

use super::{CsrMatrix, LIMIT};
use crate::Number;
use crate::backend::host::try_push;
use crate::dtype::DType;
use crate::error::{Error, Result};

/// The most bytes in a line.
const MAX_LINE: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Real,
    Integer,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

/// A number as the file has it.
#[derive(Clone, Copy)]
enum Triplet {
    Whole(i128),
    Inexact(Complex<f64>),
}

impl Triplet {
    fn mirrored(self, symmetry: Symmetry) -> Triplet {
        match (self, symmetry) {
            (Triplet::Whole(value), Symmetry::Skew) => Triplet::Whole(value.saturating_neg()),
            (Triplet::Inexact(value), Symmetry::Skew) => Triplet::Inexact(-value),
            (Triplet::Inexact(value), Symmetry::Hermitian) => Triplet::Inexact(value.conj()),
            _ => self,
        }
    }

    /// It as a `T`, unless that would do more than round it.
    fn convert<T: Number>(self) -> Option<T> {
        let z = match self {
            Triplet::Whole(value) if T::DTYPE.is_integer() => return num_traits::cast::<_, T>(value),
            Triplet::Whole(value) => (value as f64).into(),
            Triplet::Inexact(z) => z,
        };
        let converted = match T::DTYPE {
            DType::ComplexF32 => bytemuck::checked::cast(Complex::new(z.re as f32, z.im as f32)),
            DType::ComplexF64 => bytemuck::checked::cast(z),
            _ if z.im != 0.0 => return None,
            dtype if dtype.is_integer() => {
                return num_traits::cast::<_, T>(z.re).filter(|_| z.re.fract() == 0.0);
            }
            _ => T::lit(z.re),
        };
        Some(converted).filter(|&value| !z.is_finite() || (value * T::zero()).is_zero())
    }
}

struct Lines<R> {
    reader: R,
    bytes: Vec<u8>,
    number: usize,
}

impl<R: BufRead> Lines<R> {
    fn error(&self, reason: impl std::fmt::Display) -> Error {
        Error::Format {
            path: None,
            format: "Matrix Market",
            reason: format!("line {}: {reason}", self.number.max(1)),
        }
    }

    /// Moves to the next line that is not blank, nor a comment unless those are wanted.
    fn advance(&mut self, wants_comment: bool) -> Result<bool> {
        loop {
            self.bytes.clear();
            if (&mut self.reader).take(MAX_LINE as u64 + 1).read_until(b'\n', &mut self.bytes)? == 0 {
                return Ok(false);
            }
            self.number += 1;
            match self.bytes.trim_ascii().first() {
                _ if self.bytes.len() > MAX_LINE => {
                    return Err(self.error("it is longer than the limit of 1 MiB"));
                }
                Some(&first) if wants_comment || first != b'%' => return Ok(true),
                _ => {}
            }
        }
    }

    /// The line's `count` words, which a comment may follow.
    fn words(&self, count: usize, what: &str) -> Result<impl Iterator<Item = &str>> {
        let data = self.bytes.split(|&byte| byte == b'%').next().unwrap_or_default();
        let words = std::str::from_utf8(data).map_err(|_| self.error("it is not text"))?.split_whitespace();
        match words.clone().count() {
            found if found == count => Ok(words),
            found => Err(self.error(format!("expected {count} numbers ({what}), found {found}"))),
        }
    }

    fn index(&self, word: &str, what: &str, least: usize, most: usize) -> Result<usize> {
        let index = word.parse().ok().filter(|index| (least..=most).contains(index));
        index.ok_or_else(|| {
            self.error(format!("the {what} {word:.40} is not a whole number from {least} to {most}"))
        })
    }

    fn float(&self, word: &str) -> Result<f64> {
        // Fortran writes exponents with a D.
        match word.parse::<f64>().or_else(|_| word.replace(['d', 'D'], "e").parse()) {
            Ok(number) if number.is_infinite() && word.contains(|c: char| c.is_ascii_digit()) => {
                Err(self.error(format!("{word:.40} is too large for any float")))
            }
            number => number.map_err(|_| self.error(format!("{word:.40} is not a number"))),
        }
    }

    /// Whether the entries have coordinates, and their kind.
    fn banner(&mut self) -> Result<(bool, Field, Symmetry)> {
        self.advance(true)?;
        let line = String::from_utf8_lossy(&self.bytes).to_lowercase();
        let words: Vec<&str> = line.trim_start().trim_start_matches('%').split_whitespace().collect();
        let ["matrixmarket", "matrix", format, field, symmetry, ..] = words[..] else {
            let is_packed = self.bytes.starts_with(b"\x1f\x8b");
            return Err(self.error(if is_packed {
                "it is compressed with gzip"
            } else {
                "expected `%%MatrixMarket matrix FORMAT FIELD SYMMETRY`"
            }));
        };
        if line.trim_end().contains('\r') {
            return Err(self.error("its lines end in a carriage return alone; save it with LF or CRLF"));
        }
        let unknown = |word: &str, known: &str| self.error(format!("expected {known}, found {word:.40}"));
        let field = match field {
            "real" | "double" => Field::Real,
            "integer" | "unsigned-integer" => Field::Integer,
            "complex" => Field::Complex,
            "pattern" if format != "array" => Field::Pattern,
            _ => return Err(unknown(field, "real, integer, complex or, with coordinates, pattern")),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            "hermitian" => Symmetry::Hermitian,
            _ => return Err(unknown(symmetry, "general, symmetric, skew-symmetric or hermitian")),
        };
        match format {
            "coordinate" | "array" => Ok((format == "coordinate", field, symmetry)),
            _ => Err(unknown(format, "coordinate or array")),
        }
    }
}

fn read<T: Number>(reader: impl Read) -> Result<CsrMatrix<T>> {
    let mut lines =
        Lines { reader: BufReader::new(DecodeReaderBytes::new(reader)), bytes: Vec::new(), number: 0 };
    let (has_coordinates, field, symmetry) = lines.banner()?;
    if !lines.advance(false)? {
        return Err(lines.error("the file ends before the matrix's size"));
    }
    let (count, what) =
        if has_coordinates { (3, "rows, columns and entries") } else { (2, "rows and columns") };
    let sizes = lines
        .words(count, what)?
        .map(|word| lines.index(word, "size", 0, LIMIT))
        .collect::<Result<Vec<_>>>()?;
    let (rows, cols) = (sizes[0], sizes[1]);
    if symmetry != Symmetry::General && rows != cols {
        return Err(lines.error(format!("a matrix of {rows} by {cols} cannot have a symmetry")));
    }
    // An array lists its columns in turn, from the diagonal on if the rest follows by symmetry.
    let (first_row, listed) = match symmetry {
        Symmetry::General => (None, rows as u64 * cols as u64),
        Symmetry::Skew => (Some(1), rows as u64 * (rows as u64).saturating_sub(1) / 2),
        _ => (Some(0), rows as u64 * (rows as u64 + 1) / 2),
    };
    let mut places =
        (0..cols).flat_map(|col| (first_row.map_or(0, |skip| col + skip)..rows).map(move |row| (row, col)));
    let total = sizes.get(2).map_or(listed, |&entries| entries as u64);
    let words = 2 * usize::from(has_coordinates)
        + usize::from(field != Field::Pattern)
        + usize::from(field == Field::Complex);

    let mut triplets = Vec::new();
    for done in 0..total {
        if !lines.advance(false)? {
            return Err(lines.error(format!("the file ends after {done} of {total} entries")));
        }
        let mut words = lines.words(words, "one entry")?;
        let mut word = || words.next().expect("the words were counted");
        let (row, col) = match has_coordinates {
            true => (lines.index(word(), "row", 1, rows)? - 1, lines.index(word(), "column", 1, cols)? - 1),
            false => places.next().expect("there is a place for each entry"),
        };
        let entry = match field {
            Field::Pattern => Triplet::Whole(1),
            Field::Complex => Triplet::Inexact(Complex::new(lines.float(word())?, lines.float(word())?)),
            _ => match word() {
                word if (field == Field::Integer || T::DTYPE.is_integer())
                    && let Ok(whole) = word.parse() =>
                {
                    Triplet::Whole(whole)
                }
                word => Triplet::Inexact(lines.float(word)?.into()),
            },
        };
        let mirror =
            (symmetry != Symmetry::General && row != col).then(|| (col, row, entry.mirrored(symmetry)));
        for (row, col, entry) in [(row, col, entry)].into_iter().chain(mirror) {
            let value: T =
                entry.convert().ok_or_else(|| lines.error(format!("the value does not fit {}", T::DTYPE)))?;
            if has_coordinates || !value.is_zero() {
                try_push(&mut triplets, (row, col, value))?;
            }
        }
    }
    if lines.advance(false)? {
        return Err(lines.error(format!("there are more than the {total} entries announced")));
    }
    CsrMatrix::from_triplets((rows, cols), &triplets)
}

impl<T: Number> CsrMatrix<T> {
    /// Loads a Matrix Market file onto the host.
    ///
    /// It may hold coordinates or an array, of real, integer, complex or pattern entries, and be general,
    /// symmetric, skew-symmetric or Hermitian. Values are rounded to `T`. Memory grows with the entries read,
    /// and with the number of rows once the whole file has been found sound.
    ///
    /// # Errors
    /// If the file cannot be read, or with the line's number if it is malformed or `T` cannot hold a value.
    ///
    /// ```
    /// use ndfuse::{array, sparse::CsrMatrix};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("a.mtx");
    /// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1\n")?;
    /// assert_eq!(CsrMatrix::load_mtx(&path)?.to_dense(), array![[4.0, -1.0], [-1.0, 0.0]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn load_mtx(path: impl AsRef<Path>) -> Result<Self> {
        File::open(&path).map_err(Error::from).and_then(read).map_err(|error| error.in_file(path.as_ref()))
    }
}
