//! The math functions, each written once for `f32` and `f64`, the host and all devices.
//!
//! They use only the operations of [`Arithmetic`], which IEEE 754 defines to the last bit, so they give the same bits
//! everywhere. The host runs them on [`Immediate`] numbers, and `ir::math` records them as code for devices.
//!
//! Each reduces its argument to a short interval and evaluates a polynomial there. They select and never branch, so
//! that loops over them vectorise. A form that is long and rarely needed is a function of its own, which the table of
//! operations names together with the test for it.

mod arithmetic;
#[rustfmt::skip]
mod coefficients;
mod exponential;
mod gaussian;
mod immediate;
mod inverse_trig;
mod logarithm;
mod power;
mod special;
mod trig;
mod wide;

pub(crate) use arithmetic::Arithmetic;
pub(crate) use exponential::{cosh, exp, exp_m1, exp2, sigmoid, sinh, tanh};
pub(crate) use gaussian::box_muller;
pub(crate) use immediate::Immediate;
pub(crate) use inverse_trig::{acos, asin, atan, atan2};
pub(crate) use logarithm::{acosh, asinh, atanh, ln, ln_1p, log, log2, log10, logaddexp};
pub(crate) use power::{cbrt, hypot, powf, powi};
pub(crate) use special::{erf, erfc, is_negative, ln_gamma, ln_gamma_of_negative};
pub(crate) use trig::{cos, cos_of_huge, is_huge_angle, sin, sin_of_huge, tan, tan_of_huge};
