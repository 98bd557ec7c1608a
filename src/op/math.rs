//! Elementary functions without branches or table look-ups, so that loops over them vectorise.
//!
//! Each reduces its argument to a short interval and sums a series there. The series are Taylor's,
//! cut where the next term is below a fraction of an ulp; `scripts/fit_erf.py` fits those of `erf`.
#![allow(clippy::excessive_precision)]

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E};

use num_traits::Float;

/// The largest argument that [`sin`] and [`cos`] reduce accurately.
pub const MAX_ANGLE: f64 = 1e6;

/// `f32` or `f64`, with what the algorithms need to know about the format.
pub trait Binary: Float + 'static {
    /// The number of stored significand bits.
    const FRACTION: u32;
    const BIAS: i32;
    /// `ln 2` as a sum whose first term stays exact when multiplied by an exponent.
    const LN_2: [f64; 2];
    const EXP_TERMS: usize;
    const LN_TERMS: usize;
    const TRIG_TERMS: usize;
    /// `erf(x) / x - 1` in powers of `x²`, for `x < 1`.
    const ERF_NEAR: &'static [f64];
    /// `ln(erfc(x)) + x²` in powers of `x - (1 + ERF_ONE) / 2`.
    const ERF_FAR: &'static [f64];
    /// Where `erf` rounds to 1.
    const ERF_ONE: f64;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    /// `2^n`, for `n` in the normal range, given as `n + shift()`.
    fn two_to(shifted: Self) -> Self;
    /// Splits a positive normal number into `m * 2^e` with `m` between `√½` and `√2`.
    fn split(self) -> (Self, Self);
}

macro_rules! binary {
    ($float:ty, $bits:ty, $($constants:tt)*) => {
        impl Binary for $float {
            const FRACTION: u32 = <$float>::MANTISSA_DIGITS - 1;
            const BIAS: i32 = <$float>::MAX_EXP - 1;
            $($constants)*

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn two_to(shifted: Self) -> Self {
                Self::from_bits(shifted.to_bits().wrapping_add(Self::BIAS as $bits) << Self::FRACTION)
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let (low, one) = (Self::of(FRAC_1_SQRT_2).to_bits(), Self::of(1.0).to_bits());
                let moved = self.to_bits().wrapping_add(one - low);
                let fraction = moved & ((1 << Self::FRACTION) - 1);
                // Writing the exponent into the low bits of `shift` converts it without an instruction
                // that older processors lack for vectors.
                let biased = Self::from_bits(shift::<Self>().to_bits() | moved >> Self::FRACTION);
                (Self::from_bits(fraction + low), biased - (shift::<Self>() + Self::BIAS as $float))
            }
        }
    };
}

binary! { f32, u32,
    const LN_2: [f64; 2] = [0.693115234375, 3.1946184945309415e-5];
    const EXP_TERMS: usize = 6;
    const LN_TERMS: usize = 4;
    const TRIG_TERMS: usize = 4;
    const ERF_NEAR: &'static [f64] = &[
        1.28379166e-1, -3.76126267e-1, 1.12835947e-1, -2.6854212e-2, 5.18908742e-3, -8.01686429e-4,
        7.87587506e-5,
    ];
    const ERF_FAR: &'static [f64] = &[
        -1.55681527, -3.52680674e-1, 5.61062964e-2, -1.08585416e-2, 2.16530355e-3, -4.20122524e-4,
        7.72913762e-5, -1.33150144e-5, 1.63715141e-6,
    ];
    const ERF_ONE: f64 = 4.0;
}

binary! { f64, u64,
    const LN_2: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];
    const EXP_TERMS: usize = 12;
    const LN_TERMS: usize = 10;
    const TRIG_TERMS: usize = 8;
    const ERF_NEAR: &'static [f64] = &[
        1.2837916709551257e-1, -3.7612638903183748e-1, 1.1283791670954879e-1, -2.6866170645076793e-2,
        5.2239776248180145e-3, -8.5483269808337899e-4, 1.2055331111642711e-4, -1.4925595266831182e-5,
        1.6461000484121368e-6, -1.6350312701054695e-7, 1.4659775274047436e-8, -1.1372848856791674e-9,
        5.9571761477489114e-11,
    ];
    const ERF_FAR: &'static [f64] = &[
        -1.8624374021481738, -2.660995883651909e-1, 3.3246945257770114e-2, -5.2256582219391517e-3,
        8.7368732363875752e-4, -1.4729777490574273e-4, 2.4386373544696895e-5, -3.8895571371750977e-6,
        5.8561433205421666e-7, -8.0693059925649498e-8, 9.5316715652259263e-9, -7.7487027121742755e-10,
        -2.4803380047561369e-11, 3.0637822974522151e-11, -9.1795453759043834e-12, 2.0606679908613072e-12,
        -3.9419103897309443e-13, 6.571558768895523e-14, -8.8426940865745636e-15, 7.6873384174113991e-16,
        -3.3441413719377096e-17, -4.245357421673194e-18, 8.551735979895735e-18, -3.6557693697196965e-18,
        6.164821566551289e-19, -3.6545607583282598e-20,
    ];
    const ERF_ONE: f64 = 6.0;
}

/// The coefficients `sign^k / (first + step * k)!`.
const fn factorial_series(first: usize, step: usize, sign: f64) -> [f64; 12] {
    let (mut series, mut term, mut n, mut k) = ([0.0; 12], 1.0, 1, 0);
    while k < series.len() {
        while n < first + step * k {
            n += 1;
            term *= n as f64;
        }
        series[k] = 1.0 / term;
        term *= sign;
        k += 1;
    }
    series
}

/// `(exp(r) - 1 - r) / r²` in powers of `r`.
const EXP: [f64; 12] = factorial_series(2, 1, 1.0);
/// `(r - sin(r)) / r³` in powers of `r²`.
const SIN: [f64; 12] = factorial_series(3, 2, -1.0);
/// `(cos(r) - 1 + r²/2) / r⁴` in powers of `r²`.
const COS: [f64; 12] = factorial_series(4, 2, -1.0);
/// `(2 atanh(s) - 2s) / s³` in powers of `s²`.
const ATANH: [f64; 10] =
    [2. / 3., 2. / 5., 2. / 7., 2. / 9., 2. / 11., 2. / 13., 2. / 15., 2. / 17., 2. / 19., 2. / 21.];

#[inline(always)]
pub fn mul_add<T: Binary, const FMA: bool>(x: T, y: T, z: T) -> T {
    if FMA { x.mul_add(y, z) } else { x * y + z }
}

/// `sqrt(x² + y²)`. Very large and very small arguments are first scaled by a power of two, which is exact.
#[inline(always)]
pub fn hypot<T: Binary, const FMA: bool>(x: T, y: T) -> T {
    let power = |exponent: i32| T::two_to(T::of(exponent.into()) + shift::<T>());
    let (x, y, edge, step) = (x.abs(), y.abs(), T::BIAS / 3, 3 * T::BIAS / 4);
    let (large, small) = if x > y { (x, y) } else { (y, x) };
    let (scale, back) = match () {
        _ if large > power(edge) => (power(-step), power(step)),
        _ if large < power(-edge) => (power(step), power(-step)),
        _ => (T::one(), T::one()),
    };
    let (large, small) = (large * scale, small * scale);
    let rough = mul_add::<T, FMA>(large, large, small * small).sqrt();
    // With the exact error of its square, one step of Newton's method rounds it correctly.
    let (square, large_square) = (rough * rough, large * large);
    let error = mul_add::<T, FMA>(-small, small, square - large_square)
        + mul_add::<T, FMA>(rough, rough, -square)
        - mul_add::<T, FMA>(large, large, -large_square);
    let length = if FMA & (rough > T::zero()) { rough - error / (rough + rough) } else { rough };
    if (x == T::infinity()) | (y == T::infinity()) { T::infinity() } else { length * back }
}

#[inline(always)]
fn polynomial<T: Binary, const FMA: bool>(x: T, coefficients: &[f64]) -> T {
    let mut k = coefficients.len() - 1;
    let mut sum = T::of(coefficients[k]);
    while k > 0 {
        k -= 1;
        sum = mul_add::<T, FMA>(sum, x, T::of(coefficients[k]));
    }
    sum
}

/// Adding this rounds a small number to an integer, which then sits in the sum's low bits.
#[inline(always)]
fn shift<T: Binary>() -> T {
    T::of(1.5 * (1u64 << T::FRACTION) as f64)
}

/// Limits `x` to `-bound..=bound`, keeping NaN.
#[inline(always)]
fn limit<T: Binary>(x: T, bound: f64) -> T {
    let x = if x > T::of(bound) { T::of(bound) } else { x };
    if x < T::of(-bound) { T::of(-bound) } else { x }
}

/// `exp(r) - 1`, for `|r| <= ln(2) / 2`.
#[inline(always)]
fn exp_m1_near_zero<T: Binary, const FMA: bool>(r: T) -> T {
    mul_add::<T, FMA>(r * r, polynomial::<T, FMA>(r, &EXP[..T::EXP_TERMS]), r)
}

/// The integer `n` and the `p` for which `exp(x) = (1 + p) * 2^n`.
#[inline(always)]
fn exp_parts<T: Binary, const FMA: bool>(x: T) -> (T, T) {
    let n = mul_add::<T, FMA>(x, T::of(LOG2_E), shift()) - shift();
    let r = mul_add::<T, FMA>(n, T::of(-T::LN_2[0]), x);
    (n, exp_m1_near_zero::<T, FMA>(mul_add::<T, FMA>(n, T::of(-T::LN_2[1]), r)))
}

/// `(1 + p) * 2^n`, in two steps so that subnormal and infinite results come out right.
#[inline(always)]
fn scale<T: Binary, const FMA: bool>(p: T, n: T) -> T {
    let first = mul_add::<T, FMA>(n, T::of(0.5), shift());
    let second = n - (first - shift()) + shift();
    let power = T::two_to(first);
    mul_add::<T, FMA>(p, power, power) * T::two_to(second)
}

#[inline(always)]
pub fn exp<T: Binary, const FMA: bool>(x: T) -> T {
    let (n, p) = exp_parts::<T, FMA>(limit(x, T::BIAS as f64));
    scale::<T, FMA>(p, n)
}

#[inline(always)]
pub fn exp2<T: Binary, const FMA: bool>(x: T) -> T {
    let x = limit(x, 1.5 * T::BIAS as f64);
    let n = x + shift() - shift();
    scale::<T, FMA>(exp_m1_near_zero::<T, FMA>((x - n) * T::of(LN_2)), n)
}

#[inline(always)]
pub fn sigmoid<T: Binary, const FMA: bool>(x: T) -> T {
    let small = exp::<T, FMA>(-x.abs());
    (if x < T::zero() { small } else { T::one() }) / (T::one() + small)
}

#[inline(always)]
pub fn tanh<T: Binary, const FMA: bool>(x: T) -> T {
    let size = limit(x.abs(), 20.0);
    let (n, p) = exp_parts::<T, FMA>(size + size);
    let power = T::two_to(n + shift());
    let exp_m1 = mul_add::<T, FMA>(p, power, power - T::one());
    (exp_m1 / (exp_m1 + T::of(2.0))).copysign(x)
}

#[inline(always)]
pub fn ln<T: Binary, const FMA: bool>(x: T) -> T {
    let subnormal = x < T::min_positive_value();
    let (m, e) = if subnormal { x * T::of((1u64 << 60) as f64) } else { x }.split();
    let e = if subnormal { e - T::of(60.0) } else { e };
    // ln(1 + f) = 2 atanh(s), arranged as f minus a small correction.
    let f = m - T::one();
    let s = f / (f + T::of(2.0));
    let correction = s * mul_add::<T, FMA>(-s * s, polynomial::<T, FMA>(s * s, &ATANH[..T::LN_TERMS]), f);
    let low = f + mul_add::<T, FMA>(e, T::of(T::LN_2[1]), -correction);
    let result = mul_add::<T, FMA>(e, T::of(T::LN_2[0]), low);
    let result = if x < T::infinity() { result } else { x };
    let result = if x == T::zero() { T::neg_infinity() } else { result };
    if x < T::zero() { T::nan() } else { result }
}

/// `sin(x + quarters * π/2)`, for `|x| <= MAX_ANGLE`.
#[inline(always)]
fn sin_turned<T: Binary, const FMA: bool>(x: T, quarters: u32) -> T {
    // π/2 in pieces of 33 bits, whose products with `n` are exact.
    const PIECES: [f64; 4] =
        [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];
    let shifted = mul_add::<f64, FMA>(x.wide(), FRAC_2_PI, shift());
    let n = shifted - shift::<f64>();
    let first = mul_add::<f64, FMA>(n, -PIECES[0], x.wide());
    let r = T::of(if T::FRACTION < 32 {
        mul_add::<f64, FMA>(n, -(PIECES[1] + PIECES[2]), first)
    } else {
        let second = first - n * PIECES[1];
        let lost = (first - second) - n * PIECES[1];
        (second - n * PIECES[2]) + (lost - n * PIECES[3])
    });
    let square = r * r;
    let sine = mul_add::<T, FMA>(-r * square, polynomial::<T, FMA>(square, &SIN[..T::TRIG_TERMS]), r);
    let rest = mul_add::<T, FMA>(square, polynomial::<T, FMA>(square, &COS[..T::TRIG_TERMS]), T::of(-0.5));
    let cosine = mul_add::<T, FMA>(square, rest, T::one());
    let quadrant = (shifted.to_bits() as u32).wrapping_add(quarters);
    let value = if quadrant & 1 == 0 { sine } else { cosine };
    if quadrant & 2 == 0 { value } else { -value }
}

#[inline(always)]
pub fn sin<T: Binary, const FMA: bool>(x: T) -> T {
    let value = sin_turned::<T, FMA>(x, 0);
    if x == T::zero() { x } else { value }
}

#[inline(always)]
pub fn cos<T: Binary, const FMA: bool>(x: T) -> T {
    sin_turned::<T, FMA>(x, 1)
}

#[inline(always)]
pub fn erf<T: Binary, const FMA: bool>(x: T) -> T {
    let size = limit(x.abs(), T::ERF_ONE);
    let near = mul_add::<T, FMA>(size, polynomial::<T, FMA>(size * size, T::ERF_NEAR), size);
    let rest = polynomial::<T, FMA>(size - T::of((1.0 + T::ERF_ONE) / 2.0), T::ERF_FAR);
    let (n, p) = exp_parts::<T, FMA>(mul_add::<T, FMA>(-size, size, rest));
    let far = mul_add::<T, FMA>(-T::two_to(n + shift()), T::one() + p, T::one());
    if size < T::one() { near } else { far }.copysign(x)
}

pub fn floor_mod<T: Binary>(x: T, divisor: T) -> T {
    match x % divisor {
        r if r == T::zero() => r.copysign(divisor),
        r if (r < T::zero()) != (divisor < T::zero()) => r + divisor,
        r => r,
    }
}

/// The quotient that goes with [`floor_mod`], which `(x / divisor).floor()` is not.
pub fn floor_div<T: Binary>(x: T, divisor: T) -> T {
    if divisor == T::zero() {
        return x / divisor;
    }
    let r = x % divisor;
    let overshot = r != T::zero() && (r < T::zero()) != (divisor < T::zero());
    match (x - r) / divisor - if overshot { T::one() } else { T::zero() } {
        q if q == T::zero() => q.copysign(x / divisor),
        q if q - q.floor() > T::of(0.5) => q.floor() + T::one(),
        q => q.floor(),
    }
}

/// Converts to `f32`, making the last bit 1 if anything was lost.
#[inline(always)]
pub fn narrow_float(x: f64) -> f32 {
    let nearest = x as f32;
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(toward_zero | u32::from(f64::from(nearest) != x))
}

/// Like [`narrow_float`].
#[inline(always)]
pub fn narrow_integer(x: u64) -> f32 {
    let dropped = 40u32.saturating_sub(x.leading_zeros());
    let kept = x >> dropped;
    ((kept | u64::from(kept << dropped != x)) << dropped) as f32
}
