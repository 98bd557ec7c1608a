//! Writing to the elements that another array picks.

use super::gather::{by_reach, check_indices};
use crate::array::operand::OperandRef;
use crate::array::views::reshaped;
use crate::array::{Element, NdArray, Number, Operand};
use crate::error::{Error, Result};
use crate::exec::{converted, copy, invoke};
use crate::graph::View;
use crate::layout::IntoAxis;
use crate::primitives::scatter::Scatter;
use crate::primitives::sort::MAX_SORTED;

fn scattered(
    (operation, adds): (&'static str, bool),
    base: &View,
    axis: i128,
    indices: &NdArray<i64>,
    values: &OperandRef<'_>,
) -> Result<View> {
    let (axis, shape, values) = (base.layout.axis(operation, axis)?, base.shape(), values.to_view());
    let values = values.with(
        values
            .layout
            .broadcast(operation, &[&shape[..axis], indices.shape(), &shape[axis + 1..]].concat())?,
    );
    if indices.len() > MAX_SORTED {
        return Err(Error::shape(
            operation,
            indices.shape(),
            format!("it takes at most {MAX_SORTED} indices"),
        ));
    }
    let len = shape[axis] as i64;
    let check = check_indices(operation, (shape, axis), indices, -len)?;
    let targets = indices.zip_map(check, |i, _| i.less(0).if_else(i + len, i)).flatten();
    if values.layout.len() == 0 {
        return indices.view.node.buffer().and(values.node.buffer()).map(|_| base.clone());
    }
    let last = shape[axis] - 1;
    let targets = by_reach!(last, P => targets.clamp(0, last as i64).cast::<P>().view);

    let (dtype, [outer, inner]) =
        (base.node.dtype, [&shape[..axis], &shape[axis + 1..]].map(|lens| lens.iter().product()));
    let (working, whole) = (if adds { dtype.widened() } else { dtype }, [outer, shape[axis], inner]);
    let base = reshaped(&converted(base, working), &whole);
    let base = if base.is_whole() { base } else { copy(&base) };
    let values = reshaped(&converted(&values, working), &[outer, indices.len(), inner]);
    let result = invoke(operation, Scatter { adds }, &[&base, &targets, &values], working, &whole)?;
    Ok(converted(&reshaped(&result, shape), dtype))
}

impl<T: Element> NdArray<T> {
    /// A copy in which the slices that [`select`](Self::select) would take are replaced by `values`, which broadcast to
    /// the shape of that selection. If an index is repeated, its last value wins. Indices are checked as in `select`.
    /// If nothing else holds this array when the work runs, as in `a = a.scatter(..)`, only the slices are written.
    ///
    /// # Panics
    /// If the axis does not exist, the values do not broadcast, or there are 2³² indices or more.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2, 3].scatter(0, &array![0, -1, 0], array![7, 8, 9]), array![9, 2, 8]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn scatter(&self, axis: impl IntoAxis, indices: &NdArray<i64>, values: impl Operand<T>) -> Self {
        self.scatter_as(("scatter", false), axis.axis(), indices, &values.argument())
    }

    #[track_caller]
    fn scatter_as(
        &self,
        operation: (&'static str, bool),
        axis: i128,
        indices: &NdArray<i64>,
        values: &OperandRef<'_>,
    ) -> Self {
        let inputs = [&self.view, &indices.view, values.view().unwrap_or(&self.view)];
        NdArray::or_raise(scattered(operation, &self.view, axis, indices, values), &inputs)
    }
}

impl<T: Number> NdArray<T> {
    /// Like [`scatter`](Self::scatter), but adds the values, one after the other in the order of the indices.
    /// So the result has the same bits on every device. Halves are added up as `f32`.
    ///
    /// # Panics
    /// As `scatter` does.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let histogram = NdArray::zeros(3).scatter_add(0, &array![2, 0, 2], 1);
    /// assert_eq!(histogram, array![1, 0, 2]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn scatter_add(&self, axis: impl IntoAxis, indices: &NdArray<i64>, values: impl Operand<T>) -> Self {
        self.scatter_as(("scatter_add", true), axis.axis(), indices, &values.argument())
    }
}
