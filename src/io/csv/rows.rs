//! Turns a block of records into elements.

use super::dialect::Dialect;
use super::records::{Records, count_lines, trimmed};
use crate::Element;
use crate::backend::host::{reserve, uninitialised_vec};
use crate::dtype::DType;
use crate::error::Result;

/// What has been read from a block.
pub(super) struct ParsedBlock<T> {
    pub values: Vec<T>,
    pub rows: usize,
    /// How many lines the block has, or how many come before its first error.
    pub lines: usize,
    pub fault: Option<String>,
}

impl Dialect {
    /// Whether the current record holds data, or what is wrong with its form.
    fn is_data(&self, records: &Records) -> Result<bool, String> {
        let cells = &records.cells;
        if records.is_comment() {
            let is_like_row = cells.len() == self.width && !self.selected.contains(&0);
            return match records.raw() {
                raw if count_lines(raw) > 0 => {
                    Err("a quote in this comment is not closed on its line".into())
                }
                [b'#', next, ..] if is_like_row && !next.is_ascii_whitespace() => {
                    Err("it may be a comment or a row; put a space after the #, or quotes round the cell"
                        .into())
                }
                _ => Ok(false),
            };
        }
        if records.is_empty_row() {
            return Ok(false);
        }
        let has_surplus =
            cells.len() > self.width && cells.iter().skip(self.width).any(|cell| !trimmed(cell).is_empty());
        if cells.len() < self.width || has_surplus {
            let hint = "if the file was misjudged, set delimiter, decimal_comma or skip_rows";
            return Err(format!(
                "it has {} cells, but the table has {} columns; {hint}",
                cells.len(),
                self.width
            ));
        }
        Ok(true)
    }

    #[cold]
    fn cell_fault(&self, cell: &[u8], column: usize, dtype: DType, is_first_row: bool) -> String {
        let name = self.names.get(column).filter(|name| !name.is_empty());
        let name = name.map_or_else(|| (column + 1).to_string(), |name| format!("\"{name:.40}\""));
        let text = String::from_utf8_lossy(cell);
        let reason = self.notation.fault(text.trim(), dtype).unwrap_or_else(|| {
            let heading =
                if is_first_row { ", or if this line is a heading, set skip_rows or header" } else { "" };
            format!("is not a number; to leave out a column of text, name the others with `columns`{heading}")
        });
        format!("in column {name}, \"{text:.40}\" {reason}")
    }

    /// Reads up to the end of `block`, or up to its first error. `is_first` says that no rows come before the block.
    pub fn parse<T: Element>(&self, block: &[u8], is_first: bool) -> Result<ParsedBlock<T>> {
        let lines = count_lines(block);
        let mut values = uninitialised_vec(lines.saturating_mul(self.selected.len()).min(block.len()))?;
        let (mut rows, plain) = self.parse_plain(block, &mut values)?;
        if plain == block.len() {
            return Ok(ParsedBlock { values, rows, lines, fault: None });
        }
        let (mut records, mut fault) = (Records::new(&block[plain..], self.delimiter), None);
        while fault.is_none() && records.advance() {
            match self.is_data(&records) {
                Ok(true) => rows += 1,
                other => {
                    fault = other.err();
                    continue;
                }
            }
            reserve(&mut values, rows * self.selected.len())?;
            for &column in &self.selected {
                let cell = trimmed(&records.cells[column]);
                let Some(value) = self.notation.parse(cell) else {
                    fault = Some(self.cell_fault(cell, column, T::DTYPE, is_first && rows == 1));
                    break;
                };
                values.push(value);
            }
        }
        let lines = if fault.is_some() { count_lines(&block[..plain + records.start]) } else { lines };
        Ok(ParsedBlock { values, rows, lines, fault })
    }
}
