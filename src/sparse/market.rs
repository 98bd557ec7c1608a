//! Reads and writes Matrix Market files.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use num_complex::Complex;

use super::convert::places;
use super::value::FileValue;
use super::{CsrMatrix, LIMIT};
use crate::Number;
use crate::backend::host::try_push;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::io::replace_file;
use crate::io::text::{Exact, whole};

const FORMAT: &str = "Matrix Market";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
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

impl Symmetry {
    /// The entry across the diagonal from `entry`.
    fn mirror(self, entry: FileValue) -> FileValue {
        match (entry, self) {
            (FileValue::Whole(value), Symmetry::Skew) => FileValue::Whole(value.saturating_neg()),
            (FileValue::Inexact(value), Symmetry::Skew) => FileValue::Inexact(-value),
            (FileValue::Inexact(value), Symmetry::Hermitian) => FileValue::Inexact(value.conj()),
            _ => entry,
        }
    }
}

struct Lines<R> {
    reader: R,
    bytes: Vec<u8>,
    number: usize,
}

impl<R: BufRead> Lines<R> {
    fn error(&self, reason: impl std::fmt::Display) -> Error {
        Error::format(FORMAT, format!("line {}: {reason}", self.number.max(1)))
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

    /// The line's words. There must be `count` of them, or up to `spare` more. A comment may follow.
    fn words(&self, count: usize, spare: usize, what: &str) -> Result<impl Iterator<Item = &str>> {
        let data = self.bytes.split(|&byte| byte == b'%').next().unwrap_or_default();
        let words = std::str::from_utf8(data).map_err(|_| self.error("it is not text"))?.split_whitespace();
        match words.clone().count() {
            found if (count..=count + spare).contains(&found) => Ok(words),
            found => Err(self.error(format!("expected {count} numbers ({what}), found {found}"))),
        }
    }

    fn index(&self, word: &str, what: &str, least: usize, most: usize) -> Result<usize> {
        let index = word.parse().ok().filter(|index| (least..=most).contains(index));
        index.ok_or_else(|| {
            self.error(format!("the {what} {word:.40} is not a whole number from {least} to {most}"))
        })
    }

    fn float(&self, word: &str, dtype: DType) -> Result<f64> {
        // Rounding twice, by way of `f64`, could give the `f32` next to the one that was saved.
        if dtype.part() == DType::F32
            && let Ok(single) = word.parse::<f32>()
            && single.is_finite()
        {
            return Ok(single.into());
        }
        // Fortran writes exponents with a D.
        match word.parse::<f64>().or_else(|_| word.replace(['d', 'D'], "e").parse()) {
            Ok(number) if number.is_infinite() && word.contains(|c: char| c.is_ascii_digit()) => {
                Err(self.error(format!("{word:.40} is too large for any float")))
            }
            number => number.map_err(|_| self.error(format!("{word:.40} is not a number"))),
        }
    }

    /// Reads the first line, and gives whether the entries have coordinates, their field and their symmetry.
    fn banner(&mut self) -> Result<(bool, Field, Symmetry)> {
        self.advance(true)?;
        let line = String::from_utf8_lossy(&self.bytes).to_lowercase();
        let words: Vec<&str> = line.trim_start().trim_start_matches('%').split_whitespace().collect();
        let ["matrixmarket", "matrix", format, field, symmetry, ..] = words[..] else {
            return Err(self.error(match self.bytes.get(257..262) {
                Some(b"ustar") => "it is a tar archive; unpack it first",
                _ => "expected `%%MatrixMarket matrix FORMAT FIELD SYMMETRY`",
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

fn read<T: Number>(reader: &mut dyn Read) -> Result<CsrMatrix<T>> {
    let mut lines =
        Lines { reader: BufReader::new(DecodeReaderBytes::new(reader)), bytes: Vec::new(), number: 0 };
    let (has_coordinates, field, symmetry) = lines.banner()?;
    if !lines.advance(false)? {
        return Err(lines.error("the file ends before the matrix's size"));
    }
    let (count, what) =
        if has_coordinates { (3, "rows, columns and entries") } else { (2, "rows and columns") };
    let sizes = lines
        .words(count, 0, what)?
        .map(|word| lines.index(word, "size", 0, LIMIT))
        .collect::<Result<Vec<_>>>()?;
    let (rows, cols) = (sizes[0], sizes[1]);
    if symmetry != Symmetry::General && rows != cols {
        return Err(lines.error(format!("a matrix of {rows} by {cols} cannot have a symmetry")));
    }
    // The array format lists the columns in turn. With a symmetry each starts at the diagonal, or just below it if the
    // matrix is skew-symmetric.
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
        // Some programs write a value after each entry of a pattern. Like SciPy, we ignore it.
        let mut words = lines.words(words, usize::from(field == Field::Pattern), "one entry")?;
        let mut word = || words.next().expect("the words were counted");
        let (row, col) = match has_coordinates {
            true => (lines.index(word(), "row", 1, rows)? - 1, lines.index(word(), "column", 1, cols)? - 1),
            false => places.next().expect("there is a place for each entry"),
        };
        let entry = match field {
            Field::Pattern => FileValue::Whole(1),
            Field::Complex => FileValue::Inexact(Complex::new(
                lines.float(word(), T::DTYPE)?,
                lines.float(word(), T::DTYPE)?,
            )),
            _ => match word() {
                word if (field == Field::Integer || T::DTYPE.is_integer())
                    && let Some(whole) = whole(word) =>
                {
                    FileValue::Whole(whole)
                }
                word => FileValue::Inexact(lines.float(word, T::DTYPE)?.into()),
            },
        };
        let mirror =
            (symmetry != Symmetry::General && row != col).then(|| (col, row, symmetry.mirror(entry)));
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

fn write<T: Number>(matrix: &CsrMatrix<T>, writer: &mut dyn Write) -> Result<()> {
    let (starts, columns, values) = matrix.to_csr()?;
    let field = match T::DTYPE {
        // SciPy reads plain integers as `i64`.
        DType::U64 => "unsigned-integer",
        dtype if dtype.is_integer() => "integer",
        dtype if dtype.is_complex() => "complex",
        _ => "real",
    };
    let ([rows, cols], mut writer) = (matrix.shape, BufWriter::new(writer));
    writeln!(writer, "%%MatrixMarket matrix coordinate {field} general\n{rows} {cols} {}", values.len())?;
    for (row, at) in places(&starts) {
        writeln!(writer, "{} {} {:#}", row + 1, columns[at] + 1, Exact(values[at]))?;
    }
    Ok(writer.flush()?)
}

impl<T: Number> CsrMatrix<T> {
    /// Loads a Matrix Market file onto the host. With the feature `npz`, it may be compressed with gzip.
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
        File::open(&path)
            .map_err(Error::from)
            .and_then(Self::read_mtx)
            .map_err(|error| error.in_file(path.as_ref()))
    }

    /// Like [`load_mtx`](Self::load_mtx), from any reader.
    ///
    /// # Errors
    /// As for `load_mtx`.
    ///
    /// ```
    /// let text = "%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 2\n";
    /// let m = ndfuse::sparse::CsrMatrix::read_mtx(text.as_bytes())?;
    /// assert_eq!(m.to_dense(), ndfuse::array![[0, 1]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn read_mtx(mut reader: impl Read) -> Result<Self> {
        let mut start = Vec::new();
        (&mut reader).take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
        let mut all = (&start[..]).chain(reader);
        match &start[..] {
            #[cfg(feature = "npz")]
            GZIP_MAGIC => read(&mut flate2::read::MultiGzDecoder::new(all)),
            #[cfg(not(feature = "npz"))]
            GZIP_MAGIC => {
                Err(Error::format(FORMAT, "it is compressed with gzip, which needs the feature `npz`"))
            }
            _ => read(&mut all),
        }
    }

    /// Saves the matrix as a Matrix Market file of coordinates, whose numbers read back exactly. It is compressed if
    /// the name ends in `.gz`. An existing file is replaced only once the new one is complete.
    ///
    /// # Errors
    /// If a transfer or writing fails, or compression is asked for without the feature `npz`.
    ///
    /// ```
    /// use ndfuse::{array, sparse::CsrMatrix};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("a.mtx");
    /// CsrMatrix::from_dense(&array![[0.0, 0.1]])?.save_mtx(&path)?;
    /// assert!(std::fs::read_to_string(&path)?.ends_with("1 2 1\n1 2 0.1\n"));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn save_mtx(&self, path: impl AsRef<Path>) -> Result<()> {
        let is_gzip = path.as_ref().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        replace_file(path.as_ref(), |file| match is_gzip {
            #[cfg(feature = "npz")]
            true => {
                let mut packed = flate2::write::GzEncoder::new(file, flate2::Compression::default());
                write(self, &mut packed)?;
                Ok(packed.try_finish()?)
            }
            #[cfg(not(feature = "npz"))]
            true => Err(Error::argument("save_mtx", "compressing with gzip needs the feature `npz`")),
            false => write(self, file),
        })
    }
}
