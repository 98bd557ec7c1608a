//! One vectorised loop for each operation and type, generated from the table of operations.

use libm::Libm;

use super::cast;
use super::chunks::{Loop, for_class, pointwise};
use crate::dtype::DType;
use crate::op::{Op, binary, math, operation_table, random};

macro_rules! define_loops {
    ($(
        $(#[$doc:meta])*
        $op:ident = $name:ident $parameters:tt -> $out:ident $([$($method:tt)*])? {
            $($class:ident: $host:expr, $opencl:literal $(, if $hard:expr => $exact:expr)?;)*
        }
    )*) => {
        pub(super) fn from_table(op: Op, from: DType, to: DType) -> Loop {
            match op {
                $(Op::$op => {
                    $(for_class!($class, from, spread!($parameters $out ({ $host } $(if $hard => $exact)?)));)*
                })*
                _ => return cast::find(op, from, to),
            }
            unreachable!("{op:?} is not defined for {from}")
        }
    };
}

/// Opens the bracketed parts of a table row into the closure that `pointwise!` takes.
macro_rules! spread {
    (($($arg:ident: $ty:ident),+) $out:ident ($($body:tt)*)) => { pointwise!(|$($arg: $ty),+| -> $out $($body)*) };
}

operation_table!(define_loops);
