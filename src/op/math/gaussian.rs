//! Normally distributed numbers from uniform ones.

use std::f64::consts::{PI, TAU};

use super::arithmetic::Arithmetic;
use super::coefficients::{HALF_PI, LONG_SIN};
use super::logarithm::ln_of_normal;

/// The Box–Muller transform of `size` in `(0, 1]` and `turn` in `[0, 1)`: `sqrt(-2 ln(size)) cos(2π turn)`. Knowing
/// those ranges saves the special cases of `ln`, and the general reduction of an angle.
#[inline(always)]
pub(crate) fn box_muller<F: Arithmetic>(size: F, turn: F) -> F {
    // The cosine is the sine of the distance to its nearer zero, which is at one or three right angles.
    let angle = turn * TAU;
    let is_first_half = angle.less(PI);
    let (forward, quarters) = (F::select(is_first_half, -angle, angle), F::select(is_first_half, 1.0, -3.0));
    let x = quarters.mul_add(F::entry(HALF_PI, 1), quarters.mul_add(F::entry(HALF_PI, 0), forward));
    let square = x * x;
    (ln_of_normal(size) * -2.0).sqrt() * (x * square).mul_add(square.polynomial(LONG_SIN), x)
}
