//! Parses the text of one cell.

use std::borrow::Cow;

use num_complex::Complex;

use crate::dtype::{DType, by_dtype};
use crate::io::text::whole;
use crate::{Element, Number};

/// Thousands separators that are never used as a decimal mark.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
/// A cell with a decimal comma is rewritten on the stack up to this many bytes, and otherwise takes the slow path.
const MAX_SHORT_CELL: usize = 32;

pub(super) fn is_missing(text: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "nan", "null"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// How a file writes its numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Notation {
    pub decimal_comma: bool,
    /// Whether the mark that is not the decimal one, a point or a comma, is known to separate thousands.
    pub groups: bool,
}

impl Notation {
    /// Rewrites a number in Rust's notation. Gives `None` if a decimal mark or a thousands separator is out of place.
    fn plain(self, text: &str) -> Option<String> {
        let (decimal, other) = if self.decimal_comma { (',', '.') } else { ('.', ',') };
        let text = text.replace('\u{2212}', "-");
        let (integer, fraction) = text.split_once(decimal).map_or((&text[..], None), |(a, b)| (a, Some(b)));
        let groups: Vec<&str> = integer.split(|c| GAPS.contains(&c) || (self.groups && c == other)).collect();
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let first = groups[0].trim_start_matches(['+', '-']);
        let is_grouped = || {
            let rest_fits = groups[1..].iter().all(|group| group.len() == 3 && is_digits(group));
            (1..=3).contains(&first.len()) && !first.starts_with('0') && rest_fits
        };
        let is_sound = groups.len() == 1 || is_grouped();
        let mut plain = groups.concat();
        if !is_sound || plain.contains(other) || fraction.is_some_and(|fraction| fraction.contains(other)) {
            return None;
        }
        plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        // A complex number has a second decimal mark.
        Some(plain.replace(decimal, "."))
    }

    /// Whether `text` is a number, even one that does not fit `dtype`. Complex numbers and truth values count only if
    /// `dtype` is such a type.
    pub fn is_number(self, text: &str, dtype: DType) -> bool {
        let fits = |plain: &str| match dtype {
            DType::Bool if value::<bool>(plain).is_some() => true,
            DType::ComplexF32 | DType::ComplexF64 => value::<Complex<f64>>(plain).is_some(),
            _ => plain.parse::<f64>().is_ok(),
        };
        !is_missing(text) && self.plain(text).is_some_and(|plain| fits(&plain))
    }

    /// Whether `text` is a number with a decimal point, and whether it is one with a decimal comma.
    pub fn readings(text: &str, dtype: DType) -> [bool; 2] {
        [false, true].map(|decimal_comma| Notation { decimal_comma, groups: true }.is_number(text, dtype))
    }

    /// The element that a trimmed cell stands for.
    #[inline]
    pub fn parse<T: Element>(self, cell: &[u8]) -> Option<T> {
        let text = str::from_utf8(cell).ok()?;
        let usual = if self.decimal_comma {
            with_point(cell, &mut [0; MAX_SHORT_CELL]).and_then(value)
        } else {
            value(text)
        };
        usual.or_else(|| self.parse_rare(text.trim()))
    }

    #[cold]
    fn parse_rare<T: Element>(self, text: &str) -> Option<T> {
        let text = text.split_once(" # ").map_or(text, |(before_comment, _)| before_comment.trim());
        value(&if is_missing(text) { Cow::from("nan") } else { self.plain(text)?.into() })
    }

    /// Why [`parse`](Self::parse) has refused `text`, or `None` if it is no number in any notation.
    pub fn fault(self, text: &str, dtype: DType) -> Option<String> {
        const OPTIONS: &str = "set decimal_comma(true) or decimal_comma(false)";
        Some(match Notation::readings(text, dtype) {
            _ if is_missing(text) => {
                format!("is a missing value, which {dtype} cannot hold; read floats to get NaN")
            }
            _ if self.is_number(text, dtype) => format!("does not fit {dtype}"),
            [false, false] => return None,
            [true, true] => format!("may have a decimal mark or a thousands separator; {OPTIONS}"),
            [point, _] if point != self.decimal_comma => format!("has thousands separators; {OPTIONS}"),
            _ => format!(
                "does not have the decimal mark of the other numbers; {OPTIONS} if that was misjudged"
            ),
        })
    }
}

/// Copies `cell` into `room` with its commas replaced by points. Gives `None` if it has a point already, or does not
/// fit.
#[inline]
fn with_point<'a>(cell: &[u8], room: &'a mut [u8]) -> Option<&'a str> {
    let room = room.get_mut(..cell.len()).filter(|_| !cell.contains(&b'.'))?;
    room.iter_mut().zip(cell).for_each(|(to, &byte)| *to = if byte == b',' { b'.' } else { byte });
    str::from_utf8(room).ok()
}

/// A float, unless it is too large for `F`.
#[inline]
fn float<F: num_traits::Float + std::str::FromStr>(text: &str) -> Option<F> {
    text.parse()
        .ok()
        .filter(|number: &F| !number.is_infinite() || !text.contains(|c: char| c.is_ascii_digit()))
}

fn half<H: Number + num_traits::Float>(text: &str) -> Option<H> {
    let number = float::<f64>(text)?;
    Some(H::lit(number)).filter(|half| half.is_finite() || !number.is_finite())
}

/// A complex number as Python, NumPy, R and spreadsheets write it: `(1+2j)`, `1+2i`, `2j` or `1`.
fn complex<F: num_traits::Float + std::str::FromStr>(text: &str) -> Option<Complex<F>> {
    let text = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(text);
    let Some(parts) = text.strip_suffix(['j', 'i']) else {
        return Some(Complex::new(float(text)?, F::zero()));
    };
    let sign = parts.rmatch_indices(['+', '-']).find(|&(at, _)| at > 0 && !parts[..at].ends_with(['e', 'E']));
    let (re, im) = sign.map_or(("0", parts), |(at, _)| parts.split_at(at));
    Some(Complex::new(float(re)?, float(im)?))
}

/// Parses a number in Rust's notation. A float may be rounded, but any other value that `T` cannot hold gives `None`.
#[inline]
fn value<T: Element>(text: &str) -> Option<T> {
    use bytemuck::checked::cast;
    Some(match T::DTYPE {
        DType::F32 => cast(float::<f32>(text)?),
        DType::F64 => cast(float::<f64>(text)?),
        DType::F16 => cast(half::<half::f16>(text)?),
        DType::BF16 => cast(half::<half::bf16>(text)?),
        DType::ComplexF32 => cast(complex::<f32>(text)?),
        DType::ComplexF64 => cast(complex::<f64>(text)?),
        DType::Bool if text.eq_ignore_ascii_case("true") => cast(true),
        DType::Bool if text.eq_ignore_ascii_case("false") => cast(false),
        DType::Bool => cast(whole(text).filter(|&bit| bit == 0 || bit == 1)? == 1),
        integers => by_dtype!(integers, I => cast(I::try_from(whole(text)?).ok()?);
            [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64]),
    })
}
