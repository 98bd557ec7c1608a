//! Joining arrays.
//!
//! A join of a few parts is elementwise work that chooses a part by index, so it fuses with the work that uses the
//! result. Any other join is one write for each part, and each write fuses with the work that computes its part.

use std::borrow::Borrow;

use super::gather::{by_reach, coordinate, wrapped};
use super::pad::placed;
use crate::array::operand::{OperandRef, combine};
use crate::array::write::written;
use crate::array::{Element, NdArray};
use crate::backend::host::try_collect;
use crate::dtype::Scalar;
use crate::error::{Error, Result};
use crate::exec::defer_at;
use crate::graph::{Action, Arg, Node, View, Work};
use crate::layout::{IntoAxis, check_shape};
use crate::op::Op;

/// Choosing by index reads every part for each element, so it is used for at most this many parts.
const MAX_CHOSEN: usize = 4;
/// Where the parts alternate in runs shorter than this, each part's write would touch all of the result's memory.
const MIN_WRITTEN_RUN: usize = 16;
/// Up to this many parts are chosen by index if they alternate in such short runs, even if they are pending.
const MAX_INTERLEAVED: usize = 8;

pub(super) fn views<T: Element>(arrays: &[impl Borrow<NdArray<T>>]) -> Result<Vec<View>> {
    try_collect(arrays.iter().map(|array| array.borrow().view.clone()))
}

pub(crate) fn joined(operation: &'static str, axis: i128, parts: &[View]) -> Result<View> {
    let first = parts.first().ok_or_else(|| Error::argument(operation, "there is no array to join"))?;
    let (axis, mut shape, dtype) =
        (first.layout.axis(operation, axis)?, first.layout.shape.clone(), first.node.dtype);
    let mut place = None;
    shape[axis] = 0;
    for part in parts {
        part.node.buffer()?;
        let fits = |other: usize| other == axis || part.shape()[other] == shape[other];
        if part.layout.rank() != shape.len() || !(0..shape.len()).all(fits) {
            return Err(Error::mismatch(operation, first.shape(), part.shape()));
        }
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
        place = Node::pending(dtype, 0, place, Work::new(Action::Copy, [part.operand()])).place;
    }
    let len = check_shape(operation, &shape)?;
    if is_better_chosen(parts, &shape, axis) {
        return chosen(operation, parts, &shape, axis);
    }
    let zeros = Work::new(Action::Copy, [Arg::Scalar(Scalar { dtype, parts: [0; 2] })]);
    let (mut result, mut start) = (View::whole(defer_at(dtype, len, place, zeros), &shape), 0);
    for part in parts {
        let region = result.layout.narrowed(axis, start, part.shape()[axis]);
        result = written(operation, &result, &region, &OperandRef::array(part))?;
        start += part.shape()[axis];
    }
    Ok(result)
}

fn is_better_chosen(parts: &[View], shape: &[usize], axis: usize) -> bool {
    let is_interleaved = parts.len() <= MAX_INTERLEAVED
        && parts.len() == shape[axis]
        && shape[axis + 1..].iter().product::<usize>() < MIN_WRITTEN_RUN;
    // A pending part would be computed for every element of the result, and a part on another device would have its
    // whole buffer moved.
    let is_ready = |part: &View| !part.node.is_pending() && part.node.place == parts[0].node.place;
    parts.len() > 1
        && parts.iter().all(|part| part.layout.len() > 0)
        && (is_interleaved || (parts.len() <= MAX_CHOSEN && parts.iter().all(is_ready)))
}

/// The join as elementwise work. No part is empty.
fn chosen(operation: &'static str, parts: &[View], shape: &[usize], axis: usize) -> Result<View> {
    let reach = |part: &View| {
        let steps = part
            .layout
            .strides
            .iter()
            .zip(shape)
            .map(|(stride, len)| len.saturating_mul(stride.unsigned_abs()));
        steps.fold(part.node.len.saturating_mul(parts.len()).max(shape[axis]), usize::saturating_add)
    };
    // A part of length 1 can be broadcast along the axis, but its repeats come from the cache only if the runs are
    // short.
    let is_near = shape[axis + 1..].iter().product::<usize>() < MIN_WRITTEN_RUN;
    by_reach!(parts.iter().map(reach).max().unwrap_or(0), P => {
        let (index, mut start, mut result) = (coordinate::<P>(shape, axis), 0, None);
        for part in parts {
            let spread = match part.shape()[axis] {
                1 if is_near => part.with(part.layout.broadcast(operation, shape)?),
                len => {
                    // This stride puts the other parts' indices out of range, where the gather clamps them. Otherwise
                    // this part would be read in full for every other part too.
                    let mut part = part.clone();
                    if len == 1 && parts.len() == shape[axis] {
                        part.layout.strides[axis] = part.node.len as isize;
                    }
                    placed::<P>(&part, shape, (0..shape.len()).map(|other| if other == axis { start } else { 0 }))
                }
            };
            result = Some(match result {
                None => spread,
                Some(earlier) => {
                    let args = [&index.less(wrapped::<P>(start)).view, &earlier, &spread];
                    combine(operation, Action::Apply(Op::Select), part.node.dtype, &args.map(OperandRef::array))?
                }
            });
            start += part.shape()[axis];
        }
        Ok(result.expect("there are parts"))
    })
}

/// Joins arrays along an axis that they have.
///
/// # Errors
/// If there are none, the axis does not exist, or their other axes differ.
///
/// ```
/// use ndfuse::{array, concatenate};
/// assert_eq!(concatenate(1, &[array![[1], [2]], array![[3, 4], [5, 6]]])?, array![[1, 3, 4], [2, 5, 6]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn concatenate<T: Element>(
    axis: impl IntoAxis,
    arrays: &[impl Borrow<NdArray<T>>],
) -> Result<NdArray<T>> {
    joined("concatenate", axis.axis(), &views(arrays)?).map(NdArray::new)
}

/// Joins arrays of one shape along a new axis.
///
/// # Errors
/// If there are none, the result would not have the axis, or their shapes differ.
///
/// ```
/// use ndfuse::{array, stack};
/// assert_eq!(stack(-1, &[&array![1, 2], &array![3, 4]])?, array![[1, 3], [2, 4]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn stack<T: Element>(axis: impl IntoAxis, arrays: &[impl Borrow<NdArray<T>>]) -> Result<NdArray<T>> {
    let mut views = views(arrays)?;
    let shape = views.first().map(|first| first.layout.shape.clone()).unwrap_or_default();
    for view in &mut views {
        if view.shape() != &shape[..] {
            return Err(Error::mismatch("stack", &shape, view.shape()));
        }
        view.layout = view.layout.insert_axis("stack", axis.axis())?;
    }
    joined("stack", axis.axis(), &views).map(NdArray::new)
}
