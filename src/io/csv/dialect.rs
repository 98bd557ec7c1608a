//! Finds out from the first lines of a file how it is written: its delimiter, its columns and its decimal mark.

use std::cmp::Reverse;

use super::cell::Notation;
use super::opening::{Opening, SAMPLE_ROWS, SampleRow, text};
use super::options::CsvOptions;
use super::records::{BLANKS, damaged};
use crate::dtype::DType;
use crate::error::Result;

/// The delimiters that are tried. The earlier wins a tie, as it is the less likely to be there by chance.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', BLANKS];

/// How a file is written, and what to take from it.
pub(super) struct Dialect {
    pub delimiter: u8,
    pub notation: Notation,
    /// The names of all the columns, or none.
    pub names: Vec<String>,
    /// The number of columns. Further cells must be empty.
    pub width: usize,
    /// The columns to read.
    pub selected: Vec<usize>,
    /// Where the data starts in the sample.
    pub start: usize,
}

/// The index of the column called `name`. Letter case is ignored unless a name matches exactly.
fn find_column(names: &[String], name: &str) -> Result<usize> {
    let lowercase = name.to_lowercase();
    let is_exact = names.iter().any(|other| other == name);
    let matches = |other: &String| if is_exact { other == name } else { other.to_lowercase() == lowercase };
    match (names.iter().position(matches), names.iter().rposition(matches)) {
        (Some(first), Some(last)) if first == last => Ok(first),
        (Some(_), _) => Err(damaged(format!("more than one column is called {name:?}"))),
        _ if names.is_empty() => Err(damaged(format!("there is no column {name:?}, as there is no header"))),
        _ => Err(damaged(format!("there is no column {name:?} among {:.400}", format!("{names:?}")))),
    }
}

/// The notation of the first cell that can be read in only one way. The other mark separates thousands only if a cell
/// proves that.
fn find_notation(cells: impl Iterator<Item = String>, dtype: DType) -> Notation {
    let mut found = None::<Notation>;
    for cell in cells {
        let [point, comma] = Notation::readings(&cell, dtype);
        if point != comma {
            let notation = found.get_or_insert(Notation { decimal_comma: comma, groups: false });
            notation.groups |= notation.decimal_comma == comma && !notation.is_number(&cell, dtype);
        }
    }
    found.unwrap_or_default()
}

/// The delimiter that a first line such as `sep=;` gives Excel.
pub(super) fn announced_delimiter(sample: &[u8]) -> Option<u8> {
    match *sample {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(delimiter),
        _ => None,
    }
}

/// Detects the dialect from `sample`, whose first line has the number `line`. Gives `None` to ask for a longer sample
/// if this one has too few rows with numbers, unless `all` says that there will be no more.
pub(super) fn detect(
    sample: &[u8],
    line: usize,
    all: bool,
    options: &CsvOptions,
    dtype: DType,
) -> Result<Option<Dialect>> {
    let split = |delimiter| Opening::new(sample, line, delimiter, dtype);
    // A comma cannot be both a delimiter and a decimal mark, unless the numbers are in quotes.
    let allows_comma =
        options.decimal_comma != Some(true) || sample.windows(2).any(|pair| matches!(pair, b"\"," | b",\""));
    let opening = options.delimiter.map(split).unwrap_or_else(|| {
        let tried = DELIMITERS
            .into_iter()
            .filter(|&delimiter| sample.contains(&delimiter) && (allows_comma || delimiter != b','));
        let mut tried: Vec<_> = tried.map(split).filter(|opening| opening.score() > (0, false)).collect();
        let allows_blanks = !tried.iter().any(Opening::rules_out_blanks);
        tried.retain(|opening| allows_blanks || opening.delimiter != BLANKS);
        let best = tried.into_iter().min_by_key(|opening| Reverse(opening.score()));
        best.unwrap_or_else(|| split(if allows_comma { b',' } else { b';' }))
    });
    let rows = &opening.rows[..];
    if !all && rows.len() < SAMPLE_ROWS && rows.iter().filter(|row| row.has_numbers()).count() < 2 {
        return Ok(None);
    }
    if rows.is_empty() {
        return Err(damaged("it has no rows"));
    }
    let (header, first) = opening.top(options)?;
    let (header, data) = (header.map(|header| &rows[header]), &rows[first..]);
    // A delimiter at the end of each row makes no column.
    let top = header.or(data.first()).expect("there is a row");
    let width = data.iter().chain(header).map(SampleRow::filled).max().unwrap_or(0).clamp(1, top.cells.len());
    let names = header.map_or_else(
        || opening.commented_names(width),
        |header| header.cells.iter().take(width).map(text).collect(),
    );
    let selected: Vec<usize> = match &options.columns {
        Some(wanted) => wanted.iter().map(|name| find_column(&names, name)).collect::<Result<_>>()?,
        None => (0..width).collect(),
    };
    let cells =
        data.iter().flat_map(|row| selected.iter().filter_map(|&column| row.cells.get(column)).map(text));
    let notation = options.decimal_comma.map_or_else(
        || find_notation(cells, dtype),
        |decimal_comma| Notation { decimal_comma, groups: true },
    );
    let start = first.checked_sub(1).map_or(0, |last| rows[last].end);
    Ok(Some(Dialect { delimiter: opening.delimiter, notation, names, width, selected, start }))
}
