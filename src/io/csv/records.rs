//! Splits text into records and cells.

use std::fmt::Display;

use csv::{ByteRecord, Reader, ReaderBuilder};

use crate::error::Error;

/// The delimiter that stands for any run of spaces and tabs.
pub(super) const BLANKS: u8 = b' ';

pub(super) fn damaged(reason: impl Display) -> Error {
    Error::format("CSV", reason)
}

pub(super) fn at_line(line: usize, reason: impl Display) -> Error {
    damaged(format!("line {line}: {reason}"))
}

#[inline]
pub(super) fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// How many lines end in `text`, with LF, CRLF or CR.
pub(super) fn count_lines(text: &[u8]) -> usize {
    /// Counting in a `u8` lets the loop vectorise, and a run of this many bytes cannot overflow it.
    const RUN: usize = 128;
    let ends = |(run, after): (&[u8], &[u8])| {
        let is_end =
            |(&byte, &next): (&u8, &u8)| u8::from((byte == b'\n') | ((byte == b'\r') & (next != b'\n')));
        usize::from(run.iter().zip(after).map(is_end).sum::<u8>())
    };
    let runs = text.chunks(RUN).zip(text.get(1..).unwrap_or_default().chunks(RUN));
    runs.map(ends).sum::<usize>() + usize::from(text.last().is_some_and(is_line_end))
}

/// A cell without the spaces round it, and without any quotes that those spaces hid from the parser.
#[inline]
pub(super) fn trimmed(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        plain => plain,
    }
}

/// Goes through the records of a text that begins at the start of a record. Empty lines are not records.
pub(super) struct Records<'a> {
    text: &'a [u8],
    reader: Reader<&'a [u8]>,
    /// The cells as the parser gives them, if they must still be split at blanks.
    unsplit: Option<ByteRecord>,
    pub cells: ByteRecord,
    /// Where the current record starts in the text.
    pub start: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        let reader =
            ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text);
        Records {
            text,
            reader,
            unsplit: (delimiter == BLANKS).then(ByteRecord::new),
            cells: ByteRecord::new(),
            start: 0,
        }
    }

    fn position(&self) -> usize {
        self.reader.position().byte() as usize
    }

    /// Moves to the next record, if there is one.
    pub fn advance(&mut self) -> bool {
        let before = self.position();
        let read = self.reader.read_byte_record(self.unsplit.as_mut().unwrap_or(&mut self.cells));
        if !read.expect("bytes in memory are read without fail") {
            return false;
        }
        self.start = before + self.text[before..].iter().take_while(|byte| is_line_end(byte)).count();
        if let Some(unsplit) = &self.unsplit {
            self.cells.clear();
            let words = unsplit
                .iter()
                .flat_map(|cell| cell.split(|&byte| byte == b'\t'))
                .filter(|word| !word.is_empty());
            // A comment may follow the numbers.
            let words = words.enumerate().take_while(|&(place, word)| place == 0 || word != b"#");
            self.cells.extend(words.map(|(_, word)| word));
        }
        true
    }

    /// Where the line after the current record starts.
    pub fn end(&self) -> usize {
        let end = self.position();
        // The parser stops between the two bytes of a CRLF.
        end + usize::from(self.text[end - 1..].starts_with(b"\r\n"))
    }

    /// The current record as the file has it.
    pub fn raw(&self) -> &'a [u8] {
        self.text[self.start..self.position()].trim_ascii()
    }

    /// Whether the current record starts with a `#` that is not a spreadsheet's `#N/A`, `#DIV/0!` or the like.
    pub fn is_comment(&self) -> bool {
        self.raw().starts_with(b"#") && {
            // Each language has its own codes, such as #NV, #N/D and #¡VALOR!.
            let cell = String::from_utf8_lossy(trimmed(&self.cells[0]));
            let is_code =
                cell.ends_with(['!', '?']) && !cell.contains(|c: char| c.is_lowercase() || c == ' ');
            !(is_code || cell == "#NV" || cell.to_uppercase().starts_with("#N/"))
        }
    }

    /// Whether the current record has only empty cells. A lone `""` is how pandas writes one missing value.
    pub fn is_empty_row(&self) -> bool {
        self.cells.iter().all(|cell| trimmed(cell).is_empty())
            && (self.cells.is_empty() || self.raw() != b"\"\"")
    }
}
