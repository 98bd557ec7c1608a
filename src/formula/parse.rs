//! Reads tokens by Python's grammar, into a flat list of steps.

use super::functions::{self, NamedFunction};
use super::tokens::{Token, TokenKind, tokens};
use super::values::Constant;
use super::{error_at, unknown};
use crate::error::{Error, Result};

/// The deepest that parentheses, calls, signs and powers may nest.
const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub(super) struct ParseStep {
    pub column: usize,
    pub term: Parsed,
}

#[derive(Clone)]
pub(super) enum Parsed {
    Constant(Constant),
    Name(String),
    /// A function, and the indices of the steps that are its arguments.
    Call(NamedFunction, Vec<usize>),
}

/// The precedence levels that the parser refers to by name. A higher level binds more tightly.
const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 10;
const POWER: u8 = 11;

/// Each binary operator's symbol, precedence and function.
const BINARY: [(&str, u8, &str); 19] = [
    ("or", 1, "logical_or"),
    ("and", 2, "logical_and"),
    ("==", COMPARISON, "equal"),
    ("!=", COMPARISON, "not_equal"),
    ("<", COMPARISON, "less"),
    ("<=", COMPARISON, "less_equal"),
    (">", COMPARISON, "greater"),
    (">=", COMPARISON, "greater_equal"),
    ("|", 5, "bitor"),
    ("&", 6, "bitand"),
    ("<<", 7, "shl"),
    (">>", 7, "shr"),
    ("+", 8, "add"),
    ("-", 8, "sub"),
    ("*", 9, "mul"),
    ("/", 9, "divide"),
    ("//", 9, "floor_div"),
    ("%", 9, "floor_mod"),
    ("**", POWER, "power"),
];

pub(super) fn parse(text: &str) -> Result<Vec<ParseStep>> {
    let mut parser = Parser { tokens: tokens(text)?, next: 0, depth: 0, steps: Vec::new() };
    parser.expression(0)?;
    match parser.peek().kind {
        TokenKind::End => Ok(parser.steps),
        _ => Err(parser.expected("an operator")),
    }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
    steps: Vec<ParseStep>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> Error {
        let Token { kind, text, column } = self.peek();
        let found = if kind == TokenKind::End { "the end".into() } else { format!("`{text}`") };
        let hint = if text == "if" { "; choose with `where(condition, yes, no)`" } else { "" };
        error_at(column, format!("expected {what}, found {found}{hint}"))
    }

    fn push(&mut self, column: usize, term: Parsed) -> usize {
        self.steps.push(ParseStep { column, term });
        self.steps.len() - 1
    }

    fn operator(&mut self, column: usize, [symbol, name]: [&'static str; 2], args: &[usize]) -> usize {
        let function = functions::find(name).expect("operators are functions");
        self.push(column, Parsed::Call(NamedFunction { written: symbol, ..function }, args.to_vec()))
    }

    /// An expression of operators that bind at least as tightly as `least`.
    fn expression(&mut self, least: u8) -> Result<usize> {
        let mut left = self.operand(least)?;
        // In `a < b < c`, this is `b` by the time of the second comparison.
        let mut compared = None;
        while let Some(&(symbol, level, name)) =
            BINARY.iter().find(|row| row.0 == self.peek().text && row.1 >= least)
        {
            let column = self.peek().column;
            self.next += 1;
            let right = if level == POWER { self.nested(SIGN) } else { self.expression(level + 1) }?;
            left = match compared.filter(|_| level == COMPARISON) {
                Some(middle) => {
                    let next = self.operator(column, [symbol, name], &[middle, right]);
                    self.operator(column, [symbol, "bitand"], &[left, next])
                }
                None => self.operator(column, [symbol, name], &[left, right]),
            };
            compared = (level == COMPARISON).then_some(right);
        }
        Ok(left)
    }

    fn nested(&mut self, least: u8) -> Result<usize> {
        if self.depth == MAX_DEPTH {
            return Err(error_at(
                self.peek().column,
                format!("nested deeper than the limit of {MAX_DEPTH} levels"),
            ));
        }
        self.depth += 1;
        let step = self.expression(least);
        self.depth -= 1;
        step
    }

    fn operand(&mut self, least: u8) -> Result<usize> {
        let Token { kind, text, column } = self.peek();
        let prefix = match text {
            "-" => Some((SIGN, ["-", "neg"])),
            "+" => Some((SIGN, ["+", "positive"])),
            "~" => Some((SIGN, ["~", "invert"])),
            "not" if least <= NOT => Some((NOT, ["not", "logical_not"])),
            _ => None,
        };
        let is_keyword = matches!(text, "and" | "or" | "not");
        if prefix.is_none()
            && text != "("
            && (matches!(kind, TokenKind::Symbol | TokenKind::End) || is_keyword)
        {
            return Err(self.expected("a number, a name or `(`"));
        }
        self.next += 1;
        match (prefix, kind) {
            (Some((level, name)), _) => self.nested(level).map(|arg| self.operator(column, name, &[arg])),
            (_, TokenKind::Number(constant)) => Ok(self.push(column, Parsed::Constant(constant))),
            (_, TokenKind::Name) if self.eat("(") => self.call(text, column),
            (_, TokenKind::Name) => Ok(self.push(column, Parsed::Name(text.to_owned()))),
            _ => {
                let inner = self.nested(0)?;
                if self.eat(")") { Ok(inner) } else { Err(self.expected("an operator or `)`")) }
            }
        }
    }

    /// The rest of a call, after its opening parenthesis.
    fn call(&mut self, name: &str, column: usize) -> Result<usize> {
        let mut function = functions::find(name)
            .ok_or_else(|| error_at(column, unknown("function", name, functions::names())))?;
        let mut args = Vec::new();
        while !self.eat(")") {
            args.push(self.nested(0)?);
            if !self.eat(",") && self.peek().text != ")" {
                return Err(self.expected("an operator, `,` or `)`"));
            }
        }
        if name == "log" && args.len() == 1 {
            function.definition = functions::find("ln").expect("in the table").definition;
        }
        match function.arity() {
            arity if arity == args.len() => Ok(self.push(column, Parsed::Call(function, args))),
            1 => Err(error_at(column, format!("`{name}` takes 1 argument, not {}", args.len()))),
            arity => Err(error_at(column, format!("`{name}` takes {arity} arguments, not {}", args.len()))),
        }
    }
}
