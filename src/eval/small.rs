//! The cheap path for small host arrays, for which planning would take longer than the arithmetic.
//!
//! It takes a tree of plain operations on whole arrays and on plain folds of stored ones, whose inner nodes
//! nobody else holds. Then there is nothing to decide, and the tree can be run as it is walked.

use std::sync::Arc;

use crate::backend::host::{COUNTERS, DenseFold, Elements, Immediate};
use crate::device::{Buffer, Device};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Action, Node, Operand, Work};
use crate::kernel::{Function, Kind};
use crate::op::Op;

const MAX_LEN: usize = 4096;
const MAX_WEIGHT: usize = 32;

/// Computes `node` if it is of that kind, and otherwise leaves it as it is.
#[inline]
pub(super) fn try_evaluate(node: &Node) -> Result<()> {
    let is_on_host = node.place.as_ref().is_some_and(Device::is_host);
    if !(is_on_host && (1..=MAX_LEN).contains(&node.len) && node.summary.weight <= MAX_WEIGHT) {
        return Ok(());
    }
    let mut claim = node.work.lock();
    let Some(work) = claim.as_mut() else { return Ok(()) };
    let output = match dense_fold(work) {
        Some((fold, start, cols)) => {
            let output = Buffer::allocate(&Device::host(), node.dtype, node.len)?;
            COUNTERS.launches.add(1);
            // SAFETY: a fold's operand has a lane for each of its results, and the output is new.
            unsafe { fold.run(start, node.len, cols, output.on_host().expect("on the host").as_ptr()) };
            output
        }
        None => {
            // Each level of the tree takes at most one slot more than it adds to the weight.
            let mut walk = Walk {
                slots: Immediate::new(node.len, 2 * node.summary.weight + 2),
                dtype: node.dtype,
                donor: None,
                last_input: std::ptr::null_mut(),
            };
            let Some((op, args)) = walk.arguments(work, node.dtype, 0) else { return Ok(()) };
            let output = match walk.donor.take() {
                Some(buffer) => buffer,
                None => Buffer::allocate(&Device::host(), node.dtype, node.len)?,
            };
            // SAFETY: slot 0 was left free, and the output is new or held by nobody else.
            unsafe {
                walk.slots.finish(op, node.dtype, &args, output.on_host().expect("on the host").as_ptr())
            };
            output
        }
    };
    _ = node.result.set(Ok(output));
    *claim = None;
    Ok(())
}

/// The loop for `work`, its input and the length of a lane, if it only combines stored elements as they lie.
#[inline]
fn dense_fold(work: &Work) -> Option<(DenseFold, *const u8, usize)> {
    let (Action::Fold(reduction), [Operand::Array(input, None)]) = (&work.action, &work.operands[..]) else {
        return None;
    };
    let only_result = |function: &Function| match function.results[..] {
        [result] => Some(function.code.instrs[result.index()].kind),
        _ => None,
    };
    let passes_on = |function| only_result(function) == Some(Kind::Parameter(0));
    // Short lanes make poor vectors, which only very few elements can afford.
    let most = if reduction.lane < 32 { MAX_LEN } else { DenseFold::MAX_LEN };
    if !(input.len <= most
        && input.dtype.is_plain()
        && passes_on(&reduction.lift)
        && passes_on(&reduction.finish))
    {
        return None;
    }
    let identity = match only_result(&reduction.identity)? {
        Kind::Scalar(k) => reduction.identity.code.scalars[k as usize],
        Kind::Constant(bits) => bits,
        _ => return None,
    };
    let start = input.result.get()?.as_ref().ok()?.on_host()?.as_ptr();
    Some((DenseFold::new(&reduction.combine, identity)?, start, reduction.lane))
}

struct Walk {
    slots: Immediate,
    /// The type of the result, and an input's buffer that could hold it.
    dtype: DType,
    donor: Option<Buffer>,
    last_input: *mut u8,
}

impl Walk {
    /// The operation of `work` and its computed arguments, which use the slots after `slot`.
    #[inline(always)]
    fn arguments(&mut self, work: &mut Work, dtype: DType, slot: usize) -> Option<(Op, [Elements; 3])> {
        let op = match work.action {
            Action::Apply(op) if op != Op::Cast && dtype.is_plain() => op,
            _ => return None,
        };
        let (first, rest) = work.operands.split_first_mut()?;
        let mut args = [self.operand(first, slot + 1)?; 3];
        for (k, operand) in rest.iter_mut().enumerate() {
            args[k + 1] = self.operand(operand, slot + k + 2)?;
        }
        Some((op, args))
    }

    /// Uses `slot` and those after it, and leaves the result in none but `slot`.
    fn operand(&mut self, operand: &mut Operand, slot: usize) -> Option<Elements> {
        match operand {
            Operand::Scalar(scalar) if scalar.dtype.is_plain() => {
                // SAFETY: there is a slot for every node and scalar of the tree.
                Some(unsafe { self.slots.scalar(scalar, slot) })
            }
            Operand::Array(node, None) if node.dtype.is_plain() => {
                let Some(result) = node.result.get() else {
                    let Node { work, dtype, .. } = Arc::get_mut(node)?;
                    let work = work.get_mut().as_mut()?;
                    if let Some((fold, start, cols)) = dense_fold(work) {
                        // SAFETY: as above; the fold has as many results as the node that uses it.
                        return Some(unsafe { self.slots.fold(&fold, start, cols, *dtype, slot) });
                    }
                    let (op, args) = self.arguments(work, *dtype, slot)?;
                    // SAFETY: as above; the arguments are in later slots, and were typed by the caller.
                    return Some(unsafe { self.slots.apply(op, *dtype, &args, slot) });
                };
                let buffer = result.as_ref().ok()?;
                let start = buffer.on_host()?.as_ptr();
                if Arc::strong_count(node) == 1
                    && node.dtype.size() == self.dtype.size()
                    && buffer.is_writable_as(self.dtype)
                {
                    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
                    self.donor = Some(buffer.for_overwriting());
                }
                // If this tree holds a buffer twice, as in `x * x`, only the planner can tell that it is free.
                let is_again = std::mem::replace(&mut self.last_input, start) == start;
                if is_again && Arc::strong_count(node) == 2 {
                    return None;
                }
                // SAFETY: as above; an operand without a layout is as long as the node that uses it.
                Some(unsafe { self.slots.input(start, node.dtype, slot) })
            }
            _ => None,
        }
    }
}
