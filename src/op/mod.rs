//! The scalar operations: one table, and the functions that it names.

pub(crate) mod binary;
pub(crate) mod math;
#[cfg(all(windows, target_env = "gnu", target_arch = "x86_64"))]
mod mingw;
pub(crate) mod random;
pub(crate) mod rounding;
mod table;

pub(crate) use table::operation_table;

#[cfg(feature = "opencl")]
use crate::dtype::DType;

/// Whether `dtype` belongs to a class of types named in the table.
#[cfg(feature = "opencl")]
macro_rules! in_class {
    (float, $dtype:expr) => {
        matches!($dtype, DType::F32 | DType::F64)
    };
    (int, $dtype:expr) => {
        $dtype.is_integer()
    };
    (signed, $dtype:expr) => {
        $dtype.is_signed()
    };
    (unsigned, $dtype:expr) => {
        $dtype.is_integer() && !$dtype.is_signed()
    };
    (long, $dtype:expr) => {
        $dtype == DType::U64
    };
    (bool, $dtype:expr) => {
        $dtype == DType::Bool
    };
    (bits, $dtype:expr) => {
        $dtype.is_integer() || $dtype == DType::Bool
    };
}

macro_rules! define_operations {
    ($(
        $(#[$doc:meta])*
        $op:ident = $name:ident($($arg:ident: $ty:ident),+) -> $out:ident $([$($method:tt)*])? {
            $(= $common:path $(, if $is_rare:path => $rare:path)?;)?
            $($class:ident: $host:expr, $opencl:literal;)*
        }
    )*) => {
        /// A function of up to three elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Op {
            $($op,)*
            /// Converts to the result's type, as Rust's `as` does.
            Cast,
            /// Converts to `f32`, rounding to odd so that a second rounding to 16 bits is correct.
            Narrow,
            /// The same bits as another type of the same width. Only recorded math functions have it.
            #[cfg(feature = "opencl")]
            Bitcast,
            /// The second argument if the first is true, else the third.
            Select,
            /// The complex number with the given parts.
            Complex,
            Re,
            Im,
            Arg,
            NormSqr,
            Conj,
        }

        impl Op {
            /// The name used in error messages and generated code.
            pub fn name(self) -> &'static str {
                match self {
                    $(Op::$op => stringify!($name),)*
                    Op::Cast => "cast",
                    Op::Narrow => "narrow",
                    #[cfg(feature = "opencl")]
                    Op::Bitcast => "bitcast",
                    Op::Select => "if_else",
                    Op::Complex => "complex",
                    Op::Re => "re",
                    Op::Im => "im",
                    Op::Arg => "arg",
                    Op::NormSqr => "norm_sqr",
                    Op::Conj => "conj",
                }
            }

            pub fn arity(self) -> usize {
                match self {
                    $(Op::$op => [$(stringify!($arg)),+].len(),)*
                    Op::Select => 3,
                    Op::Complex => 2,
                    _ => 1,
                }
            }

            /// Whether it is one of the functions in [`math`], which each take dozens of instructions.
            #[cfg(feature = "opencl")]
            pub fn is_math_function(self) -> bool {
                match self {
                    $($(Op::$op => !stringify!($common).is_empty(),)?)*
                    _ => false,
                }
            }

            /// A table row's parameter names and OpenCL text for a first argument of type `dtype`.
            #[cfg(feature = "opencl")]
            pub fn opencl(self, dtype: DType) -> Option<(&'static [&'static str], &'static str)> {
                match self {
                    $(Op::$op => {
                        #[allow(unused_variables)]
                        let parameters = &[$(stringify!($arg)),+];
                        $(if in_class!($class, dtype) {
                            return Some((parameters, $opencl));
                        })*
                        None
                    })*
                    _ => None,
                }
            }
        }
    };
}

operation_table!(define_operations);

impl Op {
    /// Whether computing it again costs more than loading a stored result.
    pub fn is_costly(self) -> bool {
        use Op::*;
        !matches!(
            self,
            Add | Sub
                | Mul
                | Div
                | Neg
                | Abs
                | MulAdd
                | Minimum
                | Maximum
                | Not
                | And
                | Or
                | Xor
                | Shl
                | Shr
                | Cast
                | Select
                | Complex
                | Re
                | Im
                | Conj
                | Equal
                | NotEqual
                | Less
                | LessEqual
                | Greater
                | GreaterEqual
        )
    }
}

/// Which end of the order is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum End {
    Largest,
    Smallest,
}

impl End {
    /// The operation that keeps the one of two elements that is nearer to this end, or a NaN.
    pub fn op(self) -> Op {
        if self == End::Largest { Op::Maximum } else { Op::Minimum }
    }
}

/// How the elements of a group or a window are combined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aggregate {
    Sum,
    Extreme(End),
}
