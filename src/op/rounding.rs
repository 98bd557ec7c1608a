//! The host's side of operations that round in a particular way.

use num_traits::Float;

/// `x * y + z`, fused only if the processor has `FMA`, which makes that the quicker way. Only sums of products, such as
/// matrix products, use it.
#[inline(always)]
pub fn mul_add<T: Float, const FMA: bool>(x: T, y: T, z: T) -> T {
    if FMA { x.mul_add(y, z) } else { x * y + z }
}

pub fn floor_mod<T: Float>(x: T, divisor: T) -> T {
    match x % divisor {
        r if r == T::zero() => r.copysign(divisor),
        r if (r < T::zero()) != (divisor < T::zero()) => r + divisor,
        r => r,
    }
}

/// The quotient that goes with [`floor_mod`], which `(x / divisor).floor()` is not.
pub fn floor_div<T: Float>(x: T, divisor: T) -> T {
    if divisor == T::zero() {
        return x / divisor;
    }
    let r = x % divisor;
    let overshot = r != T::zero() && (r < T::zero()) != (divisor < T::zero());
    match (x - r) / divisor - if overshot { T::one() } else { T::zero() } {
        q if q == T::zero() => q.copysign(x / divisor),
        q if (q - q.floor()) + (q - q.floor()) > T::one() => q.floor() + T::one(),
        q => q.floor(),
    }
}

/// Converts to `f32`, rounding to odd: it truncates, and sets the last bit if anything was lost.
#[inline(always)]
pub fn narrow_float(x: f64) -> f32 {
    let nearest = x as f32;
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(toward_zero | u32::from(f64::from(nearest) != x))
}

/// Converts an integer to `f32`, rounding to odd as [`narrow_float`] does.
#[inline(always)]
pub fn narrow_integer(x: u64) -> f32 {
    let dropped = 40u32.saturating_sub(x.leading_zeros());
    let kept = x >> dropped;
    ((kept | u64::from(kept << dropped != x)) << dropped) as f32
}
