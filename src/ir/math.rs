//! Records the math functions as code, for back ends that cannot run Rust.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Shl, Shr, Sub};

use super::{Code, Function, Kind, Value};
use crate::dtype::DType;
use crate::op::math::{self, Arithmetic};
use crate::op::{Op, operation_table};

/// A math function in terms of exact operations.
pub(crate) struct MathFunction {
    pub common: Function,
    /// A test of the argument, and the function to use instead where it holds.
    pub rare: Option<[Function; 2]>,
}

thread_local! {
    /// The function being recorded. It is thread-local so that `From` can make a constant from a number alone.
    static CODE: RefCell<Code> = RefCell::default();
}

trait Typed: Copy {
    const DTYPE: DType;
}

macro_rules! typed {
    ($($T:ident $dtype:ident),*) => {$(
        impl Typed for $T {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

typed!(bool Bool, i32 I32, u32 U32, u64 U64, f32 F32, f64 F64);

/// A value in the function being recorded.
#[derive(Clone, Copy)]
struct Recorded<T>(Value, PhantomData<T>);

// The math functions are always inlined. If these methods were too, `definition` would take minutes to compile.
impl<T: Typed> Recorded<T> {
    #[inline(never)]
    fn of(kind: Kind) -> Self {
        Recorded(CODE.with_borrow_mut(|code| code.push(T::DTYPE, kind)), PhantomData)
    }

    #[inline(never)]
    fn apply(op: Op, args: &[Value]) -> Self {
        Recorded(CODE.with_borrow_mut(|code| code.primitive(op, T::DTYPE, args)), PhantomData)
    }

    /// Ends the recording, with this as the result.
    #[inline(never)]
    fn finish(self) -> Function {
        Function::new(CODE.take(), &[self.0])
    }
}

macro_rules! operators {
    (unary: $($Trait:ident $method:ident),*) => {$(
        impl<T: Typed> $Trait for Recorded<T> {
            type Output = Self;

            fn $method(self) -> Self {
                Self::apply(Op::$Trait, &[self.0])
            }
        }
    )*};
    (binary: $($Trait:ident $method:ident $op:ident),*) => {$(
        impl<T: Typed, Other: Into<Self>> $Trait<Other> for Recorded<T> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                Self::apply(Op::$op, &[self.0, other.into().0])
            }
        }
    )*};
}

operators!(unary: Neg neg, Not not);
operators!(binary: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(binary: BitAnd bitand And, BitOr bitor Or, Shl shl Shl, Shr shr Shr);

macro_rules! arithmetic {
    ($T:ident $U:ident) => {
        impl From<f64> for Recorded<$T> {
            fn from(constant: f64) -> Self {
                Self::of(Kind::Constant((constant as $T).to_bits().into()))
            }
        }

        impl From<usize> for Recorded<$U> {
            fn from(constant: usize) -> Self {
                Self::of(Kind::Constant(constant as u64))
            }
        }

        impl Arithmetic for Recorded<$T> {
            type Bool = Recorded<bool>;
            type Bits = Recorded<$U>;
            type I32 = Recorded<i32>;

            const IS_DOUBLE: bool = $U::BITS == 64;

            fn abs(self) -> Self {
                Self::apply(Op::Abs, &[self.0])
            }

            fn sqrt(self) -> Self {
                Self::apply(Op::Sqrt, &[self.0])
            }

            fn round_ties_even(self) -> Self {
                Self::apply(Op::RoundTiesEven, &[self.0])
            }

            fn copysign(self, sign: Self) -> Self {
                Self::apply(Op::Copysign, &[self.0, sign.0])
            }

            fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
                Self::apply(Op::MulAdd, &[self.0, factor.into().0, term.into().0])
            }

            fn less(self, other: impl Into<Self>) -> Self::Bool {
                Recorded::apply(Op::Less, &[self.0, other.into().0])
            }

            fn equal(self, other: impl Into<Self>) -> Self::Bool {
                Recorded::apply(Op::Equal, &[self.0, other.into().0])
            }

            fn select(condition: Self::Bool, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
                Self::apply(Op::Select, &[condition.0, yes.into().0, no.into().0])
            }

            fn to_bits(self) -> Self::Bits {
                Recorded::apply(Op::Bitcast, &[self.0])
            }

            fn from_bits(bits: Self::Bits) -> Self {
                Self::apply(Op::Bitcast, &[bits.0])
            }

            fn bits(constant: u64) -> Self::Bits {
                Recorded::of(Kind::Constant(constant))
            }

            fn has_bits(self, mask: u64) -> Self::Bool {
                Recorded::apply(Op::NotEqual, &[(self.to_bits() & Self::bits(mask)).0, Self::bits(0).0])
            }

            fn from_masked(n: Self::I32, mask: i32) -> Self {
                Self::apply(Op::Cast, &[(n & Recorded::of(Kind::Constant(mask.cast_unsigned().into()))).0])
            }
        }
    };
}

arithmetic!(f32 u32);
arithmetic!(f64 u64);

/// Records `$function` for a table row's parameters.
macro_rules! record {
    ($function:path, ($($arg:ident: $ty:ident),+)) => {{
        let mut places = 0..;
        apart(move || $function($(Recorded::<$ty>::of(Kind::Parameter(places.next().expect("endless")))),+).finish())
    }};
}

/// Keeps `record` a separate function, which compiles more quickly than as part of one huge function.
#[inline(never)]
fn apart(record: impl FnOnce() -> Function) -> Function {
    record()
}

macro_rules! define_functions {
    ($(
        $(#[$doc:meta])* $op:ident = $name:ident $parameters:tt -> $out:ident $([$($method:tt)*])? {
            $(= $common:path $(, if $is_rare:path => $rare:path)?;)?
            $($class:ident: $host:expr, $opencl:literal;)*
        }
    )*) => {
        fn definition<T: Typed>(op: Op) -> Option<MathFunction>
        where
            Recorded<T>: Arithmetic<Bool = Recorded<bool>, I32 = Recorded<i32>>,
        {
            match op {
                $($(Op::$op => Some(MathFunction {
                    common: record!($common, $parameters),
                    rare: None $(.or(Some([record!($is_rare, $parameters), record!($rare, $parameters)])))?,
                }),)?)*
                _ => None,
            }
        }
    };
}

operation_table!(define_functions);

impl MathFunction {
    /// The definition of `op` for a first argument of type `dtype`, if it is a math function.
    pub fn of(op: Op, dtype: DType) -> Option<MathFunction> {
        match dtype {
            DType::F32 => definition::<f32>(op),
            DType::F64 => definition::<f64>(op),
            _ => None,
        }
    }
}
