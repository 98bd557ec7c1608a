//! [`Formula`]: expressions given as text.

mod functions;
mod parse;
mod tokens;
mod values;
mod whole;

use std::fmt;
use std::str::FromStr;

use self::parse::{ParseStep, Parsed};
use self::values::{Constant, FormulaValue};
use crate::array::{Element, NdArray};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::graph::View;

/// An unknown name of up to this length is reported as a missing input even if a function has that name, since `re` and
/// `im` are plausible names for inputs.
const MAX_AMBIGUOUS_NAME_LEN: usize = 2;

/// An expression over named arrays, given as text at run time.
///
/// A formula builds the same graph as the equivalent operators and methods, so it fuses and runs on any device. The
/// text never reaches a compiler.
///
/// The syntax and precedence are Python's, with `where(condition, yes, no)`, the constants `pi`, `e`,
/// `tau`, `inf` and `nan`, and the elementwise functions under their Rust and NumPy names. A formula
/// has at most 10,000 characters and 64 levels of nesting. `docs/custom-kernels.md` has the details.
///
/// ```
/// use ndfuse::{Formula, array};
/// let formula = Formula::parse("where(0 <= x < 1, sqrt(1 - x**2), y)")?;
/// let (x, y) = (array![0.0, 2.0], array![[7.0], [8.0]]);
/// assert_eq!(formula.apply(&[("x", &x), ("y", &y)])?, array![[1.0, 7.0], [1.0, 8.0]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Formula {
    text: String,
    /// Each step uses only earlier steps, and the last one is the result.
    steps: Vec<ParseStep>,
}

fn error_at(column: usize, reason: impl Into<String>) -> Error {
    Error::Formula { column, reason: reason.into() }
}

/// Says that `name` is unknown, and which of `known` is most like it.
fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    match known.min_by_key(|other| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())) {
        Some(nearest) => format!("there is no {what} `{name}`; the nearest is `{nearest}`"),
        None => format!("there is no {what} `{name}`"),
    }
}

impl Formula {
    /// Reads a formula.
    ///
    /// # Errors
    /// [`Error::Formula`], with the column at fault and what was expected there.
    ///
    /// ```
    /// let error = ndfuse::Formula::parse("2 * sqr(x)").unwrap_err();
    /// assert_eq!(error.to_string(), "formula, column 5: there is no function `sqr`; the nearest is `sqrt`");
    /// ```
    pub fn parse(text: &str) -> Result<Formula> {
        Ok(Formula { steps: parse::parse(text)?, text: text.to_owned() })
    }

    /// The formula's value, with the inputs that it uses broadcast together. An input may be unused, and may have the
    /// name of a constant, which it then hides. A true or false result becomes 1 or 0. See the [example](Formula).
    ///
    /// # Errors
    /// If a name has no input or two, the shapes do not broadcast, or a function or number does not
    /// suit `T`.
    pub fn apply<T: Element>(&self, inputs: &[(&str, &NdArray<T>)]) -> Result<NdArray<T>> {
        let views: Vec<_> = inputs.iter().map(|(name, array)| (*name, &array.view)).collect();
        self.build(T::DTYPE, &views).map(NdArray::new)
    }

    fn build(&self, dtype: DType, inputs: &[(&str, &View)]) -> Result<View> {
        let mut values: Vec<FormulaValue> = Vec::with_capacity(self.steps.len());
        let mut uses = vec![0; self.steps.len()];
        for ParseStep { term, .. } in &self.steps {
            if let Parsed::Call(_, args) = term {
                args.iter().for_each(|&arg| uses[arg] += 1);
            }
        }
        for ParseStep { column, term } in &self.steps {
            let value = match term {
                Parsed::Constant(constant) => Ok(FormulaValue::Constant(*constant)),
                Parsed::Name(name) => look_up(name, inputs),
                Parsed::Call(function, args) => {
                    // A long formula starts to run while it is being built, so each value is dropped after its last use
                    // to free its memory.
                    let mut take = |arg: usize| {
                        uses[arg] -= 1;
                        if uses[arg] == 0 {
                            std::mem::replace(&mut values[arg], FormulaValue::ZERO)
                        } else {
                            values[arg].clone()
                        }
                    };
                    function.call(dtype, args.iter().map(|&arg| take(arg)).collect())
                }
            };
            values.push(value.map_err(|error| locate(error, *column))?);
        }
        let column = self.steps[self.steps.len() - 1].column;
        values.pop().expect("a formula is not empty").into_array(dtype).map_err(|error| locate(error, column))
    }
}

fn look_up(name: &str, inputs: &[(&str, &View)]) -> Result<FormulaValue> {
    let mut matching = inputs.iter().filter(|input| input.0 == name);
    let constant = Constant::NAMED.iter().find(|constant| constant.0 == name);
    match (matching.next(), matching.next(), constant) {
        (Some(_), Some(_), _) => Err(error_at(0, format!("two inputs are named `{name}`"))),
        (Some((_, view)), ..) => Ok(FormulaValue::Array((*view).clone())),
        (.., Some((_, constant))) => Ok(FormulaValue::Constant(*constant)),
        _ if functions::find(name).is_some() && name.len() > MAX_AMBIGUOUS_NAME_LEN => {
            Err(error_at(0, format!("`{name}` is a function: expected `(` after it")))
        }
        _ => {
            let names = inputs.iter().map(|input| input.0).chain(Constant::NAMED.map(|constant| constant.0));
            Err(error_at(0, unknown("input", name, names)))
        }
    }
}

/// Sets the column of a formula error. Code that does not know the column creates such errors with column 0.
fn locate(error: Error, column: usize) -> Error {
    match error {
        Error::Formula { reason, .. } => Error::Formula { column, reason },
        other => other,
    }
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Formula> {
        Formula::parse(text)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Formula").field(&self.text).finish()
    }
}
