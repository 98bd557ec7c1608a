//! Cuts a stream of text into blocks of whole records, which can be parsed independently.

use std::io::Read;

use super::records::{Records, count_lines, damaged, is_line_end};
use crate::backend::host::reserve;
use crate::error::Result;

/// Large enough to be worth a task, and small enough to stay in the cache.
pub(super) const BLOCK: usize = 256 << 10;
/// The most bytes in a record.
pub(super) const MAX_RECORD: usize = 64 << 20;

pub(super) struct TextBlocks<'a> {
    reader: &'a mut dyn Read,
    /// The bytes that have been read and not yet handed out. They begin at the start of a record.
    pending: Vec<u8>,
    has_ended: bool,
}

/// Where the last line of `text` that is not empty starts. More of it may be still to come.
fn last_line(text: &[u8]) -> usize {
    let end = text.iter().rposition(|byte| !is_line_end(byte)).unwrap_or(0);
    text[..end].iter().rposition(is_line_end).map_or(0, |at| at + 1)
}

/// Like [`last_line`], but a line end between quotes does not count.
fn last_record(text: &[u8], delimiter: u8) -> usize {
    if !text.contains(&b'"') {
        return last_line(text);
    }
    let mut records = Records::new(text, delimiter);
    while records.advance() {}
    records.start
}

impl<'a> TextBlocks<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        TextBlocks { reader, pending: Vec::new(), has_ended: false }
    }

    /// Reads on until `len` bytes are pending, or the text ends.
    fn fill(&mut self, len: usize) -> Result<()> {
        if !self.has_ended && self.pending.len() < len {
            reserve(&mut self.pending, len)?;
            let wanted = len - self.pending.len();
            self.has_ended = self.reader.take(wanted as u64).read_to_end(&mut self.pending)? < wanted;
        }
        Ok(())
    }

    /// The whole lines among the next `len` bytes, and whether they are all that is left.
    pub fn peek(&mut self, len: usize) -> Result<(&[u8], bool)> {
        self.fill(len)?;
        let end = if self.has_ended { self.pending.len() } else { last_line(&self.pending) };
        Ok((&self.pending[..end], self.has_ended))
    }

    /// Drops `len` bytes that have been peeked at, and gives the number of lines in them.
    pub fn discard(&mut self, len: usize) -> usize {
        let lines = count_lines(&self.pending[..len]);
        self.pending.drain(..len);
        lines
    }

    /// Drops `count` lines, whatever is in them.
    pub fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        while count > 0 && !(self.has_ended && self.pending.is_empty()) {
            self.fill(BLOCK)?;
            // The last byte may be the first of a CRLF.
            let known = self.pending.len() - usize::from(!self.has_ended);
            let text = &self.pending;
            let mut ends =
                (0..known).filter(|&at| is_line_end(&text[at]) && !text[at..].starts_with(b"\r\n"));
            let wanted = count;
            let last = ends.by_ref().take(wanted).inspect(|_| count -= 1).last();
            self.pending.drain(..last.filter(|_| count == 0).map_or(known, |at| at + 1));
        }
        Ok(())
    }

    /// The next block, which ends with a line end, or none after the last.
    pub fn next(&mut self, delimiter: u8) -> Result<Option<Vec<u8>>> {
        let mut len = BLOCK;
        loop {
            self.fill(len)?;
            if self.has_ended && self.pending.is_empty() {
                return Ok(None);
            }
            if self.has_ended {
                // The `csv` crate accepts a quote that is never closed. An extra record is appended to detect that,
                // since such a quote would swallow it.
                reserve(&mut self.pending, len + 2)?;
                self.pending.extend(b"\n0");
            }
            let end = last_record(&self.pending, delimiter);
            if end > 0 {
                let (mut rest, extra) = (Vec::new(), if self.has_ended { 2 } else { 0 });
                reserve(&mut rest, BLOCK.max(self.pending.len() - end))?;
                rest.extend(&self.pending[end..end.max(self.pending.len() - extra)]);
                self.pending.truncate(end);
                return Ok(Some(std::mem::replace(&mut self.pending, rest)));
            }
            if self.has_ended {
                return Err(damaged("a quote is never closed"));
            }
            if self.pending.len() >= MAX_RECORD {
                return Err(damaged("it is longer than the limit of 64 MiB, or a quote is never closed"));
            }
            len = (2 * self.pending.len()).min(MAX_RECORD);
        }
    }
}
