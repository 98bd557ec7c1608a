//! The table of elementwise operations.
//!
//! A row gives the variant of [`Op`](super::Op), its name and signature, and one definition for each
//! class of types: a Rust expression for the host and OpenCL C text for devices. A row with
//! `[Bound: arguments => "result"]` also becomes a method of `NdArray<T>` and `Expr<T>` for
//! `T: Bound`, with that example as its doctest.
//!
//! | Class | Types |
//! |---|---|
//! | `float` | `f32`, `f64` |
//! | `signed`, `unsigned`, `int` | the integers |
//! | `bits` | integers and `bool`, for definitions that ignore the sign; the host sees them as unsigned |
//! | `long` | `u64` |
//! | `bool` | `bool`, seen as a byte |
//!
//! Half and complex types need no definitions: `ir::Code` rewrites their operations into these.
//! In OpenCL text, `T` is the type, `BITS` its width, `U` its unsigned twin, and `W` is `U` but at
//! least 32 bits wide, in which arithmetic wraps. A float has `FRACTION_BITS`, and `BIAS` in its exponent.
//! Text with a `return` is a whole function body.
//!
//! A math function has one definition for all back ends instead: `= function`, from [`math`](super::math).
//! A trailing `if test => other` names the function for the rare arguments that the first cannot handle.

/// Passes every row to the macro `$expand`.
macro_rules! operation_table {
    ($expand:ident) => { $expand! {
        // Operators

        Add = add(x: T, y: T) -> T {
            float: x + y, "x + y";
            bits: x.wrapping_add(y), "(W)x + (W)y";
        }
        Sub = sub(x: T, y: T) -> T {
            float: x - y, "x - y";
            bits: x.wrapping_sub(y), "(W)x - (W)y";
        }
        Mul = mul(x: T, y: T) -> T {
            float: x * y, "x * y";
            bits: x.wrapping_mul(y), "(W)x * (W)y";
        }
        Div = div(x: T, y: T) -> T {
            float: x / y, "x / y";
            signed: if y == 0 { 0 } else { x.wrapping_div(y) }, "y == 0 ? 0 : y == -1 ? (T)-(W)x : x / y";
            unsigned: x.checked_div(y).unwrap_or(0), "y == 0 ? 0 : x / y";
        }
        Rem = rem(x: T, y: T) -> T {
            float: x % y, "T r; REMAINDER(r, x, y); return r;";
            signed: x.checked_rem(y).unwrap_or(0), "y == 0 || y == -1 ? 0 : x % y";
            unsigned: x.checked_rem(y).unwrap_or(0), "y == 0 ? 0 : x % y";
        }
        Neg = neg(x: T) -> T {
            float: -x, "-x";
            bits: x.wrapping_neg(), "-(W)x";
        }
        Not = not(x: T) -> T {
            bool: x ^ 1, "x ^ 1";
            bits: !x, "~x";
        }
        And = bitand(x: T, y: T) -> T { bits: x & y, "x & y"; }
        Or = bitor(x: T, y: T) -> T { bits: x | y, "x | y"; }
        Xor = bitxor(x: T, y: T) -> T { bits: x ^ y, "x ^ y"; }
        Shl = shl(x: T, y: T) -> T {
            bits: if y < T::BITS as T { x << y } else { 0 }, "(U)y < BITS ? (W)x << y : 0";
        }
        Shr = shr(x: T, y: T) -> T {
            signed: x >> y.cast_unsigned().min(T::BITS as U - 1), "x >> min((W)(U)y, (W)(BITS - 1))";
            unsigned: if y < T::BITS as T { x >> y } else { 0 }, "y < BITS ? x >> y : 0";
        }

        // Comparisons

        /// Whether the elements are equal.
        Equal = equal(x: T, other: T) -> bool [Element: 2, 2 => "true"] {
            float: x == other, "x == other";
            bits: x == other, "x == other";
        }
        /// Whether the elements differ. NaN differs from everything.
        NotEqual = not_equal(x: T, other: T) -> bool [Element: 2, 2 => "false"] {
            float: x != other, "x != other";
            bits: x != other, "x != other";
        }
        /// Whether `self < other`.
        Less = less(x: T, other: T) -> bool [Real: 1, 2 => "true"] {
            float: x < other, "x < other";
            int: x < other, "x < other";
        }
        /// Whether `self <= other`.
        LessEqual = less_equal(x: T, other: T) -> bool [Real: 2, 2 => "true"] {
            float: x <= other, "x <= other";
            int: x <= other, "x <= other";
        }
        /// Whether `self > other`.
        Greater = greater(x: T, other: T) -> bool [Real: 1, 2 => "false"] {
            float: x > other, "x > other";
            int: x > other, "x > other";
        }
        /// Whether `self >= other`.
        GreaterEqual = greater_equal(x: T, other: T) -> bool [Real: 2, 2 => "true"] {
            float: x >= other, "x >= other";
            int: x >= other, "x >= other";
        }
        /// The larger element, or NaN if either is NaN. Of two equal ones, the first.
        Maximum = maximum(x: T, other: T) -> T [Real: 1, 2 => "2"] {
            float: if (x >= other) | x.is_nan() { x } else { other }, "x >= other || x != x ? x : other";
            int: x.max(other), "max(x, other)";
        }
        /// The smaller element, or NaN if either is NaN. Of two equal ones, the first.
        Minimum = minimum(x: T, other: T) -> T [Real: 1, 2 => "1"] {
            float: if (x <= other) | x.is_nan() { x } else { other }, "x <= other || x != x ? x : other";
            int: x.min(other), "min(x, other)";
        }

        // Integers and floats

        /// The absolute value. The most negative integer wraps to itself.
        Abs = abs(x: T) -> T [Real: -3 => "3"] {
            float: x.abs(), "fabs(x)";
            signed: x.wrapping_abs(), "x < 0 ? -(W)x : (W)x";
            unsigned: x, "x";
        }
        /// The sign, as in Rust: 0 for the integer 0, but 1 for `0.0` and -1 for `-0.0`.
        Signum = signum(x: T) -> T [Real: -3 => "-1"] {
            float: x.signum(), "x != x ? x : copysign((T)1, x)";
            signed: x.signum(), "(x > 0) - (x < 0)";
            unsigned: x.min(1), "x > 0";
        }
        /// The quotient rounded down: NumPy's `//`. An integer divided by 0 gives 0.
        FloorDiv = floor_div(x: T, divisor: T) -> T [Real: -9, 4 => "-3"] {
            float: rounding::floor_div(x, divisor),
                "if (divisor == 0) return x / divisor;
                 T r; REMAINDER(r, x, divisor); T q = (x - r) / divisor;
                 if (r != 0 && (r < 0) != (divisor < 0)) q -= 1;
                 if (q == 0) return copysign((T)0, x / divisor);
                 return q - floor(q) > 0.5f ? floor(q) + 1 : floor(q);";
            signed: match x.checked_rem(divisor) {
                    Some(r) => x / divisor - T::from(r != 0 && (r < 0) != (divisor < 0)),
                    None => x.wrapping_mul(divisor),
                },
                "if (divisor == 0 || divisor == -1) return (W)x * (W)divisor;
                 T r = x % divisor;
                 return x / divisor - (r != 0 && (r < 0) != (divisor < 0));";
            unsigned: x.checked_div(divisor).unwrap_or(0), "divisor == 0 ? 0 : x / divisor";
        }
        /// The remainder with the divisor's sign: NumPy's `%`. An integer modulo 0 gives 0.
        FloorMod = floor_mod(x: T, divisor: T) -> T [Real: -9, 4 => "3"] {
            float: rounding::floor_mod(x, divisor),
                "T r; REMAINDER(r, x, divisor);
                 return r == 0 ? copysign((T)0, divisor) : (r < 0) != (divisor < 0) ? r + divisor : r;";
            signed: x.checked_rem(divisor)
                    .map_or(0, |r| if r != 0 && (r < 0) != (divisor < 0) { r + divisor } else { r }),
                "T r = divisor == 0 || divisor == -1 ? 0 : x % divisor;
                 return r != 0 && (r < 0) != (divisor < 0) ? r + divisor : r;";
            unsigned: x.checked_rem(divisor).unwrap_or(0), "divisor == 0 ? 0 : x % divisor";
        }
        /// The quotient that leaves a remainder of at least 0. An integer divided by 0 gives 0.
        DivEuclid = div_euclid(x: T, divisor: T) -> T [Real: -9, -4 => "3"] {
            float: x.div_euclid(divisor),
                "T q = trunc(x / divisor);
                 T r; REMAINDER(r, x, divisor);
                 return r < 0 ? (divisor > 0 ? q - 1 : q + 1) : q;";
            signed: if divisor == 0 { 0 } else { x.wrapping_div_euclid(divisor) },
                "if (divisor == 0 || divisor == -1) return (W)x * (W)divisor;
                 return x / divisor - (x % divisor < 0 ? (divisor > 0 ? 1 : -1) : 0);";
            unsigned: x.checked_div(divisor).unwrap_or(0), "divisor == 0 ? 0 : x / divisor";
        }
        /// The least remainder that is at least 0. An integer modulo 0 gives 0.
        RemEuclid = rem_euclid(x: T, divisor: T) -> T [Real: -9, -4 => "3"] {
            float: x.rem_euclid(divisor), "T r; REMAINDER(r, x, divisor); return r < 0 ? r + fabs(divisor) : r;";
            signed: x.checked_rem_euclid(divisor).unwrap_or(0),
                "T r = divisor == 0 || divisor == -1 ? 0 : x % divisor;
                 return r >= 0 ? (W)r : divisor < 0 ? (W)r - (W)divisor : (W)r + (W)divisor;";
            unsigned: x.checked_rem(divisor).unwrap_or(0), "divisor == 0 ? 0 : x % divisor";
        }

        // Integers

        /// Raises to a power, exactly, wrapping on overflow.
        Pow = pow(x: T, exponent: u32) -> T [Integer: 3, 4 => "81"] {
            bits: x.wrapping_pow(exponent),
                "W power = 1, base = x;
                 for (; exponent; exponent >>= 1, base *= base) if (exponent & 1) power *= base;
                 return power;";
        }
        /// Adds, stopping at the type's bounds.
        SaturatingAdd = saturating_add(x: T, other: T) -> T [Integer: 200u8, 100 => "255"] {
            int: x.saturating_add(other), "add_sat(x, other)";
        }
        /// Subtracts, stopping at the type's bounds.
        SaturatingSub = saturating_sub(x: T, other: T) -> T [Integer: 1u8, 2 => "0"] {
            int: x.saturating_sub(other), "sub_sat(x, other)";
        }
        /// Multiplies, stopping at the type's bounds.
        SaturatingMul = saturating_mul(x: T, other: T) -> T [Integer: 100i8, -2 => "-128"] {
            signed: x.saturating_mul(other),
                "T low = (W)x * (W)other, high = mul_hi(x, other);
                 W largest = ((W)1 << (BITS - 1)) - 1;
                 return high == low >> (BITS - 1) ? (W)low : high < 0 ? ~largest : largest;";
            unsigned: x.saturating_mul(other), "mul_hi(x, other) ? ~(W)0 : (W)x * (W)other";
        }
        /// The number of bits that are 1.
        CountOnes = count_ones(x: T) -> u32 [Integer: 0b1011u8 => "3"] {
            bits: x.count_ones(), "popcount((W)(U)x)";
        }
        /// The number of bits that are 0.
        CountZeros = count_zeros(x: T) -> u32 [Integer: 0b1011u8 => "5"] {
            bits: x.count_zeros(), "popcount((W)(U)~x)";
        }
        /// The number of 0 bits above the highest 1.
        LeadingZeros = leading_zeros(x: T) -> u32 [Integer: 0b1011u8 => "4"] {
            bits: x.leading_zeros(), "clz((W)(U)x) - (8 * sizeof(W) - BITS)";
        }
        /// The number of 0 bits below the lowest 1.
        TrailingZeros = trailing_zeros(x: T) -> u32 [Integer: 0b1000u8 => "3"] {
            bits: x.trailing_zeros(), "popcount((W)(U)(~(W)x & ((W)x - 1)))";
        }
        /// The number of 1 bits above the highest 0.
        LeadingOnes = leading_ones(x: T) -> u32 [Integer: 0xE1u8 => "3"] {
            bits: x.leading_ones(), "clz((W)(U)~x) - (8 * sizeof(W) - BITS)";
        }
        /// The number of 1 bits below the lowest 0.
        TrailingOnes = trailing_ones(x: T) -> u32 [Integer: 0b1011u8 => "2"] {
            bits: x.trailing_ones(), "popcount((W)(U)((W)x & (~(W)x - 1)))";
        }
        /// Shifts left, bringing the bits that fall off back in on the right.
        RotateLeft = rotate_left(x: T, n: u32) -> T [Integer: 0x81u8, 1 => "3"] {
            bits: x.rotate_left(n), "(W)(U)x << (n % BITS) | (W)(U)x >> (-n % BITS)";
        }
        /// Shifts right, bringing the bits that fall off back in on the left.
        RotateRight = rotate_right(x: T, n: u32) -> T [Integer: 3u8, 1 => "129"] {
            bits: x.rotate_right(n), "(W)(U)x >> (n % BITS) | (W)(U)x << (-n % BITS)";
        }
        /// Reverses the order of the bytes.
        SwapBytes = swap_bytes(x: T) -> T [Integer: 1u16 => "256"] {
            bits: x.swap_bytes(),
                "W r = 0; for (int k = 0; k < BITS; k += 8) r = r << 8 | ((W)x >> k & 255); return r;";
        }
        /// Reverses the order of the bits.
        ReverseBits = reverse_bits(x: T) -> T [Integer: 1u8 => "128"] {
            bits: x.reverse_bits(),
                "W r = 0; for (int k = 0; k < BITS; k++) r = r << 1 | ((W)x >> k & 1); return r;";
        }
        /// Whether the element is above 0.
        IsPositive = is_positive(x: T) -> bool [Integer: 0 => "false"] { int: x > 0, "x > 0"; }
        /// Whether the element is below 0.
        IsNegative = is_negative(x: T) -> bool [Integer: -1 => "true"] {
            signed: x < 0, "x < 0";
            unsigned: false, "0";
        }

        // Floats: exact operations

        /// Rounds down.
        Floor = floor(x: T) -> T [Float: -1.5 => "-2.00000"] { float: x.floor(), "floor(x)"; }
        /// Rounds up.
        Ceil = ceil(x: T) -> T [Float: -1.5 => "-1.00000"] { float: x.ceil(), "ceil(x)"; }
        /// Rounds to the nearest whole number, halves away from zero.
        Round = round(x: T) -> T [Float: 2.5 => "3.00000"] {
            float: x.round(), "T whole = trunc(x); return fabs(x - whole) >= 0.5f ? whole + copysign((T)1, x) : whole;";
        }
        /// Rounds to the nearest whole number, halves to the even one: NumPy's `round`.
        RoundTiesEven = round_ties_even(x: T) -> T [Float: 2.5 => "2.00000"] {
            float: x.round_ties_even(), "rint(x)";
        }
        /// Rounds towards zero.
        Trunc = trunc(x: T) -> T [Float: -1.5 => "-1.00000"] { float: x.trunc(), "trunc(x)"; }
        /// What is left after [`trunc`](Self::trunc).
        Fract = fract(x: T) -> T [Float: -1.5 => "-0.50000"] { float: x - x.trunc(), "x - trunc(x)"; }
        /// The magnitude of `self` with the sign of `sign`.
        Copysign = copysign(x: T, sign: T) -> T [Float: 2.0, -1.0 => "-2.00000"] {
            // Mesa 22 miscompiles a choice between `x` and the built-in `copysign` of it.
            float: x.copysign(sign),
                "union { T number; U bits; } a = {x}, b = {sign};
                 a.bits ^= (a.bits ^ b.bits) & (U)1 << (BITS - 1);
                 return a.number;";
        }
        /// The next number of this type in the direction of `toward`.
        NextAfter = nextafter(x: T, toward: T) -> T [Float: 1e7f32, 0.0 => "9999999.00000"] {
            float: Libm::<T>::nextafter(x, toward), "nextafter(x, toward)";
        }
        /// `self * factor + term`, rounded once.
        MulAdd = mul_add(x: T, factor: T, term: T) -> T [Float: 2.0, 3.0, 1.0 => "7.00000"] {
            // Emulations of `fma` get the sign wrong when they add zeros.
            float: x.mul_add(factor, term),
                "!HAS_FMA && (x == 0 || factor == 0) ? x * factor + term : fma(x, factor, term)";
        }
        /// `1 / self`.
        Recip = recip(x: T) -> T [Inexact: 4.0 => "0.25000"] { float: 1.0 / x, "1 / x"; }
        /// The square root.
        Sqrt = sqrt(x: T) -> T [Inexact: 2.0 => "1.41421"] { float: x.sqrt(), "sqrt(x)"; }
        /// Converts radians to degrees.
        ToDegrees = to_degrees(x: T) -> T [Float: 1.0 => "57.29578"] {
            float: x.to_degrees(), "x * LITERAL(57.295779513082323)";
        }
        /// Converts degrees to radians.
        ToRadians = to_radians(x: T) -> T [Float: 180.0 => "3.14159"] {
            float: x.to_radians(), "x * LITERAL(0.017453292519943295)";
        }
        /// Whether the element, or either part of it, is NaN.
        IsNan = is_nan(x: T) -> bool [Inexact: f32::NAN => "true"] { float: x.is_nan(), "x != x"; }
        /// Whether the element, or either part of it, is infinite, and no part is NaN.
        IsInfinite = is_infinite(x: T) -> bool [Inexact: f32::INFINITY => "true"] {
            float: x.is_infinite(), "fabs(x) == INFINITY";
        }
        /// Whether the element is neither infinite nor NaN.
        IsFinite = is_finite(x: T) -> bool [Inexact: f32::NAN => "false"] {
            float: x.is_finite(), "fabs(x) < INFINITY";
        }
        /// Whether the sign bit is clear.
        IsSignPositive = is_sign_positive(x: T) -> bool [Float: 0.0 => "true"] {
            float: x.is_sign_positive(), "copysign((T)1, x) > 0";
        }
        /// Whether the sign bit is set, as it is in `-0.0`.
        IsSignNegative = is_sign_negative(x: T) -> bool [Float: -0.0 => "true"] {
            float: x.is_sign_negative(), "copysign((T)1, x) < 0";
        }

        // Used by products that keep mantissa and exponent apart; see `binary.rs`

        Exponent = exponent(x: T) -> i32 {
            float: binary::FloatParts::exponent(x),
                "const bool is_tiny = fabs(x) < 0x1p-100f;
                 union { T number; U bits; } y = {is_tiny ? x * 0x1p64f : x};
                 return (int)(y.bits >> FRACTION_BITS & 2 * BIAS + 1) - (is_tiny ? BIAS + 64 : BIAS);";
        }
        Mantissa = mantissa(x: T) -> T {
            float: binary::FloatParts::mantissa(x),
                "union { T number; U bits; } y = {fabs(x) < 0x1p-100f ? x * 0x1p64f : x};
                 y.bits = (y.bits | (U)BIAS << FRACTION_BITS) & ~((U)1 << (BITS - 2));
                 return x != 0 && fabs(x) < INFINITY ? y.number : x;";
        }
        Scale = scale(x: T, n: i32) -> T {
            float: binary::FloatParts::scale(x, n),
                "const int all = clamp(n, 2 - 2 * BIAS, 2 * BIAS), some = all / 2;
                 union { U bits; T number; } a = {(U)(some + BIAS) << FRACTION_BITS};
                 union { U bits; T number; } b = {(U)(all - some + BIAS) << FRACTION_BITS};
                 return x * a.number * b.number;";
        }

        // Floats: approximate operations

        Cube = cube(x: T) -> T { float: x * x * x, "x * x * x"; }
        Fourth = fourth(x: T) -> T { float: (x * x) * (x * x), "(x * x) * (x * x)"; }
        Powi = powi(x: T, n: i32) -> T { = math::powi; }
        /// Raises to a power.
        Powf = powf(x: T, exponent: T) -> T [Float: 9.0, 0.5 => "3.00000"] { = math::powf; }
        /// The cube root.
        Cbrt = cbrt(x: T) -> T [Float: -8.0 => "-2.00000"] { = math::cbrt; }
        /// `sqrt(self² + other²)`, without overflow on the way.
        Hypot = hypot(x: T, other: T) -> T [Float: 3.0, 4.0 => "5.00000"] { = math::hypot; }
        /// `e` to the power `self`.
        Exp = exp(x: T) -> T [Inexact: 1.0 => "2.71828"] { = math::exp; }
        /// 2 to the power `self`.
        Exp2 = exp2(x: T) -> T [Inexact: 3.0 => "8.00000"] { = math::exp2; }
        /// `exp(self) - 1`, accurate near 0.
        ExpM1 = exp_m1(x: T) -> T [Float: 1.0 => "1.71828"] { = math::exp_m1; }
        /// The natural logarithm.
        Ln = ln(x: T) -> T [Inexact: 2.0 => "0.69315"] { = math::ln; }
        /// The logarithm to base 2.
        Log2 = log2(x: T) -> T [Inexact: 8.0 => "3.00000"] { = math::log2; }
        /// The logarithm to base 10.
        Log10 = log10(x: T) -> T [Inexact: 100.0 => "2.00000"] { = math::log10; }
        /// The logarithm to any base, which is `self.ln() / base.ln()` without the roundings on the way.
        Log = log(x: T, base: T) -> T [Float: 81.0, 3.0 => "4.00000"] { = math::log; }
        /// `ln(1 + self)`, accurate near 0.
        Ln1p = ln_1p(x: T) -> T [Float: 1.0 => "0.69315"] { = math::ln_1p; }
        /// `ln(exp(self) + exp(other))`, without overflow on the way.
        LogAddExp = logaddexp(x: T, other: T) -> T [Float: 1000.0, 1000.0 => "1000.69315"] {
            = math::logaddexp;
        }
        /// The sine, of radians.
        Sin = sin(x: T) -> T [Inexact: 0.5 => "0.47943"] {
            = math::sin, if math::is_huge_angle => math::sin_of_huge;
        }
        /// The cosine, of radians.
        Cos = cos(x: T) -> T [Inexact: 0.5 => "0.87758"] {
            = math::cos, if math::is_huge_angle => math::cos_of_huge;
        }
        /// The tangent, of radians.
        Tan = tan(x: T) -> T [Inexact: 0.5 => "0.54630"] {
            = math::tan, if math::is_huge_angle => math::tan_of_huge;
        }
        /// The inverse sine.
        Asin = asin(x: T) -> T [Inexact: 0.5 => "0.52360"] { = math::asin; }
        /// The inverse cosine.
        Acos = acos(x: T) -> T [Inexact: 0.5 => "1.04720"] { = math::acos; }
        /// The inverse tangent.
        Atan = atan(x: T) -> T [Inexact: 0.5 => "0.46365"] { = math::atan; }
        /// The angle of the point `(other, self)`, from -π to π.
        Atan2 = atan2(x: T, other: T) -> T [Float: 1.0, -1.0 => "2.35619"] { = math::atan2; }
        /// The hyperbolic sine.
        Sinh = sinh(x: T) -> T [Inexact: 0.5 => "0.52110"] { = math::sinh; }
        /// The hyperbolic cosine.
        Cosh = cosh(x: T) -> T [Inexact: 0.5 => "1.12763"] { = math::cosh; }
        /// The hyperbolic tangent.
        Tanh = tanh(x: T) -> T [Inexact: 0.5 => "0.46212"] { = math::tanh; }
        /// The inverse hyperbolic sine.
        Asinh = asinh(x: T) -> T [Inexact: 0.5 => "0.48121"] { = math::asinh; }
        /// The inverse hyperbolic cosine.
        Acosh = acosh(x: T) -> T [Inexact: 2.0 => "1.31696"] { = math::acosh; }
        /// The inverse hyperbolic tangent.
        Atanh = atanh(x: T) -> T [Inexact: 0.5 => "0.54931"] { = math::atanh; }
        /// The error function.
        Erf = erf(x: T) -> T [Float: 0.5 => "0.52050"] { = math::erf; }
        /// `1 - erf(self)`, which stays accurate where that is near zero.
        Erfc = erfc(x: T) -> T [Float: 0.5 => "0.47950"] { = math::erfc; }
        /// The natural logarithm of the absolute value of the gamma function.
        LnGamma = ln_gamma(x: T) -> T [Float: 5.0 => "3.17805"] {
            = math::ln_gamma, if math::is_negative => math::ln_gamma_of_negative;
        }
        /// The logistic function, `1 / (1 + exp(-self))`.
        Sigmoid = sigmoid(x: T) -> T [Float: 0.5 => "0.62246"] { = math::sigmoid; }

        // Used by random arrays; see `random.rs`

        BoxMuller = box_muller(size: T, turn: T) -> T { = math::box_muller; }
        MulHigh = mul_high(x: T, y: T) -> T { long: ((u128::from(x) * u128::from(y)) >> 64) as T, "mul_hi(x, y)"; }
        Philox = philox(index: T, stream: T, key: T) -> T {
            long: random::philox(index, stream, key),
                "uint a = index >> 1, b = index >> 33, c = stream, d = stream >> 32;
                 EACH(round, 10) {
                     const uint p = a, q = c;
                     a = mul_hi(q, 0xCD9E8D57u) ^ b ^ ((uint)key + round * 0x9E3779B9u);
                     c = mul_hi(p, 0xD2511F53u) ^ d ^ ((uint)(key >> 32) + round * 0xBB67AE85u);
                     b = q * 0xCD9E8D57u; d = p * 0xD2511F53u;
                 }
                 return index & 1 ? upsample(d, c) : upsample(b, a);";
        }
        Shuffle = shuffle(x: T, n: T, key: T) -> T {
            long: random::shuffle(x, n, key),
                "const uint bits = max(64 - (uint)clz(n - 1), 8u);
                 for (bool is_moving = x < n; is_moving; is_moving = x >= n) for (T round = 1; round <= 12; round++) {
                     const uint left = round & 1 ? bits / 2 : bits - bits / 2, right = bits - left;
                     const T kept = x & (((T)1 << right) - 1);
                     T hash = (kept | round << 32) * 0x9E3779B97F4A7C15ul ^ key;
                     hash = (hash ^ hash >> 32) * 0xBF58476D1CE4E5B9ul;
                     x = kept << left | (((x >> right) + (hash >> 32)) & (((T)1 << left) - 1));
                 }
                 return x;";
        }
    } };
}

pub(crate) use operation_table;
