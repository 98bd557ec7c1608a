//! `asin`, `acos`, `atan` and `atan2`.

use std::f64::consts::FRAC_PI_4;

use super::arithmetic::Arithmetic;
use super::coefficients::{ASIN, ATAN, HALF_PI};

/// `quarters * π/2 + angle`.
#[inline(always)]
fn turned<F: Arithmetic>(quarters: F, angle: F) -> F {
    quarters.mul_add(F::entry(HALF_PI, 0), quarters.mul_add(F::entry(HALF_PI, 1), angle))
}

/// Gives whether `|x|` is above 0.5, and with it `acos(|x|)` if so, or else `asin(|x|)`.
#[inline(always)]
fn nearer_angle<F: Arithmetic>(x: F) -> (F::Bool, F) {
    // acos(x) is 2 asin(√((1 - x) / 2)).
    let is_steep = x.abs().greater(0.5);
    let square = F::select(is_steep, x.abs().mul_add(-0.5, 0.5), x * x);
    let sine = F::select(is_steep, square.sqrt() * 2.0, x.abs());
    (is_steep, (sine * square).mul_add(square.polynomial(ASIN), sine))
}

#[inline(always)]
pub(crate) fn asin<F: Arithmetic>(x: F) -> F {
    let (is_steep, angle) = nearer_angle(x);
    F::select(is_steep, turned(F::from(1.0), -angle), angle).copysign(x)
}

#[inline(always)]
pub(crate) fn acos<F: Arithmetic>(x: F) -> F {
    let (is_steep, angle) = nearer_angle(x);
    let quarters = F::select(is_steep, F::select(x.less(0.0), 2.0, 0.0), 1.0);
    turned(quarters, angle.copysign(F::select(is_steep, x, -x)))
}

/// `atan(x)`, for an `x` from 0 to 1.
#[inline(always)]
fn shallow_atan<F: Arithmetic>(x: F) -> F {
    let square = x * x;
    F::select(x.equal(1.0), FRAC_PI_4, (x * square).mul_add(square.polynomial(ATAN), x))
}

#[inline(always)]
pub(crate) fn atan<F: Arithmetic>(x: F) -> F {
    let is_steep = x.abs().greater(1.0);
    let angle = shallow_atan(F::select(is_steep, F::from(1.0) / x.abs(), x.abs()));
    F::select(is_steep, turned(F::from(1.0), -angle), angle).copysign(x)
}

#[inline(always)]
pub(crate) fn atan2<F: Arithmetic>(y: F, x: F) -> F {
    let (rise, run, is_left) = (y.abs(), x.abs(), x.is_sign_negative());
    let is_steep = rise.greater(run);
    let slope = F::select(is_steep, run, rise) / F::select(is_steep, rise, run);
    // Two zeros or two infinities have no quotient.
    let angle = shallow_atan(F::select(rise.equal(run), F::select(run.equal(0.0), 0.0, 1.0), slope));
    let quarters = F::select(is_steep, 1.0, F::select(is_left, 2.0, 0.0));
    turned(quarters, angle.copysign(F::select(is_steep, -x, x))).copysign(y)
}
