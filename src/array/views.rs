//! Views: arrays that share another's storage, and cost nothing to make.

use super::{Element, NdArray};
use crate::error::{Error, Result};
use crate::exec::{copy, detached};
use crate::graph::View;
use crate::layout::{Dims, IntoAxes, IntoAxis, IntoIndex, IntoShape, Layout, SliceElem, check_shape};

/// The elements of `view` in row-major order, under a shape of the same size.
pub(crate) fn reshaped(view: &View, shape: &[usize]) -> View {
    view.layout.reshape(shape).map_or_else(|| View::whole(copy(view).node, shape), |layout| view.with(layout))
}

impl<T: Element> NdArray<T> {
    /// See [`Layout::narrowed`].
    pub(super) fn narrowed(&self, axis: usize, start: usize, len: usize) -> Self {
        NdArray::new(self.view.with(self.view.layout.narrowed(axis, start, len)))
    }

    /// Like [`reshape`](Self::reshape), to a shape that is known to fit.
    pub(super) fn in_shape(&self, shape: &[usize]) -> Self {
        NdArray::new(reshaped(&self.view, shape))
    }

    /// A view of the same node, with the layout that `layout` makes from this array's.
    #[inline]
    #[track_caller]
    pub(crate) fn relaid(&self, layout: impl FnOnce(&Layout) -> Result<Layout>) -> Self {
        self.derive(|view| Ok(view.with(layout(&view.layout)?)))
    }

    /// Like [`relaid`](Self::relaid), for a view that may leave out most elements. A small view may become a copy, so
    /// that it does not keep a large buffer alive; see [`detached`].
    #[inline]
    #[track_caller]
    fn part(&self, layout: impl FnOnce(&Layout) -> Result<Layout>) -> Self {
        self.derive(|view| Ok(detached(view.with(layout(&view.layout)?))))
    }

    /// A part of the array, described by [`s!`](crate::s).
    ///
    /// Like every view, it is a value of its own: writing to it never changes this array. Use
    /// [`slice_mut`](Self::slice_mut) for that.
    ///
    /// # Panics
    /// If an index or bound is out of range, a step is 0, or the slice has more axes than the array.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2, 3], [4, 5, 6]].slice(s![.., ..;2]), array![[1, 3], [4, 6]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn slice(&self, slice: &[SliceElem]) -> Self {
        self.part(|layout| layout.slice("slice", slice))
    }

    /// Reverses an axis.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].flip(1), array![[2, 1], [4, 3]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn flip(&self, axis: impl IntoAxis) -> Self {
        self.relaid(|layout| Ok(layout.flip(layout.axis("flip", axis.axis())?)))
    }

    /// The transpose: all axes in reverse order.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].t(), array![[1, 3], [2, 4]]);
    /// ```
    #[must_use]
    #[doc(alias = "transpose")]
    pub fn t(&self) -> Self {
        self.relaid(|layout| Ok(layout.pick((0..layout.rank()).rev())))
    }

    /// Reorders the axes: axis `k` of the result is axis `axes[k]` of this array.
    ///
    /// # Panics
    /// Unless every axis is given exactly once.
    ///
    /// ```
    /// let image = ndfuse::NdArray::<u8>::zeros((480, 640, 3));
    /// assert_eq!(image.permuted_axes([2, 0, 1]).shape(), [3, 480, 640]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn permuted_axes(&self, axes: impl IntoAxes) -> Self {
        self.relaid(|layout| match layout.distinct_axes("permuted_axes", &axes.axes())? {
            axes if axes.len() == layout.rank() => Ok(layout.pick(axes)),
            axes => Err(Error::shape("permuted_axes", &layout.shape, format!("{axes:?} leaves out an axis"))),
        })
    }

    /// Exchanges two axes.
    ///
    /// # Panics
    /// If either does not exist.
    ///
    /// ```
    /// assert_eq!(ndfuse::NdArray::<u8>::zeros((2, 3, 4)).swapped_axes(0, -1).shape(), [4, 3, 2]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn swapped_axes(&self, first: impl IntoAxis, second: impl IntoAxis) -> Self {
        self.relaid(|layout| {
            let (first, second) =
                (layout.axis("swapped_axes", first.axis())?, layout.axis("swapped_axes", second.axis())?);
            let mut swapped = layout.clone();
            swapped.shape.swap(first, second);
            swapped.strides.swap(first, second);
            Ok(swapped)
        })
    }

    /// Inserts an axis of length 1, which is axis `axis` of the result.
    ///
    /// # Panics
    /// If the result has no such axis, or more than 32.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2].insert_axis(1), array![[1], [2]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn insert_axis(&self, axis: impl IntoAxis) -> Self {
        self.relaid(|layout| layout.insert_axis("insert_axis", axis.axis()))
    }

    /// Removes an axis of length 1.
    ///
    /// # Panics
    /// If there is no such axis, or it has another length.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1], [2]].remove_axis(1), array![1, 2]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn remove_axis(&self, axis: impl IntoAxis) -> Self {
        self.relaid(|layout| match layout.axis("remove_axis", axis.axis())? {
            axis if layout.shape[axis] == 1 => layout.index_axis("remove_axis", axis, 0),
            axis => {
                Err(Error::shape("remove_axis", &layout.shape, format!("axis {axis} does not have length 1")))
            }
        })
    }

    /// The elements at `index` along `axis`, without that axis.
    ///
    /// # Panics
    /// If the axis or the index is out of range.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].index_axis(1, 0), array![1, 3]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn index_axis(&self, axis: impl IntoAxis, index: impl IntoIndex) -> Self {
        self.part(|layout| {
            layout.index_axis("index_axis", layout.axis("index_axis", axis.axis())?, index.index())
        })
    }

    /// A row of a matrix.
    ///
    /// # Panics
    /// If the index is out of range, or the array does not have two axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].row(1), array![3, 4]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn row(&self, index: impl IntoIndex) -> Self {
        self.part(|layout| self.matrix_shape("row").and_then(|_| layout.index_axis("row", 0, index.index())))
    }

    /// A column of a matrix.
    ///
    /// # Panics
    /// If the index is out of range, or the array does not have two axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].column(1), array![2, 4]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn column(&self, index: impl IntoIndex) -> Self {
        self.part(|layout| {
            self.matrix_shape("column").and_then(|_| layout.index_axis("column", 1, index.index()))
        })
    }

    /// The diagonal: the elements whose indices are all equal.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2, 3], [4, 5, 6]].diag(), array![1, 5]);
    /// ```
    #[must_use]
    pub fn diag(&self) -> Self {
        self.relaid(|layout| Ok(layout.diagonal()))
    }

    /// All the elements as a one-dimensional array, in row-major order.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].t().flatten(), array![1, 3, 2, 4]);
    /// ```
    #[must_use]
    pub fn flatten(&self) -> Self {
        NdArray::new(reshaped(&self.view, &[self.len()]))
    }

    /// Every window of the given shape, as NumPy's `sliding_window_view`: the result's first axes say
    /// where a window is, and its last axes are the window's own.
    ///
    /// # Panics
    /// If the window and the array have different numbers of axes, or the window does not fit inside the array.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2, 3, 4].windows(3), array![[1, 2, 3], [2, 3, 4]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn windows(&self, shape: impl IntoShape) -> Self {
        self.relaid(|layout| layout.windows(&shape.dims()))
    }

    /// The same elements, in row-major order, under another shape. Where strides cannot express that,
    /// the result is a pending copy, which fuses like any other work.
    ///
    /// # Errors
    /// If the shape has another number of elements, or more than 32 axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2, 3, 4].reshape((2, 2))?, array![[1, 2], [3, 4]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn reshape(&self, shape: impl IntoShape) -> Result<Self> {
        let shape = shape.dims();
        if check_shape("reshape", &shape)? != self.len() {
            return self.view.node.buffer().and(Err(Error::mismatch("reshape", self.shape(), &shape)));
        }
        Ok(NdArray::new(reshaped(&self.view, &shape)))
    }

    /// Repeats the array along new leading axes and along axes of length 1, without copying.
    ///
    /// # Errors
    /// If it does not broadcast to `shape`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2].broadcast((2, 2))?, array![[1, 2], [1, 2]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn broadcast(&self, shape: impl IntoShape) -> Result<Self> {
        Ok(NdArray::new(self.view.with(self.view.layout.broadcast("broadcast", &shape.dims())?)))
    }

    /// Whether the elements follow each other in row-major order.
    ///
    /// ```
    /// let m = ndfuse::array![[1, 2], [3, 4]];
    /// assert!(m.row(1).is_standard_layout() && !m.t().is_standard_layout());
    /// ```
    pub fn is_standard_layout(&self) -> bool {
        self.view.layout.is_standard()
    }

    /// This array if it is in standard layout, else a pending copy that is.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].t().as_standard_layout().strides(), [2, 1]);
    /// ```
    #[must_use]
    pub fn as_standard_layout(&self) -> Self {
        NdArray::new(crate::exec::dense(&self.view))
    }

    /// A compact copy. A view keeps its whole buffer alive; the copy releases that buffer once it is evaluated.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let large = NdArray::from_vec(vec![0u8; 1 << 20]);
    /// let small = large.slice(s![..4]).to_owned().eval()?;
    /// drop(large); // frees the megabyte
    /// assert_eq!(small.len(), 4);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    pub fn to_owned(&self) -> Self {
        NdArray::new(copy(&self.view))
    }

    /// A view without the axes of length 1.
    ///
    /// ```
    /// assert_eq!(ndfuse::NdArray::<u8>::zeros((1, 3, 1, 2)).squeeze().shape(), [3, 2]);
    /// ```
    #[must_use]
    pub fn squeeze(&self) -> Self {
        self.relaid(|layout| Ok(layout.pick((0..layout.rank()).filter(|&axis| layout.shape[axis] != 1))))
    }

    /// A view in which axis `from` has become axis `to`, and the others keep their order.
    ///
    /// # Panics
    /// If either axis does not exist.
    ///
    /// ```
    /// assert_eq!(ndfuse::NdArray::<u8>::zeros((2, 3, 4)).moveaxis(0, -1).shape(), [3, 4, 2]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn moveaxis(&self, from: impl IntoAxis, to: impl IntoAxis) -> Self {
        self.relaid(|layout| {
            let (mut order, from) =
                ((0..layout.rank()).collect::<Dims>(), layout.axis("moveaxis", from.axis())?);
            order.remove(from);
            order.insert(layout.axis("moveaxis", to.axis())?, from);
            Ok(layout.pick(order))
        })
    }
}
