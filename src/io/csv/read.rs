//! Reads a table: finds its dialect, and then parses several blocks at a time.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use super::blocks::{BLOCK, MAX_RECORD, TextBlocks};
use super::dialect::{Dialect, announced_delimiter, detect};
use super::options::CsvOptions;
use super::records::{at_line, damaged};
use crate::backend::host::reserve_exact;
use crate::backend::host::runtime::parallel;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::{Element, NdArray};

/// With several blocks for each thread, no thread waits long for the last block of a batch.
const BLOCKS_PER_THREAD: usize = 4;

/// The numbers of a CSV file, and the names of their columns. [`read_csv`] has an example.
///
/// It needs the feature `csv`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table<T: Element> {
    /// The name of each column, or none if the file has no header.
    pub names: Vec<String>,
    /// A matrix on the host, with a row for each row of data.
    pub values: NdArray<T>,
}

/// Consumes the lines above the data. Gives the dialect, and the number of the next line.
fn read_top(blocks: &mut TextBlocks, options: &CsvOptions, dtype: DType) -> Result<(Dialect, usize)> {
    if options.delimiter.is_some_and(|byte| !byte.is_ascii() || matches!(byte, b'"' | b'\r' | b'\n')) {
        return Err(Error::argument(
            "read_csv",
            "the delimiter must be ASCII, and neither a quote nor a line end",
        ));
    }
    let (mut options, (start, _)) = (options.clone(), blocks.peek(BLOCK)?);
    if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\x1f\x8b") {
        return Err(damaged("it is compressed, or a spreadsheet's own file; unpack it, or export it as CSV"));
    }
    if let Some(delimiter) = announced_delimiter(start) {
        options.delimiter.get_or_insert(delimiter);
        options.skip_rows = options.skip_rows.max(1);
    }
    blocks.skip_lines(options.skip_rows)?;
    let (line, mut len) = (options.skip_rows.saturating_add(1), BLOCK);
    loop {
        let (sample, has_ended) = blocks.peek(len)?;
        if len >= MAX_RECORD && sample.is_empty() && !has_ended {
            return Err(at_line(line, "it is longer than the limit of 64 MiB"));
        }
        if let Some(dialect) = detect(sample, line, has_ended || len >= MAX_RECORD, &options, dtype)? {
            let lines = blocks.discard(dialect.start);
            return Ok((dialect, line + lines));
        }
        len *= 4;
    }
}

/// The part of a table that has been read.
struct Reading<T> {
    values: Vec<T>,
    rows: usize,
    /// The number of the next line.
    line: usize,
    bytes: usize,
    /// The file's size, or 0 if that is not known.
    total_bytes: u64,
}

impl<T: Element> Reading<T> {
    fn add(&mut self, dialect: &Dialect, batch: &[Vec<u8>]) -> Result<()> {
        let parsed =
            parallel::collect(batch.len(), &|at| dialect.parse::<T>(&batch[at], self.rows == 0 && at == 0))?;
        for (block, parsed) in batch.iter().zip(parsed) {
            let parsed = parsed?;
            self.line += parsed.lines;
            parsed.fault.map_or(Ok(()), |fault| Err(at_line(self.line, fault)))?;
            (self.rows, self.bytes) = (self.rows + parsed.rows, self.bytes + block.len());
            self.make_room(self.values.len() + parsed.values.len())?;
            self.values.extend(parsed.values);
        }
        Ok(())
    }

    /// Reserves room for at least `len` elements. Doubling could take twice the result's size, so the final size is
    /// estimated from the share of the file that has been read.
    fn make_room(&mut self, len: usize) -> Result<()> {
        if len <= self.values.capacity() {
            return Ok(());
        }
        // A fiftieth is added, since later rows may be a little shorter.
        let expected = len as f64 * self.total_bytes as f64 / self.bytes as f64 * 1.02;
        let ample = (expected as usize).max(len + len / 4);
        reserve_exact(&mut self.values, ample).or_else(|_| reserve_exact(&mut self.values, len))
    }
}

/// The next batch of blocks. If there are no more after it, also `Ok` for the end of the text, or the error that
/// stopped the reading.
fn next_batch(blocks: &mut TextBlocks, delimiter: u8) -> (Vec<Vec<u8>>, Option<Result<()>>) {
    let mut batch = Vec::new();
    while batch.len() < BLOCKS_PER_THREAD * parallel::threads() {
        match blocks.next(delimiter) {
            Ok(Some(block)) => batch.push(block),
            other => return (batch, Some(other.map(drop))),
        }
    }
    (batch, None)
}

fn read<T: Element>(reader: &mut dyn Read, total_bytes: u64, options: &CsvOptions) -> Result<Table<T>> {
    let mut text = DecodeReaderBytes::new(reader);
    let mut blocks = TextBlocks::new(&mut text);
    let (dialect, line) = read_top(&mut blocks, options, T::DTYPE)?;
    let mut table = Reading { values: Vec::new(), rows: 0, line, bytes: 0, total_bytes };
    let (mut batch, mut ending) = next_batch(&mut blocks, dialect.delimiter);
    while ending.is_none() {
        let mut added = Ok(());
        let (mut add, mut read) =
            (|| added = table.add(&dialect, &batch), || next_batch(&mut blocks, dialect.delimiter));
        // The reader need not be `Send`, so this thread reads the next batch while the others parse.
        (batch, ending) = if parallel::threads() > 1 {
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| add());
                read()
            })
        } else {
            add();
            read()
        };
        added?;
    }
    table.add(&dialect, &batch)?;
    // An error from cutting the text into blocks has no line number. That is known only now that all earlier blocks are
    // parsed.
    ending.transpose().map_err(|error| match error {
        Error::Format { reason, .. } => at_line(table.line, reason),
        other => other,
    })?;
    let names = dialect.selected.iter().filter_map(|&column| dialect.names.get(column).cloned()).collect();
    Ok(Table { names, values: NdArray::from_shape_vec((table.rows, dialect.selected.len()), table.values)? })
}

/// Reads a table of numbers, as people, spreadsheets, pandas and `numpy.savetxt` save it.
///
/// It needs the feature `csv`.
///
/// The delimiter, the header and the decimal mark are found from the first rows, unless `options` give them. Titles,
/// empty rows and comments are passed over. An empty cell, `NA`, `N/A`, `#N/A`, `nan` and `null` are NaN.
///
/// # Errors
/// If reading fails. Also, with the line, if a cell is text, does not fit `T` or could mean two things, or a row has
/// the wrong length. The message names the option that helps.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::io::{CsvOptions, read_csv};
/// let text = "place;rain;sun\nOslo;7,5;12\nRome;2,25;31\n";
/// let table = read_csv::<f32>(text.as_bytes(), &CsvOptions::default().columns(&["sun", "rain"]))?;
/// assert_eq!(table.names, ["sun", "rain"]);
/// assert_eq!(table.values, array![[12.0, 7.5], [31.0, 2.25]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn read_csv<T: Element>(mut reader: impl Read, options: &CsvOptions) -> Result<Table<T>> {
    read(&mut reader, 0, options)
}

impl<T: Element> NdArray<T> {
    /// Loads the numbers of a CSV file onto the host, as a matrix. For the names, or for options, use [`read_csv`].
    ///
    /// It needs the feature `csv`.
    ///
    /// # Errors
    /// As for `read_csv`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.csv");
    /// array![[0.1, 1e-30], [2.0, -7.5]].save_csv(&path)?;
    /// assert_eq!(std::fs::read_to_string(&path)?, "0.1,1e-30\n2.0,-7.5\n");
    /// assert_eq!(NdArray::<f64>::load_csv(&path)?, array![[0.1, 1e-30], [2.0, -7.5]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn load_csv(path: impl AsRef<Path>) -> Result<Self> {
        let load = || {
            let mut file = File::open(&path)?;
            let len = file.metadata()?.len();
            Ok(read(&mut file, len, &CsvOptions::default())?.values)
        };
        load().map_err(|error: Error| error.in_file(path.as_ref()))
    }
}
