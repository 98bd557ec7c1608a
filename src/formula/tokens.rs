//! Cuts a formula's text into numbers, names and symbols.

use num_complex::Complex;

use super::error_at;
use super::values::Constant;
use crate::error::Result;

/// The most characters in a formula.
const MAX_LEN: usize = 10_000;

/// The operators and punctuation. Longer symbols come first, so that `**` is not read as two `*`.
const SYMBOLS: [&str; 21] = [
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "<", ">", "&", "|", "~", "(",
    ")", ",",
];

/// Unicode counts most of these as digits, but nobody means them as part of a name.
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TokenKind {
    Number(Constant),
    Name,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// In characters, from 1.
    pub column: usize,
}

/// The tokens of `text`, of which the last is the end.
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    if text.chars().nth(MAX_LEN).is_some() {
        return Err(error_at(
            MAX_LEN + 1,
            format!("the formula is longer than the limit of {MAX_LEN} characters"),
        ));
    }
    let (mut tokens, mut rest, mut column) = (Vec::new(), text, 1);
    while let Some(first) = rest.chars().next() {
        let starts_number = rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        let (kind, len) = match first {
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            _ if starts_number => {
                let len = number_len(rest);
                (
                    Some(TokenKind::Number(
                        number(&rest[..len]).ok_or_else(|| bad_number(&rest[..len], column))?,
                    )),
                    len,
                )
            }
            _ if first.is_alphabetic() || first == '_' => {
                (Some(TokenKind::Name), rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()))
            }
            _ if rest.starts_with("&&") || rest.starts_with("||") => return Err(stray(first, column)),
            _ => {
                let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                (Some(TokenKind::Symbol), symbol.ok_or_else(|| stray(first, column))?.len())
            }
        };
        let piece = rest.split_at(len);
        let text = ["np.", "numpy.", "math."].iter().find_map(|module| piece.0.strip_prefix(module));
        // NumPy's `round`, unlike Rust's, takes halves to even.
        let text = text.map_or(piece.0, |name| if name == "round" { "around" } else { name });
        tokens.extend(kind.map(|kind| Token { kind, text, column }));
        (rest, column) = (piece.1, column + piece.0.chars().count());
    }
    tokens.push(Token { kind: TokenKind::End, text: "", column });
    Ok(tokens)
}

fn is_in_word(c: char) -> bool {
    (c.is_alphanumeric() && !SUPERSCRIPTS.contains(c)) || c == '_' || c == '.'
}

fn number_len(text: &str) -> usize {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let is_exponent_sign =
        |at: usize, c| !is_hex && matches!(c, '+' | '-') && text[..at].ends_with(['e', 'E']);
    text.char_indices()
        .find(|&(at, c)| !is_in_word(c) && !is_exponent_sign(at, c))
        .map_or(text.len(), |end| end.0)
}

fn number(text: &str) -> Option<Constant> {
    let digits = text.replace('_', "").to_ascii_lowercase();
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = digits.strip_prefix(prefix) {
            return i128::from_str_radix(digits, radix).ok().map(Constant::Integer);
        }
    }
    if let Some(digits) = digits.strip_suffix('j') {
        return Some(Constant::Complex(Complex::new(0.0, digits.parse().ok()?)));
    }
    digits.parse().map(Constant::Integer).or_else(|_| digits.parse().map(Constant::Float)).ok()
}

fn bad_number(text: &str, column: usize) -> crate::Error {
    error_at(column, format!("`{text}` is not a number; a product needs its `*`"))
}

fn stray(character: char, column: usize) -> crate::Error {
    let hint = match character {
        '^' => "write a power as `**`, or an exclusive or as `bitwise_xor(a, b)`",
        _ if SUPERSCRIPTS.contains(character) => "write a power as `**`",
        '=' => "compare with `==`",
        '!' => "expected `!=` or `not`",
        '&' | '|' => "join conditions with `and` and `or`",
        '×' | '·' => "multiply with `*`",
        '÷' => "divide with `/`",
        '−' | '–' => "subtract with a plain `-`",
        _ => "expected a number, a name, an operator or a parenthesis",
    };
    error_at(column, format!("unexpected `{}`: {hint}", character.escape_debug()))
}
