//! One vectorised loop for each operation and type, generated from the table of operations.

use libm::Libm;

use super::cast;
use super::chunks::{Loop, for_class, pointwise};
use crate::dtype::DType;
use crate::op::math::{self, Immediate};
use crate::op::{Op, binary, operation_table, random, rounding};

macro_rules! define_loops {
    ($(
        $(#[$doc:meta])*
        $op:ident = $name:ident $parameters:tt -> $out:ident $([$($method:tt)*])? {
            $(= $common:path $(, if $is_rare:path => $rare:path)?;)?
            $($class:ident: $host:expr, $opencl:literal;)*
        }
    )*) => {
        pub(super) fn from_table(op: Op, from: DType, to: DType) -> Loop {
            match op {
                $(Op::$op => {
                    $(for_class!(float, from, immediate!($parameters $common $(, $is_rare, $rare)?));)?
                    $(for_class!($class, from, spread!($parameters $out $host));)*
                })*
                _ => return cast::find(op, from, to),
            }
            unreachable!("{op:?} is not defined for {from}")
        }
    };
}

/// Turns the parameters, result type and expression of a table row into the closure that `pointwise!` takes.
macro_rules! spread {
    (($($arg:ident: $ty:ident),+) $out:ident $body:expr) => { pointwise!(|$($arg: $ty),+| -> $out { $body }) };
}

/// The loop of a math function.
macro_rules! immediate {
    (($($arg:ident: $ty:ident),+) $common:path) => {
        pointwise!(|$($arg: $ty),+| -> T { $common($(Immediate($arg)),+).0 })
    };
    (($x:ident: $ty:ident) $common:path, $is_rare:path, $rare:path) => {
        pointwise!(|$x: $ty| -> T { $common(Immediate($x)).0 } if $is_rare(Immediate($x)) => $rare(Immediate($x)).0)
    };
}

operation_table!(define_loops);
