//! Reductions that rescale their state, so that they overflow or underflow only if the result itself does.

use num_complex::Complex;

use super::reducer::Reducer;
use crate::array::{Element, Expr, Float, Integer, Number};
use crate::dtype::DType;
use crate::op::Op;

/// The reduction that multiplies rows of `axis_len` elements.
pub(crate) fn product<T: Number>(axis_len: usize) -> Reducer {
    /// No float's exponent is larger than this, even with a carry.
    const MAX_EXPONENT: usize = 1 << 11;
    if const { T::DTYPE.is_integer() || T::DTYPE.is_complex() } {
        Reducer::fixed(|| Reducer::of_elements(T::one(), |a, b| a * b).commutative())
    } else if axis_len <= i32::MAX as usize / MAX_EXPONENT {
        Reducer::fixed(product_of_mantissas::<T, i32>)
    } else {
        Reducer::fixed(product_of_mantissas::<T, i64>)
    }
}

/// Multiplies mantissas, which stay between 1 and 2, and adds exponents as an `E`. A plain product in a tree could
/// overflow in one branch and underflow in another, where a left-to-right product does neither.
fn product_of_mantissas<T: Number, E: Integer>() -> Reducer {
    let lift = |x: Expr<T>, _: Expr<i32>| {
        (
            Expr::<T>::apply(Op::Mantissa, &[x.term()]),
            Expr::<i32>::apply(Op::Exponent, &[x.term()]).cast::<E>(),
        )
    };
    let combine = |(a, m): (Expr<T>, Expr<E>), (b, n): (Expr<T>, Expr<E>)| {
        let product = a * b;
        let size = Expr::<T>::apply(Op::Abs, &[product.term()]);
        let carries = Expr::<bool>::apply(Op::GreaterEqual, &[size.term(), Expr::from(T::lit(2.0)).term()]);
        (carries.if_else(product * T::lit(0.5), product), m + n + carries.cast::<E>())
    };
    let finish = |(mantissa, exponent): (Expr<T>, Expr<E>)| {
        let exponent = exponent.clamp(E::lit(i32::MIN.into()), E::lit(i32::MAX.into())).cast::<i32>();
        Expr::<T>::apply(Op::Scale, &[mantissa.term(), exponent.term()])
    };
    Reducer::new(|| (T::one().into(), E::zero().into()), lift, combine, finish).commutative()
}

pub(super) fn norm<T: Float>() -> Reducer {
    Reducer::fixed(|| root_of_squares(|x: Expr<T>| [x]))
}

pub(super) fn complex_norm<T: Float>() -> Reducer
where
    Complex<T>: Element,
{
    Reducer::fixed(|| root_of_squares(|z: Expr<Complex<T>>| [z.re(), z.im()]))
}

/// The square root of the sum of the squares of all elements' `parts`, for `f32` and `f64`. As in Blue's algorithm
/// there are three sums: of the parts unscaled, scaled down, and scaled up. All three are computed in one pass, and
/// `finish` picks one that stayed in range.
fn root_of_squares<X: Element, T: Float, const N: usize>(parts: fn(Expr<X>) -> [Expr<T>; N]) -> Reducer {
    // A float above `2^edge` has a normal square once divided by `2^scale`, and so has one below `2^-edge` once
    // multiplied by it.
    let (edge, scale) = if T::DTYPE == DType::F64 { (100, 600) } else { (30, 90) };
    let power = |n| Expr::fixed(T::lit(libm::ldexp(1.0, n)));
    let lift = |x: Expr<X>, _: Expr<i32>| {
        let sum = |scaled: &dyn Fn(Expr<T>) -> Expr<T>| {
            let squares = parts(x).map(scaled).map(|part| part * part);
            squares.into_iter().reduce(|a, b| a + b).expect("an element has a part")
        };
        // This sum is used only if the plain one overflows, when small parts are negligible. They are raised to
        // `2^edge` because subnormal squares are slow.
        let shrunk = |part: Expr<T>| part.abs().maximum(power(edge)) * power(-scale);
        (sum(&|part| part), sum(&shrunk), sum(&|part| part * power(scale)))
    };
    let finish = |(plain, shrunk, grown): (Expr<T>, Expr<T>, Expr<T>)| {
        let (is_large, is_small) = (plain.is_infinite(), plain.less(power(-2 * edge)));
        let root = is_large.if_else(shrunk, is_small.if_else(grown, plain)).sqrt();
        root * is_large.if_else(power(scale), is_small.if_else(power(-scale), power(0)))
    };
    let zero = Expr::from(T::zero());
    Reducer::new(|| (zero, zero, zero), lift, |a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2), finish)
}
