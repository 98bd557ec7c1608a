//! The first rows of a file: how well a delimiter splits them, and where the data starts.
//!
//! Only lines without data may be skipped as a title or a header. A doubtful line is left to be read as data, where it
//! gives an error with its line number.

use std::cmp::Reverse;

use csv::ByteRecord;

use super::cell::{Notation, is_missing};
use super::options::CsvOptions;
use super::records::{BLANKS, Records, at_line, count_lines, trimmed};
use crate::dtype::DType;
use crate::error::Result;

/// How many rows are looked at. It is more than instruments write above their tables.
pub(super) const SAMPLE_ROWS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Empty,
    /// `NA` and the like.
    Missing,
    Number,
    Text,
}

/// A record that is neither empty nor a comment.
pub(super) struct SampleRow {
    start: usize,
    pub end: usize,
    pub cells: ByteRecord,
    contents: Vec<Content>,
}

pub(super) fn text(cell: &[u8]) -> String {
    String::from_utf8_lossy(trimmed(cell)).trim().to_owned()
}

impl SampleRow {
    fn count(&self, content: Content) -> usize {
        self.contents.iter().filter(|&&other| other == content).count()
    }

    pub fn has_numbers(&self) -> bool {
        self.contents.contains(&Content::Number)
    }

    /// The number of cells, without the empty ones at the end.
    pub fn filled(&self) -> usize {
        self.contents.iter().rposition(|&content| content != Content::Empty).map_or(0, |last| last + 1)
    }

    /// Whether this row has text in a column where `data` has a number.
    fn has_text_above(&self, data: &SampleRow) -> bool {
        self.contents.iter().zip(&data.contents).any(|pair| pair == (&Content::Text, &Content::Number))
    }

    /// Whether this row has the right number of cells to name the columns of `data`. A title has only its first cell
    /// filled, and so does not.
    fn could_name(&self, data: &SampleRow) -> bool {
        let fits = self.filled() <= data.cells.len() && data.filled() <= self.cells.len();
        fits && (self.filled() > 1 || data.filled() <= 1)
    }
}

/// The first rows of a file, as one delimiter splits them.
pub(super) struct Opening<'a> {
    text: &'a [u8],
    /// The number of the text's first line.
    line: usize,
    pub delimiter: u8,
    pub rows: Vec<SampleRow>,
    /// The last comment above the first row. `numpy.savetxt` puts the names there.
    comment: Option<&'a [u8]>,
}

impl<'a> Opening<'a> {
    pub fn new(sample: &'a [u8], line: usize, delimiter: u8, dtype: DType) -> Self {
        let content = |cell: &[u8]| match &text(cell)[..] {
            "" => Content::Empty,
            cell if is_missing(cell) => Content::Missing,
            cell if Notation::readings(cell, dtype).contains(&true) => Content::Number,
            _ => Content::Text,
        };
        let (mut records, mut rows, mut comment) = (Records::new(sample, delimiter), Vec::new(), None);
        while rows.len() < SAMPLE_ROWS && records.advance() {
            if records.is_comment() {
                comment = if rows.is_empty() { Some(&records.raw()[1..]) } else { comment };
            } else if !records.is_empty_row() {
                let (cells, contents) = (records.cells.clone(), records.cells.iter().map(content).collect());
                rows.push(SampleRow { start: records.start, end: records.end(), cells, contents });
            }
        }
        Opening { text: sample, line, delimiter, rows, comment }
    }

    fn line_of(&self, row: &SampleRow) -> usize {
        self.line + count_lines(&self.text[..row.start])
    }

    /// The last run of rows with numbers, from the bottom up.
    fn data(&self) -> impl Iterator<Item = &SampleRow> {
        self.rows.iter().rev().skip_while(|row| !row.has_numbers()).take_while(|row| row.has_numbers())
    }

    /// How well the delimiter fits: first the number of bytes in cells that parse as numbers, and to break ties,
    /// whether it splits the last row at all.
    pub fn score(&self) -> (usize, bool) {
        let split = self.data().filter(|row| row.cells.len() > 1);
        let cells = split.flat_map(|row| row.cells.iter().zip(&row.contents));
        let bytes = cells.filter(|cell| *cell.1 == Content::Number).map(|cell| trimmed(cell.0).len()).sum();
        let splits_last = self.rows.last().is_some_and(|row| row.cells.len() > 1);
        (bytes, splits_last && (self.delimiter != BLANKS || bytes > 0))
    }

    /// Whether this delimiter shows that blanks are only padding or part of the cells' text. It does if it stands next
    /// to a space, or if it splits a heading into as many cells as the data has.
    pub fn rules_out_blanks(&self) -> bool {
        let Some(last) = self.data().next().filter(|_| self.delimiter != BLANKS && self.score().0 > 0) else {
            return false;
        };
        let is_padding = |pair: &[u8]| pair == [self.delimiter, b' '] || pair == [b' ', self.delimiter];
        let is_padded = self.delimiter != b'\t' && self.text[last.start..last.end].windows(2).any(is_padding);
        let is_as_wide = |row: &SampleRow| row.cells.len() == last.cells.len();
        let heading = self.rows.iter().rfind(|row| row.start < last.start && !row.has_numbers());
        is_padded || (heading.is_some_and(is_as_wide) && self.data().all(is_as_wide))
    }

    /// Which row is the header, and which is the first of the data.
    pub fn top(&self, options: &CsvOptions) -> Result<(Option<usize>, usize)> {
        let rows = &self.rows[..];
        let has_names = |names: &[String], row: &SampleRow| {
            let cells: Vec<_> = row.cells.iter().map(|cell| text(cell).to_lowercase()).collect();
            !names.is_empty() && names.iter().all(|name| cells.contains(&name.to_lowercase()))
        };
        if options.header == Some(false) {
            return Ok((None, 0));
        }
        // A title or a row of data may contain the wanted names too, but neither has more cells than the header.
        let named = (0..rows.len())
            .filter(|&place| options.columns.as_ref().is_some_and(|names| has_names(names, &rows[place])));
        if let Some(header) = named.min_by_key(|&place| Reverse(rows[place].cells.len())) {
            return Ok((Some(header), header + 1));
        }
        // The last row with numbers shows what the data looks like.
        let Some(model) = rows.iter().rfind(|row| row.has_numbers()) else {
            let has_header = rows.first().is_some_and(|row| row.contents.contains(&Content::Text));
            return Ok(if has_header { (Some(0), 1) } else { (None, 0) });
        };
        let is_data = |row: &SampleRow| {
            let is_like_model =
                row.has_numbers() && row.cells.len() >= model.filled() && !row.has_text_above(model);
            is_like_model || row.contents[0] == Content::Number
        };
        let first = rows.iter().position(is_data).expect("the model is data");
        let is_heading = |row: &SampleRow| {
            let is_row_of_text =
                row.has_text_above(model) || !row.could_name(&rows[first]) && row.count(Content::Text) > 0;
            !row.has_numbers() && is_row_of_text
        };
        // Among adjacent headings, the one with the most text cells is the header. A heading with words that follows a
        // gap replaces the earlier ones.
        let (mut header, mut below_headings) = (None::<usize>, 0);
        for (place, row) in rows[..first].iter().enumerate().filter(|(_, row)| is_heading(row)) {
            let is_better = |other: usize| {
                let is_apart = count_lines(&self.text[rows[other].start..row.start]) > place - other;
                let has_words = row.cells.iter().any(|cell| text(cell).contains(char::is_alphabetic));
                (is_apart && has_words) || row.count(Content::Text) > rows[other].count(Content::Text)
            };
            if row.could_name(&rows[first]) && header.is_none_or(is_better) {
                header = Some(place);
            }
            below_headings = place + 1;
        }
        let numbered =
            || (below_headings..rows.len()).find(|&place| rows[place].cells.len() >= model.filled());
        match header.or_else(|| numbered().filter(|_| options.header == Some(true))) {
            Some(row) if header.is_none() && !self.commented_names(model.filled()).is_empty() => {
                let line = self.line_of(&rows[row]);
                let options = format!(
                    "for the comment leave `header` unset, and for this line add skip_rows({})",
                    line - 1
                );
                Err(at_line(line, format!("either it or the comment above may be the header; {options}")))
            }
            Some(header) => Ok((Some(header), header + 1)),
            None => self.check_headless(below_headings, &rows[first]).map(|()| (None, below_headings)),
        }
    }

    /// Fails if no header was found, but a row looks as if it could be one. The table's rows start at `start`, and
    /// `data` is one of them.
    fn check_headless(&self, start: usize, data: &SampleRow) -> Result<()> {
        let raw = String::from_utf8_lossy(self.text[data.start..data.end].trim_ascii());
        if let Some(title) = start.checked_sub(1).map(|last| &self.rows[last]) {
            let (line, names, cells) = (self.line_of(title), title.filled(), data.filled());
            let as_title = format!("or skip_rows({line}) if this line is a title");
            let is_one_number = cells > 1 && Notation::readings(&raw, DType::F64).contains(&true);
            if title.cells.len() == 1 && is_one_number {
                let options =
                    "set decimal_comma(true), or delimiter(b';') with decimal_comma(false), if it is one";
                return Err(at_line(
                    line,
                    format!(
                        "there is one name, but {raw:.40} may be one number or {cells}; {options}, {as_title}"
                    ),
                ));
            }
            // With blanks as the delimiter, each word of a title is a cell, so its cell count proves nothing. But
            // quoted names are a header from R, which has no name for the column of row labels.
            let is_quoted = self.text[title.start..].starts_with(b"\"");
            if names > 1 && (self.delimiter != BLANKS || is_quoted) {
                return Err(at_line(
                    line,
                    format!("there are {names} names, but {cells} cells below; set delimiter, {as_title}"),
                ));
            }
        }
        // pandas numbers the columns that have no names, and gives every float a point.
        let (top, below) = self.rows[start..].split_first().expect("the data is among them");
        let index = usize::from(top.contents[0] == Content::Empty);
        let is_numbered = top
            .cells
            .iter()
            .skip(index)
            .enumerate()
            .all(|(place, cell)| cell == place.to_string().as_bytes());
        let is_float = |cell: &[u8]| cell.is_empty() || cell.contains(&b'.') || cell.contains(&b'e');
        let are_floats = below.iter().all(|row| row.cells.iter().all(is_float));
        if is_numbered && top.cells.len() > index && !below.is_empty() && (index == 1 || are_floats) {
            return Err(at_line(
                self.line_of(top),
                "it may number the columns, or be data; set header(true) or header(false)",
            ));
        }
        Ok(())
    }

    /// The names in the comment above the data, if there is one for each of `width` columns.
    pub fn commented_names(&self, width: usize) -> Vec<String> {
        let mut records = Records::new(self.comment.unwrap_or_default(), self.delimiter);
        let is_header = records.advance() && records.cells.len() == width;
        let names: Vec<_> = records.cells.iter().map(text).filter(|_| is_header).collect();
        if names.iter().all(|name| name.parse::<f64>().is_ok()) { Vec::new() } else { names }
    }
}
