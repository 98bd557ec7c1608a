//! The largest and the smallest elements of lanes.

use std::sync::Arc;

use super::gather::taken_from_rows;
use super::lanes::{as_rows, check_lane, from_rows};
use crate::array::{NdArray, Real, failure};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{invoke, invoke_all};
use crate::graph::View;
use crate::layout::IntoAxis;
use crate::op::End;
use crate::primitives::select::Extremes;
use crate::primitives::sort::Sort;

/// On the host, a row of up to this many elements takes less time to sort than to select from.
const MAX_SHORT_ON_HOST: usize = 32;
/// A device sorts longer rows than the host does, since selecting takes a work-group for each row.
const MAX_SHORT_ON_DEVICE: usize = 96;

/// Whether sorting these rows takes less time than selecting from them.
pub(crate) fn are_short(rows: &View) -> bool {
    rows.shape()[1] <= if rows.node.device().is_host() { MAX_SHORT_ON_HOST } else { MAX_SHORT_ON_DEVICE }
}

/// The positions in each dense row of its `k` extremes, the most extreme first.
fn extreme_positions(operation: &'static str, rows: &View, k: usize, end: End) -> Result<View> {
    let argsort = |rows: &View| invoke(operation, Sort { indices: true }, &[rows], DType::I64, rows.shape());
    let (lanes, len) = (rows.shape()[0], rows.shape()[1]);
    if !are_short(rows) && k < len / 2 {
        let results = [rows.node.dtype.unsigned(), DType::I64].map(|dtype| (dtype, [lanes, k]));
        let found = invoke_all(
            operation,
            Arc::new(Extremes(end)),
            &[rows],
            &results.each_ref().map(|(dtype, shape)| (*dtype, &shape[..])),
        )?;
        return Ok(taken_from_rows(&found[1], &argsort(&found[0])?));
    }
    let order = match end {
        End::Smallest => NdArray::<i64>::new(argsort(rows)?),
        // Sorting the reversed row and reversing the result keeps equal elements in their original order.
        End::Largest => {
            len as i64
                - 1
                - NdArray::<i64>::new(argsort(&as_rows(&rows.with(rows.layout.flip(1)), &[1]))?).flip(1)
        }
    };
    Ok(order.narrowed(1, 0, k).view)
}

/// The values and the indices of the `k` elements nearest to `end` in each lane.
#[track_caller]
fn extremes(operation: &'static str, view: &View, axis: i128, k: usize, end: End) -> [View; 2] {
    let find = || {
        let axis = view.layout.axis(operation, axis)?;
        let len = view.shape()[axis];
        if k > len {
            return Err(Error::argument(
                operation,
                format!("k is {k}, but axis {axis} has only {len} elements"),
            ));
        }
        check_lane(operation, view, len)?;
        let rows = as_rows(view, &[axis]);
        let positions = extreme_positions(operation, &rows, k, end)?;
        let restore = |rows: &View| from_rows(operation, rows, view.shape(), axis);
        Ok([restore(&taken_from_rows(&rows, &positions))?, restore(&positions)?])
    };
    match find() {
        Ok(found) => found,
        Err(error) => [failure(error.clone(), view.node.dtype, &[view]), failure(error, DType::I64, &[view])],
    }
}

impl<T: Real> NdArray<T> {
    /// The `k` largest elements of each lane along `axis`, the largest first, and their indices. NaN is the largest
    /// of all, and of equal elements the earlier comes first. The rest of a long lane is not sorted.
    ///
    /// # Panics
    /// If the axis does not exist, is shorter than `k`, or has 2³² elements or more.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![3, 9, 4, 9].top_k(0, 3), (array![9, 9, 4], array![1, 3, 2]));
    /// ```
    #[must_use]
    #[track_caller]
    #[doc(alias = "argpartition", alias = "topk")]
    pub fn top_k(&self, axis: impl IntoAxis, k: usize) -> (Self, NdArray<i64>) {
        let [values, indices] = extremes("top_k", &self.view, axis.axis(), k, End::Largest);
        (NdArray::new(values), NdArray::new(indices))
    }

    /// Like [`top_k`](Self::top_k), for the smallest elements, the smallest first.
    ///
    /// # Panics
    /// As `top_k` does.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![f32::NAN, 2.0, 1.0].bottom_k(0, 2), (array![1.0, 2.0], array![2, 1]));
    /// ```
    #[must_use]
    #[track_caller]
    pub fn bottom_k(&self, axis: impl IntoAxis, k: usize) -> (Self, NdArray<i64>) {
        let [values, indices] = extremes("bottom_k", &self.view, axis.axis(), k, End::Smallest);
        (NdArray::new(values), NdArray::new(indices))
    }
}
