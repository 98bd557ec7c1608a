//! The fast path for ordinary rows. It parses numbers straight from the text, and the end of each number gives the end
//! of its cell. That is twice as fast as splitting into cells first. It stops at the first comment, empty row or error,
//! and leaves those to the general parser.

use std::borrow::Cow;

use bytemuck::checked::cast;
use fast_float2::FastFloat;
use num_traits::Float;

use super::cell::Notation;
use super::dialect::Dialect;
use super::records::{BLANKS, is_line_end, trimmed};
use crate::Element;
use crate::backend::host::{filled_vec, reserve, try_collect};
use crate::dtype::{DType, by_dtype};
use crate::error::Result;

/// An integer of this many digits is exact in an `f64`.
const EXACT_DIGITS: usize = 15;

#[inline(always)]
fn leading_float<F: FastFloat + Float + Element, T: Element>(text: &[u8]) -> Option<(T, usize)> {
    let (number, len) = fast_float2::parse_partial::<F, _>(text).ok()?;
    number.is_finite().then(|| (cast(number), len))
}

/// The value and the length of the run of digits that `text` starts with, up to [`EXACT_DIGITS`] of them.
#[inline(always)]
fn leading_digits(text: &[u8]) -> Option<(i64, usize)> {
    let digits = text.iter().take(EXACT_DIGITS).take_while(|byte| byte.is_ascii_digit());
    Some(digits.fold((0, 0), |(number, len), digit| (10 * number + i64::from(digit - b'0'), len + 1)))
        .filter(|found| found.1 > 0)
}

/// A finite number that `text` starts with, and its length, if it is in a usual form. More of the number may follow.
#[inline(always)]
fn leading_number<T: Element>(text: &[u8], expects_digits: bool) -> Option<(T, usize)> {
    match T::DTYPE {
        DType::F32 if expects_digits => leading_digits(text).map(|(number, len)| (cast(number as f32), len)),
        DType::F64 if expects_digits => leading_digits(text).map(|(number, len)| (cast(number as f64), len)),
        DType::F32 => leading_float::<f32, T>(text),
        DType::F64 => leading_float::<f64, T>(text),
        dtype if dtype.is_integer() => {
            let sign = usize::from(text.first() == Some(&b'-'));
            let (size, len) = leading_digits(&text[sign..])?;
            let number = if sign == 1 { -size } else { size };
            by_dtype!(dtype, I => Some((cast(num_traits::cast::<_, I>(number)?), sign + len)); real)
        }
        _ => None,
    }
}

struct RowScanner<'a> {
    delimiter: u8,
    /// A tab if any blanks separate cells, and otherwise the delimiter again.
    other_delimiter: u8,
    notation: Notation,
    /// Whether the block has no point and no minus sign, so that floats too are quicker to read as integers.
    expects_digits: bool,
    /// Whether each column is read.
    wanted: &'a [bool],
}

impl RowScanner<'_> {
    #[inline(always)]
    fn separates(&self, byte: &u8) -> bool {
        *byte == self.delimiter || *byte == self.other_delimiter
    }

    #[inline(always)]
    fn ends_cell(&self, byte: &u8) -> bool {
        self.separates(byte) || is_line_end(byte)
    }

    /// The value and the length of the cell that `text` starts with, if it holds only a number in a usual form, perhaps
    /// in quotes.
    #[inline(always)]
    fn number<T: Element>(&self, text: &[u8]) -> Option<(T, usize)> {
        let quotes = usize::from(text.first() == Some(&b'"'));
        let (number, len) = leading_number(&text[quotes..], self.expects_digits)?;
        let is_closed = quotes == 0 || text.get(1 + len) == Some(&b'"');
        (is_closed && self.ends_cell(text.get(len + 2 * quotes)?)).then_some((number, len + 2 * quotes))
    }

    /// The cell that `text` starts with, and its length with any quotes.
    #[inline]
    fn cell<'t>(&self, text: &'t [u8]) -> Option<(&'t [u8], usize)> {
        match text {
            [b'#', ..] => None,
            [b'"', inner @ ..] => {
                let len = inner.iter().position(|&byte| byte == b'"')?;
                inner
                    .get(len + 1)
                    .filter(|next| self.ends_cell(next))
                    .map(|_| (trimmed(&inner[..len]), len + 2))
            }
            _ => {
                let len = text.iter().position(|byte| self.ends_cell(byte))?;
                Some((trimmed(&text[..len]), len)).filter(|(cell, _)| !cell.starts_with(b"#"))
            }
        }
    }

    /// Reads the wanted cells of the first row of `text` into `row`, and gives the text after its line.
    #[inline(always)]
    fn scan<'t, T: Element>(&self, mut text: &'t [u8], row: &mut [T]) -> Option<&'t [u8]> {
        let mut has_content = false;
        for (column, (value, &is_wanted)) in row.iter_mut().zip(self.wanted).enumerate() {
            if column > 0 {
                text = text.split_first().filter(|(byte, _)| self.separates(byte))?.1;
            }
            while self.delimiter == BLANKS && text.first().is_some_and(|byte| self.separates(byte)) {
                text = &text[1..];
            }
            let len = match self.number(text) {
                Some((number, len)) => {
                    (*value, has_content) = (number, true);
                    len
                }
                _ => {
                    // Between blanks, no cell is empty.
                    let (cell, len) =
                        self.cell(text).filter(|(cell, _)| self.delimiter != BLANKS || !cell.is_empty())?;
                    if is_wanted {
                        let whole = leading_number(cell, false).filter(|&(_, len)| len == cell.len());
                        *value = whole.map(|(number, _)| number).or_else(|| self.notation.parse(cell))?;
                    }
                    has_content |= !cell.is_empty();
                    len
                }
            };
            text = &text[len..];
        }
        let rest = &text[text.iter().position(|byte| !self.separates(byte))?..];
        let line_ends = rest.iter().take_while(|byte| is_line_end(byte)).count();
        (has_content && line_ends > 0).then(|| &rest[line_ends..])
    }
}

impl Dialect {
    /// Adds the plain rows at the start of `block` to `values`. Gives their number, and their length in bytes.
    pub fn parse_plain<T: Element>(&self, block: &[u8], values: &mut Vec<T>) -> Result<(usize, usize)> {
        let could_be_in_number =
            !b",;\t|: ".contains(&self.delimiter) || (self.delimiter == b',' && self.notation.decimal_comma);
        if could_be_in_number {
            return Ok((0, 0));
        }
        // With points and commas swapped, decimal commas need no code of their own.
        let swapped = |&byte: &u8| if matches!(byte, b',' | b'.') { byte ^ b',' ^ b'.' } else { byte };
        let text: Cow<[u8]> = if self.notation.decimal_comma {
            try_collect(block.iter().map(swapped))?.into()
        } else {
            block.into()
        };
        let (mut wanted, mut row) = (filled_vec(self.width, false)?, filled_vec(self.width, T::default())?);
        self.selected.iter().for_each(|&column| wanted[column] = true);
        let scanner = RowScanner {
            delimiter: self.delimiter,
            other_delimiter: if self.delimiter == BLANKS { b'\t' } else { self.delimiter },
            notation: Notation { decimal_comma: false, ..self.notation },
            expects_digits: !text.contains(&b'.') && !text.contains(&b'-'),
            wanted: &wanted,
        };
        let (mut rest, mut rows) = (&text[..], 0);
        while let Some(next) = scanner.scan(rest, &mut row) {
            (rest, rows) = (next, rows + 1);
            reserve(values, values.len() + self.selected.len())?;
            values.extend(self.selected.iter().map(|&column| row[column]));
        }
        Ok((rows, block.len() - rest.len()))
    }
}
