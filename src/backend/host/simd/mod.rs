//! Vectorised loops, each compiled for every instruction set.

pub(crate) mod cast;
pub(crate) mod chain;
pub(crate) mod chunks;
pub(crate) mod complex;
pub(crate) mod level;
pub(crate) mod moves;
pub(crate) mod non_temporal;
pub(crate) mod philox;
pub(crate) mod table;
pub(crate) mod transpose;

use self::chunks::Loop;
use self::level::compiled;
use crate::dtype::DType;
use crate::op::Op;

/// The loop for `op` with a first argument of type `from` and a result of type `to`.
pub(crate) fn find_loop(op: Op, from: DType, to: DType) -> Loop {
    match op {
        Op::Philox => compiled::<philox::SharedBlocks>(),
        _ if from.is_complex() || to.is_complex() => complex::find(op, from),
        _ => table::from_table(op, from, to),
    }
}
