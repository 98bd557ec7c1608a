//! The functions that a formula can call: the rows of the operation table, and a few that are composed of them.

use super::values::{Constant, FormulaValue};
use super::{error_at, whole};
use crate::array::NdArray;
use crate::dtype::{DType, by_dtype};
use crate::error::{Error, Result};
use crate::op::{Op, operation_table};

/// The element types that a function takes, named as the traits are.
#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Element,
    Number,
    Real,
    Integer,
    Bitwise,
    Inexact,
    Float,
}

impl Bound {
    fn admits(self, dtype: DType) -> bool {
        let is_number = dtype != DType::Bool;
        match self {
            Bound::Element => true,
            Bound::Number => is_number,
            Bound::Real => is_number && !dtype.is_complex(),
            Bound::Integer => dtype.is_integer(),
            Bound::Bitwise => dtype.is_integer() || !is_number,
            Bound::Inexact => is_number && !dtype.is_integer(),
            Bound::Float => Bound::Real.admits(dtype) && !dtype.is_integer(),
        }
    }
}

/// An operation, with its parameters' and its result's types as the table writes them.
#[derive(Clone, Copy)]
pub(super) struct Row(Op, Bound, &'static [&'static str], &'static str);

macro_rules! define_rows {
    ($(
        $(#[$doc:meta])* $op:ident = $name:ident $parameters:tt -> $out:ident
        $([$bound:ident: $($example:tt)*])? { $($definitions:tt)* }
    )*) => {
        const METHODS: &[Row] = &[$($(Row(Op::$op, Bound::$bound, types!$parameters, stringify!($out)),)?)*];
    };
}

macro_rules! types {
    ($($name:ident: $ty:ident),+) => { &[$(stringify!($ty)),+] };
}

operation_table!(define_rows);

const OPERATORS: &[Row] = &[
    Row(Op::Add, Bound::Number, &["T", "T"], "T"),
    Row(Op::Sub, Bound::Number, &["T", "T"], "T"),
    Row(Op::Mul, Bound::Number, &["T", "T"], "T"),
    Row(Op::Div, Bound::Number, &["T", "T"], "T"),
    Row(Op::Rem, Bound::Real, &["T", "T"], "T"),
    Row(Op::Neg, Bound::Number, &["T"], "T"),
    Row(Op::Not, Bound::Bitwise, &["T"], "T"),
    Row(Op::And, Bound::Bitwise, &["T", "T"], "T"),
    Row(Op::Or, Bound::Bitwise, &["T", "T"], "T"),
    Row(Op::Xor, Bound::Bitwise, &["T", "T"], "T"),
    Row(Op::Shl, Bound::Integer, &["T", "T"], "T"),
    Row(Op::Shr, Bound::Integer, &["T", "T"], "T"),
    Row(Op::Select, Bound::Element, &["bool", "T", "T"], "T"),
];

/// Other names, mostly NumPy's, and the ones that they stand for.
#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("absolute", "abs"), ("angle", "arg"), ("arccos", "acos"), ("arccosh", "acosh"), ("arcsin", "asin"),
    ("arcsinh", "asinh"), ("arctan", "atan"), ("arctan2", "atan2"), ("arctanh", "atanh"),
    ("around", "round_ties_even"), ("bitwise_and", "bitand"), ("bitwise_invert", "not"),
    ("bitwise_left_shift", "shl"), ("bitwise_not", "not"), ("bitwise_or", "bitor"),
    ("bitwise_right_shift", "shr"), ("bitwise_xor", "bitxor"), ("clip", "clamp"), ("conjugate", "conj"),
    ("deg2rad", "to_radians"), ("degrees", "to_degrees"), ("expit", "sigmoid"), ("expm1", "exp_m1"), ("fabs", "abs"),
    ("floor_divide", "floor_div"), ("fma", "mul_add"), ("fmod", "rem"), ("gammaln", "ln_gamma"), ("imag", "im"), ("invert", "not"),
    ("isfinite", "is_finite"), ("isinf", "is_infinite"), ("isnan", "is_nan"), ("left_shift", "shl"),
    ("lgamma", "ln_gamma"), ("log1p", "ln_1p"), ("max", "maximum"), ("min", "minimum"), ("mod", "floor_mod"), ("multiply", "mul"),
    ("negative", "neg"), ("pow", "power"), ("powc", "power"), ("powf", "power"), ("powi", "power"),
    ("rad2deg", "to_degrees"), ("radians", "to_radians"), ("real", "re"), ("reciprocal", "recip"),
    ("remainder", "floor_mod"), ("right_shift", "shr"), ("rint", "round_ties_even"),
    ("signbit", "is_sign_negative"), ("subtract", "sub"), ("true_divide", "divide"), ("where", "if_else"),
    ("wrapping_add", "add"), ("wrapping_mul", "mul"), ("wrapping_neg", "neg"), ("wrapping_sub", "sub"),
];

/// The call being evaluated: the element type of the inputs, and the name or symbol to show in errors.
#[derive(Clone, Copy)]
pub(super) struct Site {
    element: DType,
    written: &'static str,
}

type Body = fn(Site, &[FormulaValue]) -> Result<FormulaValue>;

/// Functions composed of several operations, with their numbers of arguments. Each overrides a table row of the same
/// name.
const COMPOSITES: &[(&str, usize, Body)] = &[
    ("power", 2, |t, v| power(t, &v[0], &v[1])),
    ("square", 1, |t, v| apply(Op::Mul, t, [&v[0], &v[0]])),
    ("cube", 1, |t, v| power(t, &v[0], &FormulaValue::integer(3))),
    ("positive", 1, |_, v| Ok(v[0].clone())),
    ("divide", 2, |t, v| match Bound::Inexact.admits(t.element) {
        true => apply(Op::Div, t, [&v[0], &v[1]]),
        false => Err(undefined(t, t.element, ": use `//`, or cast the inputs to a float")),
    }),
    ("clamp", 3, |t, v| apply(Op::Minimum, t, [&apply(Op::Maximum, t, [&v[0], &v[1]])?, &v[2]])),
    ("sign", 1, |t, v| {
        apply(Op::Select, t, [&is_true(t, &v[0])?, &apply(Op::Signum, t, [&v[0]])?, &FormulaValue::ZERO])
    }),
    ("bitwise_count", 1, |t, v| apply(Op::CountOnes, t, [&apply(Op::Abs, t, [&v[0]])?])),
    ("logical_not", 1, |t, v| apply(Op::Not, t, [&is_true(t, &v[0])?])),
    ("logical_and", 2, |t, v| apply(Op::And, t, [&is_true(t, &v[0])?, &is_true(t, &v[1])?])),
    ("logical_or", 2, |t, v| apply(Op::Or, t, [&is_true(t, &v[0])?, &is_true(t, &v[1])?])),
    ("logical_xor", 2, |t, v| apply(Op::Xor, t, [&is_true(t, &v[0])?, &is_true(t, &v[1])?])),
    ("abs", 1, |t, v| of_complex(Op::Abs, t, &v[0], || apply(Op::Abs, t, [&v[0]]))),
    ("re", 1, |t, v| of_complex(Op::Re, t, &v[0], || Ok(v[0].clone()))),
    ("im", 1, |t, v| {
        of_complex(Op::Im, t, &v[0], || {
            apply(Op::Select, t, [&v[0], &FormulaValue::ZERO, &FormulaValue::ZERO])
        })
    }),
    ("arg", 1, |t, v| of_complex(Op::Arg, t, &v[0], || apply(Op::Atan2, t, [&FormulaValue::ZERO, &v[0]]))),
    ("norm_sqr", 1, |t, v| of_complex(Op::NormSqr, t, &v[0], || apply(Op::Mul, t, [&v[0], &v[0]]))),
    ("conj", 1, |t, v| of_complex(Op::Conj, t, &v[0], || Ok(v[0].clone()))),
];

#[derive(Clone, Copy)]
pub(super) struct NamedFunction {
    pub definition: FunctionBody,
    /// `name` is the name that was looked up. `written` is what errors show: the same name, or an operator's symbol.
    pub name: &'static str,
    pub written: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum FunctionBody {
    Row(Row),
    Composite(usize, Body),
}

fn rows() -> impl Iterator<Item = Row> {
    METHODS.iter().chain(OPERATORS).copied()
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let others = COMPOSITES.iter().map(|composite| composite.0).chain(ALIASES.iter().map(|alias| alias.0));
    rows().map(|row| row.0.name()).chain(others)
}

pub(super) fn find(name: &str) -> Option<NamedFunction> {
    let name = names().find(|&known| known == name)?;
    let meant = ALIASES.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
    let definition = match COMPOSITES.iter().find(|composite| composite.0 == meant) {
        Some(&(_, arity, body)) => FunctionBody::Composite(arity, body),
        None => FunctionBody::Row(rows().find(|row| row.0.name() == meant)?),
    };
    Some(NamedFunction { definition, name, written: name })
}

impl NamedFunction {
    pub fn arity(&self) -> usize {
        match self.definition {
            FunctionBody::Row(row) => row.0.arity(),
            FunctionBody::Composite(arity, _) => arity,
        }
    }

    /// Applies the function to `args`, in a formula whose inputs have type `element`.
    pub fn call(&self, element: DType, args: Vec<FormulaValue>) -> Result<FormulaValue> {
        let site = Site { element, written: self.written };
        let value = match self.definition {
            FunctionBody::Row(row) => apply(row.0, site, &args),
            FunctionBody::Composite(_, body) => body(site, &args),
        };
        let has_failed =
            |arg: &FormulaValue| matches!(arg, FormulaValue::Array(view) if view.node.buffer().is_err());
        value.map_err(|error| if args.iter().any(has_failed) { error } else { error.in_operation(self.name) })
    }
}

fn undefined(site: Site, dtype: DType, hint: &str) -> Error {
    error_at(0, format!("`{}` is not defined for {dtype}{hint}", site.written))
}

/// Constant folding: the result of an operation on constants only, if it can be computed before they are given a type.
fn folded(op: Op, element: DType, args: &[&FormulaValue]) -> Option<Result<FormulaValue>> {
    let numbers: Vec<Constant> = args.iter().map(|arg| arg.constant()).collect::<Option<_>>()?;
    let exact = element.is_integer().then(|| whole::fold(op, &numbers)).flatten();
    let may_round = op != Op::Div || !element.is_integer();
    let rounded = || Constant::fold(op, numbers[0], numbers[numbers.len() - 1]).filter(|_| may_round).map(Ok);
    Some(exact.or_else(rounded)?.map(FormulaValue::Constant))
}

/// Converts a constant operand of a bitwise operator to the range of `dtype`. It is a bit pattern, so it may be written
/// with either sign, as in `x & ~1` for unsigned types and `x | 1 << 31` for `i32`.
fn as_mask(value: &FormulaValue, dtype: DType) -> FormulaValue {
    let (bits, number) = (8 * dtype.size() as u32, value.constant().and_then(Constant::whole));
    match number.filter(|number| dtype.is_integer() && (-1 << bits..1 << bits).contains(number)) {
        Some(number) if dtype.is_signed() => FormulaValue::integer(number << (128 - bits) >> (128 - bits)),
        Some(number) => FormulaValue::integer(number.rem_euclid(1 << bits)),
        None => value.clone(),
    }
}

fn apply<'a>(op: Op, site: Site, args: impl IntoIterator<Item = &'a FormulaValue>) -> Result<FormulaValue> {
    let Row(_, bound, parameters, result) = rows().find(|row| row.0 == op).expect("it has a row");
    let (element, args) = (site.element, args.into_iter().collect::<Vec<_>>());
    if let Some(value) = folded(op, element, &args) {
        return value;
    }
    let generic = || args.iter().zip(parameters).filter(|arg| *arg.1 == "T").map(|arg| *arg.0);
    let dtype = match () {
        _ if generic().any(FormulaValue::is_complex) => element,
        _ if generic().all(FormulaValue::is_bool) && bound.admits(DType::Bool) => DType::Bool,
        _ => element.part(),
    };
    if !bound.admits(dtype) {
        let hint = if matches!(op, Op::And | Op::Or) {
            "; beside `&` and `|`, comparisons need parentheses"
        } else {
            ""
        };
        return Err(undefined(site, dtype, hint));
    }
    if let (Some(&"u32"), Some(count)) = (parameters.get(1), args[args.len() - 1].constant())
        && count.whole().and_then(|count| u32::try_from(count).ok()).is_none()
    {
        let (what, hint) =
            if op == Op::Pow { ("exponent", "; or cast the inputs to a float") } else { ("count", "") };
        let wanted = format!("a whole number from 0 to {}", u32::MAX);
        return Err(error_at(
            0,
            format!("for {dtype}, the {what} of `{}` must be {wanted}{hint}", site.written),
        ));
    }
    if matches!(op, Op::And | Op::Or | Op::Xor) {
        return FormulaValue::apply(
            op,
            dtype,
            &[(&as_mask(args[0], dtype), dtype), (&as_mask(args[1], dtype), dtype)],
        );
    }
    let takes_real = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div);
    let typed = args.iter().zip(parameters).map(|(&arg, &parameter)| match parameter {
        "T" => (arg, if takes_real && !arg.is_complex() { dtype.part() } else { dtype }),
        "bool" => (arg, DType::Bool),
        _ => (arg, DType::U32),
    });
    let typed: Vec<_> = typed.collect();
    match result {
        "T" => FormulaValue::apply(op, dtype, &typed),
        "bool" => FormulaValue::apply(op, DType::Bool, &typed),
        _ => FormulaValue::apply(op, DType::U32, &typed)?.into_array(dtype).map(FormulaValue::Array),
    }
}

fn is_true(site: Site, value: &FormulaValue) -> Result<FormulaValue> {
    if value.is_bool() { Ok(value.clone()) } else { apply(Op::NotEqual, site, [value, &FormulaValue::ZERO]) }
}

fn of_complex(
    op: Op,
    site: Site,
    z: &FormulaValue,
    of_real: impl FnOnce() -> Result<FormulaValue>,
) -> Result<FormulaValue> {
    let element = site.element;
    let result = if op == Op::Conj { element } else { element.part() };
    if z.is_complex() { FormulaValue::apply(op, result, &[(z, element)]) } else { of_real() }
}

fn power(site: Site, base: &FormulaValue, exponent: &FormulaValue) -> Result<FormulaValue> {
    let element = site.element;
    if let Some(value) = folded(Op::Powf, element, &[base, exponent]) {
        return value;
    }
    let dtype = if base.is_complex() || exponent.is_complex() { element } else { element.part() };
    let whole = exponent.constant().and_then(Constant::whole);
    match (exponent, whole.and_then(|whole| i32::try_from(whole).ok())) {
        (FormulaValue::Constant(_), _) if dtype.is_integer() => apply(Op::Pow, site, [base, exponent]),
        _ if dtype.is_integer() => integer_power(site, base, exponent),
        _ if dtype == DType::Bool => Err(undefined(site, dtype, "")),
        (_, Some(n)) => {
            let base = base.clone().into_array(dtype)?;
            Ok(FormulaValue::Array(by_dtype!(dtype, T => NdArray::<T>::new(base).powi(n).view; inexact)))
        }
        _ => {
            let exponent_type = if exponent.is_complex() { dtype } else { dtype.part() };
            FormulaValue::apply(Op::Powf, dtype, &[(base, dtype), (exponent, exponent_type)])
        }
    }
}

/// An integer power with exponents from an array. `Op::Pow` takes only a `u32`, so a 64-bit exponent is split in two. A
/// negative exponent gives the integer part of the reciprocal.
fn integer_power(site: Site, base: &FormulaValue, exponent: &FormulaValue) -> Result<FormulaValue> {
    let mut power = apply(Op::Pow, site, [base, exponent])?;
    if site.element.size() == 8 {
        let high = apply(Op::Shr, site, [exponent, &FormulaValue::integer(32)])?;
        let steps = [&high, &FormulaValue::integer(1 << 16), &FormulaValue::integer(1 << 16)];
        let rest =
            steps.into_iter().try_fold(base.clone(), |base, step| apply(Op::Pow, site, [&base, step]))?;
        power = apply(Op::Mul, site, [&power, &rest])?;
    }
    let is_unit = apply(Op::Equal, site, [&apply(Op::Abs, site, [base])?, &FormulaValue::integer(1)])?;
    let is_whole =
        apply(Op::Or, site, [&is_unit, &apply(Op::GreaterEqual, site, [exponent, &FormulaValue::ZERO])?])?;
    apply(Op::Select, site, [&is_whole, &power, &FormulaValue::ZERO])
}
