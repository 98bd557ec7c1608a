//! Rearranges the lanes of a view (its one-dimensional slices along an axis) into the forms that primitives take.

use std::cmp::Reverse;

use crate::array::views::reshaped;
use crate::error::{Error, Result};
use crate::exec::dense;
use crate::graph::View;
use crate::layout::{Dims, check_shape};
use crate::primitives::sort::MAX_SORTED;

/// Refuses lanes whose positions would not fit the `u32` that sorts and selections keep them in.
pub(crate) fn check_lane(operation: &'static str, view: &View, len: usize) -> Result<()> {
    let too_long =
        || Error::shape(operation, view.shape(), format!("a lane may have at most {MAX_SORTED} elements"));
    if len > MAX_SORTED { Err(too_long()) } else { Ok(()) }
}

/// The view's lanes along `axes`, as the dense rows of a matrix.
pub(crate) fn as_rows(view: &View, axes: &[usize]) -> View {
    let moved = view.with(view.layout.with_last(axes));
    let (kept, merged) = moved.shape().split_at(view.layout.rank() - axes.len());
    dense(&reshaped(&moved, &[kept.iter().product(), merged.iter().product()]))
}

/// Undoes [`as_rows`] for one axis of an array of `shape`. In the result, that axis is as long as the rows.
pub(crate) fn from_rows(operation: &'static str, rows: &View, shape: &[usize], axis: usize) -> Result<View> {
    let (last, moved) = (shape.len() - 1, [&shape[..axis], &shape[axis + 1..], &rows.shape()[1..]].concat());
    check_shape(operation, &moved)?;
    let result = reshaped(rows, &moved);
    Ok(result.with(result.layout.pick((0..axis).chain([last]).chain(axis..last))))
}

/// Passes the view to `work` as `[outer, len, inner]` with `axis` in the middle, and restores the axes of the result,
/// whose `len` may differ. The other axes are grouped in memory order, so that a transposed view needs no copy.
pub(crate) fn round_axis(view: &View, axis: usize, work: impl FnOnce(&View) -> Result<View>) -> Result<View> {
    let mut order: Dims = (0..view.layout.rank()).collect();
    order.sort_by_key(|&axis| Reverse(view.layout.strides[axis].unsigned_abs()));
    let place = |axis: usize| order.iter().position(|&other| other == axis).expect("every axis has a place");
    let (sorted, middle) = (view.with(view.layout.pick(order.iter().copied())), place(axis));
    let mut shape = sorted.layout.shape.clone();
    let sides = [shape[..middle].iter().product(), shape[middle], shape[middle + 1..].iter().product()];
    let result = work(&reshaped(&sorted, &sides))?;
    shape[middle] = result.shape()[1];
    let result = reshaped(&result, &shape);
    Ok(result.with(result.layout.pick((0..shape.len()).map(place))))
}
