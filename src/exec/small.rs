//! The cheap path for small host arrays, for which planning would take longer than the arithmetic.
//!
//! It takes a tree of plain operations on stored arrays, and on plain reductions of them, whose inner nodes nobody else
//! holds or views. Then there is nothing to decide, and the tree is its own plan.

use std::sync::Arc;

use crate::backend::host::{DenseFold, Elements, Immediate};
use crate::device::{Buffer, Device};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Action, Arg, Monoid, Node, Work};
use crate::ir::{Function, Kind};
use crate::layout::Layout;
use crate::op::Op;

const MAX_LEN: usize = 16_384;
/// With more elements, a view whose neighbours lie apart is better read in tiles.
const MAX_STRIDED_LEN: usize = 2048;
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
    let output = {
        let mut tree =
            Tree { root: node, steps: Immediate::default(), donor: None, last_input: std::ptr::null() };
        if tree.work(work, node.dtype).is_none() {
            return Ok(());
        }
        let output = match tree.donor {
            Some(buffer) => buffer.for_overwriting(),
            None => Buffer::allocate(&Device::host(), node.dtype, node.len)?,
        };
        // SAFETY: operands lie inside their nodes, and the output is new, or read in order and by nobody else.
        unsafe { tree.steps.run(node.len, output.on_host().expect("on the host").as_ptr()) }?;
        output
    };
    _ = node.result.set(Ok(output));
    *claim = None;
    Ok(())
}

/// Where the elements of a node of a plain type start, if they are stored and need no check.
#[inline]
fn stored(node: &Node) -> Option<(&Buffer, *mut u8)> {
    let buffer =
        node.result.get()?.as_ref().ok().filter(|buffer| node.dtype.is_plain() && !buffer.has_checks())?;
    Some((buffer, buffer.on_host()?.as_ptr()))
}

/// The bits of a reduction's identity, if its state is just an element.
#[inline]
fn plain_identity(monoid: &Monoid) -> Option<u64> {
    let only_result = |function: &Function| match function.results[..] {
        [result] => Some(function.code.instrs[result.index()].kind),
        _ => None,
    };
    let passes_on = |function| only_result(function) == Some(Kind::Parameter(0));
    match only_result(&monoid.identity).filter(|_| passes_on(&monoid.lift) && passes_on(&monoid.finish))? {
        Kind::Scalar(k) => Some(monoid.identity.code.scalars[k as usize]),
        Kind::Constant(bits) => Some(bits),
        _ => None,
    }
}

struct Tree<'a> {
    root: &'a Node,
    steps: Immediate<'a>,
    /// An input's buffer that could hold the result.
    donor: Option<&'a Buffer>,
    last_input: *const Node,
}

impl<'a> Tree<'a> {
    #[inline(always)]
    fn work(&mut self, work: &'a mut Work, dtype: DType) -> Option<Elements> {
        let op = match (&work.action, &work.operands[..]) {
            _ if !dtype.is_plain() => return None,
            (Action::Reduce(monoid, axis_len), [Arg::Array(input, layout)]) => {
                let (identity, shape) = (plain_identity(monoid)?, [self.root.len, *axis_len]);
                let reduction =
                    DenseFold::new(&monoid.combine, identity, shape, stored(input)?.1, layout.as_deref())?;
                return Some(self.steps.reduce(reduction, dtype));
            }
            (Action::Copy, _) => None,
            (Action::Apply(op), _) if *op != Op::Cast => Some(*op),
            _ => return None,
        };
        let (first, rest) = work.operands.split_first_mut()?;
        let mut args = [self.operand(first)?; 3];
        for (arg, operand) in args[1..].iter_mut().zip(rest) {
            *arg = self.operand(operand)?;
        }
        Some(self.steps.apply(op, dtype, args))
    }

    fn operand(&mut self, operand: &'a mut Arg) -> Option<Elements> {
        match operand {
            Arg::Scalar(scalar) if scalar.dtype.is_plain() => Some(self.steps.scalar(scalar)),
            Arg::Array(node, Some(layout)) => self.view(node, layout),
            Arg::Array(node, None) => match node.is_pending() {
                true => {
                    let Node { work, dtype, .. } = Arc::get_mut(node)?;
                    self.work(work.get_mut().as_mut()?, *dtype)
                }
                false => self.whole(node),
            },
            _ => None,
        }
    }

    #[inline]
    fn view(&mut self, node: &Node, layout: &'a Layout) -> Option<Elements> {
        let is_near = layout.axes().rfind(|axis| axis.0 > 1).is_none_or(|(_, stride)| stride.abs() <= 1);
        let (_, start) = stored(node).filter(|_| is_near || self.root.len <= MAX_STRIDED_LEN)?;
        Some(self.steps.read(start, node.dtype, Some(layout)))
    }

    #[inline]
    fn whole(&mut self, node: &'a Arc<Node>) -> Option<Elements> {
        let ((_, start), wanted) = (stored(node)?, self.root.dtype);
        let is_again = std::mem::replace(&mut self.last_input, Arc::as_ptr(node)) == Arc::as_ptr(node);
        // If this tree holds a buffer twice, as in `x * x`, only the planner can tell that it is free.
        if is_again && Arc::strong_count(node) == 2 {
            return None;
        }
        if node.dtype.size() == wanted.size() {
            // The handle lies in work that is locked, or that only this tree reaches.
            self.donor = node.exclusive_buffer(wanted).or(self.donor);
        }
        Some(self.steps.read(start, node.dtype, None))
    }
}
