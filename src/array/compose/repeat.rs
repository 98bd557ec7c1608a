//! Repeating and taking apart.

use std::borrow::Borrow;

use super::join::views;
use crate::array::views::reshaped;
use crate::array::{Element, NdArray, failure};
use crate::backend::host::{try_collect, uninitialised_vec};
use crate::error::{Error, Result, raise};
use crate::graph::View;
use crate::layout::{Dims, IntoAxis, IntoShape, Layout, check_shape, common_shape};

/// Views of the arrays in the shape that they broadcast to.
///
/// # Errors
/// If the shapes do not broadcast.
///
/// ```
/// use ndfuse::{array, broadcast_arrays};
/// assert_eq!(broadcast_arrays(&[array![[1], [2]], array![3]])?[1], array![[3], [3]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn broadcast_arrays<T: Element>(arrays: &[impl Borrow<NdArray<T>>]) -> Result<Vec<NdArray<T>>> {
    broadcast_together("broadcast_arrays", views(arrays)?)
}

fn broadcast_together<T: Element>(operation: &'static str, views: Vec<View>) -> Result<Vec<NdArray<T>>> {
    let shape =
        views.iter().try_fold(Dims::new(), |shape, view| common_shape(operation, &shape, view.shape()))?;
    let mut arrays = uninitialised_vec(views.len())?;
    for view in views {
        arrays.push(NdArray::new(view.with(view.layout.broadcast(operation, &shape)?)));
    }
    Ok(arrays)
}

/// Views of the vectors as the coordinates of a grid. As in NumPy, the first runs along axis 1, the second along axis
/// 0, and each later one along the axis of its own number.
///
/// # Errors
/// If one is not a vector, or the grid would be too large.
///
/// ```
/// use ndfuse::{array, meshgrid};
/// assert_eq!(meshgrid(&[array![1, 2], array![8]])?, [array![[1, 2]], array![[8, 8]]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn meshgrid<T: Element>(vectors: &[impl Borrow<NdArray<T>>]) -> Result<Vec<NdArray<T>>> {
    let mut views = views(vectors)?;
    let mut shape = Dims::new();
    for view in &views {
        let &[len] = view.shape() else {
            return Err(Error::shape("meshgrid", view.shape(), "each array must have one axis"));
        };
        shape.push(len);
        check_shape("meshgrid", &shape)?;
    }
    for (index, view) in views.iter_mut().enumerate() {
        let mut shape = Dims::from_elem(1, shape.len());
        shape[if index < 2 && vectors.len() > 1 { 1 - index } else { index }] = view.layout.len();
        *view = reshaped(view, &shape);
    }
    broadcast_together("meshgrid", views)
}

/// Views the elements through `axes`, in which a stride of 0 repeats them, and reshapes that to `shape`.
fn repeated(
    operation: &'static str,
    view: &View,
    axes: impl Iterator<Item = (usize, isize)>,
    shape: &[usize],
) -> Result<View> {
    let layout = Layout::from_axes(axes.filter(|axis| axis.0 != 1), view.layout.offset);
    Ok(match check_shape(operation, shape)? {
        0 => view.with(Layout::standard(shape)),
        _ => reshaped(&view.with(layout), shape),
    })
}

impl<T: Element> NdArray<T> {
    /// Repeats each slice along `axis`, `count` times in a row.
    ///
    /// # Panics
    /// If the axis does not exist, or the result would be too large.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![1, 2].repeat(0, 2), ndfuse::array![1, 1, 2, 2]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn repeat(&self, axis: impl IntoAxis, count: usize) -> Self {
        self.derive(|view| {
            let (axis, mut shape, axes) =
                (view.layout.axis("repeat", axis.axis())?, view.layout.shape.clone(), view.layout.axes());
            shape[axis] = shape[axis].saturating_mul(count);
            repeated(
                "repeat",
                view,
                axes.clone().take(axis + 1).chain([(count, 0)]).chain(axes.skip(axis + 1)),
                &shape,
            )
        })
    }

    /// Repeats the whole array along each axis, as often as `counts` says. `counts` and the shape are aligned at their
    /// last axes, as in broadcasting.
    ///
    /// # Panics
    /// If the result would be too large.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![1, 2].tile((2, 2)), ndfuse::array![[1, 2, 1, 2], [1, 2, 1, 2]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn tile(&self, counts: impl IntoShape) -> Self {
        self.derive(|view| {
            let (counts, rank) = (counts.dims(), view.layout.rank());
            let axes =
                std::iter::repeat_n((1, 0), counts.len().saturating_sub(rank)).chain(view.layout.axes());
            let pairs = std::iter::repeat_n(1, rank.saturating_sub(counts.len()))
                .chain(counts.iter().copied())
                .zip(axes);
            let shape: Dims = pairs.clone().map(|(count, (len, _))| count.saturating_mul(len)).collect();
            repeated("tile", view, pairs.flat_map(|(count, axis)| [(count, 0), axis]), &shape)
        })
    }

    /// The slices along `axis`, as views that lack it.
    ///
    /// # Panics
    /// If the axis does not exist.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[1, 2], [3, 4]];
    /// assert_eq!(m.axis_iter(Axis(1)).next_back(), Some(array![2, 4]));
    /// assert_eq!(m.unstack(0), [array![1, 2], array![3, 4]]);
    /// ```
    #[track_caller]
    pub fn axis_iter<A: IntoAxis>(
        &self,
        axis: A,
    ) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + use<T, A> {
        self.slices("axis_iter", axis)
    }

    #[track_caller]
    fn slices<A: IntoAxis>(
        &self,
        operation: &'static str,
        axis: A,
    ) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + use<T, A> {
        let (array, len) = match self.view.layout.axis(operation, axis.axis()) {
            Ok(axis) => (self.clone(), self.shape()[axis]),
            Err(error) => (NdArray::new(failure(error, T::DTYPE, &[&self.view])), 0),
        };
        (0..len).map(move |index| array.index_axis(axis, index))
    }

    /// Collects the slices of [`axis_iter`](Self::axis_iter), which has an example.
    ///
    /// # Panics
    /// If the axis does not exist, or there is no memory for so many arrays.
    #[must_use]
    #[track_caller]
    pub fn unstack(&self, axis: impl IntoAxis) -> Vec<Self> {
        try_collect(self.slices("unstack", axis)).inspect_err(raise).unwrap_or_default()
    }
}
