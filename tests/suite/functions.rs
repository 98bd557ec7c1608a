//! The math functions, and arguments that cover their whole range.

use ndfuse::Float;
use ndfuse::prelude::*;

/// A function's name, and its value by the `libm` crate. Those of one argument ignore the second.
pub struct Function(pub &'static str, pub fn(f64, f64) -> f64);

macro_rules! functions {
    (|$x:ident, $y:ident| $($name:ident($($arg:expr)?) => $reference:expr),* $(,)?) => {
        #[allow(unused_variables)]
        pub const FUNCTIONS: &[Function] = &[$(Function(stringify!($name), |$x, $y| $reference)),*];

        impl Function {
            pub fn apply<T: Float>(&self, $x: &NdArray<T>, $y: &NdArray<T>) -> NdArray<T> {
                match self.0 {
                    $(stringify!($name) => $x.$name($($arg)?),)*
                    other => unreachable!("{other} is not in the list"),
                }
            }
        }
    };
}

functions! { |x, y|
    exp() => libm::exp(x),
    exp2() => libm::exp2(x),
    exp_m1() => libm::expm1(x),
    ln() => libm::log(x),
    log2() => libm::log2(x),
    log10() => libm::log10(x),
    ln_1p() => libm::log1p(x),
    log(y) => libm::log(x) / libm::log(y),
    logaddexp(y) => if x == y { x + libm::log(2.0) } else { x.max(y) + libm::log1p(libm::exp(-(x - y).abs())) },
    sin() => libm::sin(x),
    cos() => libm::cos(x),
    tan() => libm::tan(x),
    asin() => libm::asin(x),
    acos() => libm::acos(x),
    atan() => libm::atan(x),
    atan2(y) => libm::atan2(x, y),
    sinh() => libm::sinh(x),
    cosh() => libm::cosh(x),
    tanh() => libm::tanh(x),
    asinh() => libm::asinh(x),
    acosh() => if x < 1.0 { f64::NAN } else { libm::acosh(x) },
    atanh() => libm::atanh(x),
    powf(y) => libm::pow(x, y),
    powi(-7) => libm::pow(x, -7.0),
    cbrt() => libm::cbrt(x),
    hypot(y) => libm::hypot(x, y),
    sigmoid() => libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs())),
    erf() => libm::erf(x),
    erfc() => libm::erfc(x),
    ln_gamma() => libm::lgamma(x),
}

/// Every pair of special values, and then `count` pairs at random. Of those, half have any exponent, and half the
/// sizes at which the functions bend.
pub fn arguments<T: Float>(count: usize) -> (Vec<T>, Vec<T>) {
    let number = |x: T| x.to_f64().unwrap();
    let (largest, least) = (number(<T as num_traits::Float>::max_value()), number(T::min_positive_value()));
    let tiniest = least * number(T::epsilon());
    let sizes = [0.0, tiniest, least, 0.5, 1.0, 2.0, 3.0, 2.5, 1e6, 1e13, largest, f64::INFINITY, f64::NAN];
    let specials: Vec<T> = sizes.into_iter().flat_map(|size| [size, -size]).map(T::lit).collect();
    let (mut xs, mut ys) = crate::support::pairs(&specials);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut draw = || {
        let all = libm::ilogb(tiniest)..libm::ilogb(largest) + 1;
        let exponent = if rng.bool() { rng.i32(all) } else { rng.i32(-6..10) };
        let size = libm::ldexp(f64::from_bits(1f64.to_bits() | rng.u64(..) >> 12), exponent);
        T::lit([size, -size, size, 1.0 + size, 1.0 - size, size.floor()][rng.u8(..6) as usize])
    };
    xs.extend((0..count).map(|_| draw()));
    ys.extend((0..count).map(|_| draw()));
    (xs, ys)
}
