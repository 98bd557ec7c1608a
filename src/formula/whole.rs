//! Exact arithmetic on a formula's integer constants, which could wrap unnoticed if it were done in the inputs' type.

use num_complex::Complex;

use self::Constant::{Float, Integer, Truth};
use super::error_at;
use crate::error::Result;
use crate::op::Op;

/// A number that has no element type yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Constant {
    Integer(i128),
    Float(f64),
    Complex(Complex<f64>),
    /// The outcome of comparing whole numbers.
    Truth(bool),
}

impl Constant {
    pub fn whole(self) -> Option<i128> {
        match self {
            Integer(value) => Some(value),
            Truth(value) => Some(value.into()),
            Float(value) if value.fract() == 0.0 => num_traits::NumCast::from(value),
            _ => None,
        }
    }
}

/// Whether Python has `op` for floats too, so that it can be done on numbers of any kind.
pub(super) fn is_arithmetic(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::FloorDiv | Op::FloorMod | Op::Powf)
}

/// The result that Python gives, or an error if that takes more than 128 bits. It is `None` for an operation whose
/// meaning depends on the type, for a division by zero, and for a negative power or shift.
pub(super) fn fold(op: Op, args: &[Constant]) -> Option<Result<Constant>> {
    match (op, args) {
        (Op::Select, &[condition, yes, no]) => {
            return Some(Ok(if condition.whole()? != 0 { yes } else { no }));
        }
        (Op::Not, &[Truth(a)]) => return Some(Ok(Truth(!a))),
        (Op::And, &[Truth(a), Truth(b)]) => return Some(Ok(Truth(a & b))),
        (Op::Or, &[Truth(a), Truth(b)]) => return Some(Ok(Truth(a | b))),
        (Op::Xor, &[Truth(a), Truth(b)]) => return Some(Ok(Truth(a ^ b))),
        _ => {}
    }
    let (a, b) = (args[0].whole()?, args[args.len() - 1].whole()?);
    let truth = |holds: bool| Some(Ok(Truth(holds)));
    // A count past the 128 bits of `i128` is capped, which changes no result. Its parity is kept for powers of -1.
    let count = || (b >= 0).then(|| if b > 128 { 128 + (b % 2) as u32 } else { b as u32 });
    let value = match op {
        Op::Equal => return truth(a == b),
        Op::NotEqual => return truth(a != b),
        Op::Less => return truth(a < b),
        Op::LessEqual => return truth(a <= b),
        Op::Greater => return truth(a > b),
        Op::GreaterEqual => return truth(a >= b),
        Op::IsPositive => return truth(a > 0),
        Op::IsNegative => return truth(a < 0),
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        Op::Neg => a.checked_neg(),
        Op::Abs => a.checked_abs(),
        Op::Signum => Some(a.signum()),
        Op::Maximum => Some(a.max(b)),
        Op::Minimum => Some(a.min(b)),
        Op::Not => Some(!a),
        Op::And => Some(a & b),
        Op::Or => Some(a | b),
        Op::Xor => Some(a ^ b),
        Op::Shl if a == 0 && b >= 0 => Some(0),
        Op::Shl => 2i128.checked_pow(count()?).and_then(|factor| a.checked_mul(factor)),
        Op::Shr => Some(a >> count()?.min(127)),
        Op::Powf => a.checked_pow(count()?),
        _ if b == 0 => return None,
        Op::Div => a.checked_div(b),
        Op::Rem => a.checked_rem(b),
        Op::DivEuclid => a.checked_div_euclid(b),
        Op::RemEuclid => a.checked_rem_euclid(b),
        Op::FloorDiv => a.checked_div_euclid(b).map(|q| q - i128::from(b < 0 && a % b != 0)),
        Op::FloorMod => a.checked_rem_euclid(b).map(|r| if r > 0 && b < 0 { r + b } else { r }),
        _ => return None,
    };
    Some(
        value
            .map(Integer)
            .ok_or_else(|| error_at(0, "the result is past the limit of 128 bits for a number")),
    )
}
