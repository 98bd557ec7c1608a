//! The elementwise methods, written once for both [`NdArray`] and [`Expr`].

use num_complex::Complex;

use crate::array::{Element, Expr, Float, Inexact, Integer, NdArray, Operand, Real};
use crate::op::{Op, operation_table};

/// The parts of a method that differ between `NdArray` and `Expr`.
macro_rules! flavour {
    (NdArray, erase $value:expr, $ty:ty) => {
        Operand::<$ty>::argument(&$value)
    };
    (Expr, erase $value:expr, $ty:ty) => {
        Into::<Expr<$ty>>::into($value).term()
    };
    (NdArray, call $first:expr, $call:expr) => {
        concat!("let y = array![", $first, "].", $call, ";")
    };
    (Expr, call $first:expr, $call:expr) => {
        concat!("let y = array![", $first, "].mapv(|x| x.", $call, ");")
    };
}

/// Defines a method with its doctest. Parameters before the semicolon take any operand of their type.
macro_rules! method {
    (
        $Self:ident $(#[$doc:meta])* [$first:expr, $call:expr => $shown:literal]
        fn $name:ident$(<$U:ident>)?($this:ident $(, $operand:ident: $ty:ty)* $(; $plain:ident: $plain_ty:ty)?) -> $out:ty $body:block
    ) => {
        method!(@ $Self
            [
                $(#[$doc])*
                #[doc = ""]
                #[doc = "```"]
                #[doc = "# use ndfuse::{Complex, prelude::*};"]
                #[doc = flavour!($Self, call $first, $call)]
                #[doc = concat!("assert_eq!(format!(\"{y:.5}\"), \"[", $shown, "]\");")]
                #[doc = "```"]
                #[must_use]
                #[track_caller]
                #[allow(clippy::should_implement_trait, clippy::wrong_self_convention)]
            ]
            $name [$($U: Element)?] $this [$($operand: $ty),*] [$($plain: $plain_ty)?] $out, $body
        );
    };
    (@ NdArray [$($meta:tt)*] $name:ident [$($generic:tt)*] $this:ident [$($operand:ident: $ty:ty),*] [$($plain:tt)*] $out:ty, $body:block) => {
        $($meta)*
        pub fn $name<$($generic)*>(&self, $($operand: impl Operand<$ty>,)* $($plain)*) -> NdArray<$out> {
            let $this = self;
            $body
        }
    };
    (@ Expr [$($meta:tt)*] $name:ident [$($generic:tt)*] $this:ident [$($operand:ident: $ty:ty),*] [$($plain:tt)*] $out:ty, $body:block) => {
        $($meta)*
        pub fn $name<$($generic)*>(self, $($operand: impl Into<Expr<$ty>>,)* $($plain)*) -> Expr<$out> {
            let $this = self;
            $body
        }
    };
}

/// Applies an operation to operands with the given element types.
macro_rules! apply {
    (NdArray, $op:path as $name:literal, $($value:expr => $ty:ty),+) => {
        NdArray::apply_as($name, $op, &[$(flavour!(NdArray, erase $value, $ty)),+])
    };
    (Expr, $op:path as $name:literal, $($value:expr => $ty:ty),+) => { apply!(Expr, $op, $($value => $ty),+) };
    ($Self:ident, $op:expr, $($value:expr => $ty:ty),+) => { $Self::apply($op, &[$(flavour!($Self, erase $value, $ty)),+]) };
}

macro_rules! table_row {
    ($Self:ident $(#[$doc:meta])* $op:ident $name:ident $parameters:tt $out:ident) => {};
    (
        $Self:ident $(#[$doc:meta])* $op:ident $name:ident($x:ident: T $(, $arg:ident: $ty:ident)*) $out:ident
        [$bound:ident: $first:expr $(, $rest:expr)* => $shown:literal]
    ) => {
        impl<T: $bound> $Self<T> {
            method! { $Self
                $(#[$doc])*
                [stringify!($first), concat!(stringify!($name), "(", stringify!($($rest),*), ")") => $shown]
                fn $name(x $(, $arg: $ty)*) -> $out { apply!($Self, Op::$op, x => T $(, $arg => $ty)*) }
            }
        }
    };
}

macro_rules! table_methods {
    ($(
        $(#[$doc:meta])* $op:ident = $name:ident $parameters:tt -> $out:ident $([$($method:tt)*])? { $($definitions:tt)* }
    )*) => {$(
        table_row!(NdArray $(#[$doc])* $op $name $parameters $out $([$($method)*])?);
        table_row!(Expr $(#[$doc])* $op $name $parameters $out $([$($method)*])?);
    )*};
}

operation_table!(table_methods);

/// Defines the methods that do not come from a single row of the operation table.
macro_rules! other_methods {
    ($($Self:ident)*) => {$(
        impl<T: Element> $Self<T> {
            method! { $Self
                /// Converts the elements as Rust's `as` does: floats to integers saturate, and NaN gives 0.
                /// To `bool`, anything but zero is true. From complex to real, the real part is kept.
                #[doc(alias = "astype")]
                ["300.7", "cast::<u8>()" => "255"]
                fn cast<U>(x) -> U { apply!($Self, Op::Cast, x => T) }
            }
        }

        impl $Self<bool> {
            method! { $Self
                /// Takes `yes` where this is true and `no` elsewhere: NumPy's `where`. Both are computed.
                #[doc(alias = "where")]
                ["false", "if_else(1, 2)" => "2"]
                fn if_else<U>(mask, yes: U, no: U) -> U { apply!($Self, Op::Select, mask => bool, yes => U, no => U) }
            }
        }

        impl<T: Real> $Self<T> {
            method! { $Self
                /// Limits the elements to `low..=high`, keeping NaN. Where `low > high`, gives `high`.
                #[doc(alias = "clip")]
                ["7", "clamp(0, 5)" => "5"]
                fn clamp(x, low: T, high: T) -> T {
                    let raised: $Self<T> = apply!($Self, Op::Maximum as "clamp", x => T, low => T);
                    apply!($Self, Op::Minimum as "clamp", raised => T, high => T)
                }
            }
        }

        impl<T: Integer> $Self<T> {
            method! { $Self
                /// The same as `+`, which wraps.
                ["255u8", "wrapping_add(2)" => "1"]
                fn wrapping_add(x, other: T) -> T { apply!($Self, Op::Add as "wrapping_add", x => T, other => T) }
            }
            method! { $Self
                /// The same as `-`, which wraps.
                ["1u8", "wrapping_sub(2)" => "255"]
                fn wrapping_sub(x, other: T) -> T { apply!($Self, Op::Sub as "wrapping_sub", x => T, other => T) }
            }
            method! { $Self
                /// The same as `*`, which wraps.
                ["129u8", "wrapping_mul(2)" => "2"]
                fn wrapping_mul(x, other: T) -> T { apply!($Self, Op::Mul as "wrapping_mul", x => T, other => T) }
            }
            method! { $Self
                /// The same as unary `-`, which wraps.
                ["1u8", "wrapping_neg()" => "255"]
                fn wrapping_neg(x) -> T { -x }
            }
        }

        impl<T: Inexact> $Self<T> {
            method! { $Self
                /// Raises to an integer power. The exponents -1, 1, 2, 3 and 4 become plain arithmetic.
                ["2.0", "powi(-2)" => "0.25000"]
                fn powi(x; n: i32) -> T {
                    match n {
                        -1 => x.recip(),
                        1 => x.cast(),
                        2 => x * x,
                        _ if T::DTYPE.is_complex() => flavour_map!($Self, x, |z| power_by_squaring(z, n)),
                        3 => apply!($Self, Op::Cube, x => T),
                        4 => apply!($Self, Op::Fourth, x => T),
                        _ => apply!($Self, Op::Powi, x => T, n => i32),
                    }
                }
            }
        }

        impl<T: Float> $Self<T> {
            method! { $Self
                /// Whether the element is neither zero, subnormal, infinite nor NaN.
                ["1e-40f32", "is_normal()" => "false"]
                fn is_normal(x) -> bool { x.abs().greater_equal(T::min_positive_value()) & x.is_finite() }
            }
            method! { $Self
                /// Whether the element is too small for full precision, but not zero.
                ["1e-40f32", "is_subnormal()" => "true"]
                fn is_subnormal(x) -> bool { x.abs().less(T::min_positive_value()) & x.not_equal(T::zero()) }
            }
        }

        impl<T: Float> $Self<Complex<T>>
        where
            Complex<T>: Element,
        {
            method! { $Self
                /// The real part.
                ["Complex::new(3.0f32, 4.0)", "re()" => "3.00000"]
                fn re(z) -> T { apply!($Self, Op::Re, z => Complex<T>) }
            }
            method! { $Self
                /// The imaginary part.
                ["Complex::new(3.0f32, 4.0)", "im()" => "4.00000"]
                fn im(z) -> T { apply!($Self, Op::Im, z => Complex<T>) }
            }
            method! { $Self
                /// The magnitude.
                ["Complex::new(3.0f32, 4.0)", "abs()" => "5.00000"]
                fn abs(z) -> T { apply!($Self, Op::Abs, z => Complex<T>) }
            }
            method! { $Self
                /// The angle from the positive real axis, from -π to π.
                ["Complex::new(0.0f32, 4.0)", "arg()" => "1.57080"]
                fn arg(z) -> T { apply!($Self, Op::Arg, z => Complex<T>) }
            }
            method! { $Self
                /// The square of the magnitude.
                ["Complex::new(3.0f32, 4.0)", "norm_sqr()" => "25.00000"]
                fn norm_sqr(z) -> T { apply!($Self, Op::NormSqr, z => Complex<T>) }
            }
            method! { $Self
                /// The complex conjugate.
                ["Complex::new(3.0f32, 4.0)", "conj()" => "3.00000-4.00000i"]
                fn conj(z) -> Complex<T> { apply!($Self, Op::Conj, z => Complex<T>) }
            }
            method! { $Self
                /// Raises to a real power.
                ["Complex::new(3.0f64, 4.0)", "powf(0.5)" => "2.00000+1.00000i"]
                fn powf(z, exponent: T) -> Complex<T> { apply!($Self, Op::Powf, z => Complex<T>, exponent => T) }
            }
            method! { $Self
                /// Raises to a complex power.
                ["Complex::new(0.0f64, 1.0)", "powc(Complex::new(0.5, 1.0))" => "0.14699+0.14699i"]
                fn powc(z, exponent: Complex<T>) -> Complex<T> {
                    apply!($Self, Op::Powf as "powc", z => Complex<T>, exponent => Complex<T>)
                }
            }
        }
    )*};
}

macro_rules! flavour_map {
    (NdArray, $x:expr, $f:expr) => {
        $x.mapv($f)
    };
    (Expr, $x:expr, $f:expr) => {
        $f($x)
    };
}

other_methods!(NdArray Expr);

fn power_by_squaring<T: Inexact>(z: Expr<T>, n: i32) -> Expr<T> {
    let mut base = if n < 0 { z.recip() } else { z };
    let mut power = None;
    for bit in 0..u32::BITS - n.unsigned_abs().leading_zeros() {
        if n.unsigned_abs() >> bit & 1 == 1 {
            power = Some(power.map_or(base, |power| power * base));
        }
        base = base * base;
    }
    power.unwrap_or(T::one().into())
}

impl<T: Float> NdArray<T> {
    /// The sine and the cosine.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![0.0].sin_cos(), (array![0.0], array![1.0]));
    /// ```
    #[must_use]
    pub fn sin_cos(&self) -> (Self, Self) {
        (self.sin(), self.cos())
    }
}

impl<T: Float> Expr<T> {
    /// The sine and the cosine.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![0.0].mapv(|x| x.sin_cos().1), array![1.0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }
}

impl<T: Real> NdArray<T> {
    /// The sign as -1, 0 or 1, as in NumPy. Unlike [`signum`](Self::signum), it is 0 for both `0.0` and `-0.0`.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![-2.0, 0.0].sign(), ndfuse::array![-1.0, 0.0]);
    /// ```
    #[must_use]
    pub fn sign(&self) -> Self {
        self.mapv(|x| x.equal(T::zero()).if_else(T::zero(), x.signum()))
    }
}
