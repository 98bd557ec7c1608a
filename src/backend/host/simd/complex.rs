//! Loops that take or give whole complex numbers.

use super::chunks::{Loop, for_class, pointwise};
use crate::dtype::DType;
use crate::op::Op;

/// The loop for `op` with a first argument of type `from`.
pub(crate) fn find(op: Op, from: DType) -> Loop {
    for_class!(float, from.part(), {
        type Z = [T; 2];
        match op {
            Op::Complex => pointwise!(|re: T, im: T| -> Z { [re, im] }),
            Op::Re => pointwise!(|z: Z| -> T { z[0] }),
            Op::Im => pointwise!(|z: Z| -> T { z[1] }),
            Op::Neg => pointwise!(|z: Z| -> Z { [-z[0], -z[1]] }),
            Op::Conj => pointwise!(|z: Z| -> Z { [z[0], -z[1]] }),
            Op::Add => pointwise!(|z: Z, w: Z| -> Z { [z[0] + w[0], z[1] + w[1]] }),
            Op::Sub => pointwise!(|z: Z, w: Z| -> Z { [z[0] - w[0], z[1] - w[1]] }),
            Op::Mul if from.is_complex() => {
                pointwise!(|z: Z, w: Z| -> Z { [z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]] })
            }
            Op::Mul => pointwise!(|x: T, z: Z| -> Z { [z[0] * x, z[1] * x] }),
            _ => unreachable!("{op:?} is rewritten before it reaches a back end"),
        }
    });
    unreachable!("{from} is not a part of a complex number")
}
