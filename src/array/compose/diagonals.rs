//! Triangles, diagonals and differences.

use super::gather::coordinate;
use crate::array::operand::{OperandRef, combine};
use crate::array::{Element, NdArray, Number};
use crate::error::{Error, Result};
use crate::graph::{Action, View};
use crate::layout::{IntoAxis, IntoIndex};
use crate::op::Op;

impl<T: Element> NdArray<T> {
    /// The matrices in the last two axes, with zeros above diagonal `k`: 0 is the main one, and 1 the next above.
    ///
    /// # Panics
    /// If there are fewer than two axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[1, 2], [3, 4]];
    /// assert_eq!((m.tril(0), m.triu(1)), (array![[1, 0], [3, 4]], array![[0, 2], [0, 0]]));
    /// ```
    #[must_use]
    #[track_caller]
    pub fn tril(&self, k: impl IntoIndex) -> Self {
        self.derive(|_| self.band("tril", [i128::MIN, k.index()]))
    }

    /// Like [`tril`](Self::tril), which has an example, with zeros below diagonal `k`.
    ///
    /// # Panics
    /// If there are fewer than two axes.
    #[must_use]
    #[track_caller]
    pub fn triu(&self, k: impl IntoIndex) -> Self {
        self.derive(|_| self.band("triu", [k.index(), i128::MAX]))
    }

    /// Keeps the diagonals from the first of `bounds` to the second.
    fn band(&self, operation: &'static str, bounds: [i128; 2]) -> Result<View> {
        let [.., rows, cols] = *self.shape() else {
            return Err(Error::shape(operation, self.shape(), "the array must have at least two axes"));
        };
        let [low, high] = bounds.map(|bound| bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
        let [row, col] = [0, 1].map(|axis| coordinate::<u64>(&[rows, cols], axis));
        let keeps = col.zip_map(row, |j, i| {
            (j - i).cast::<i64>().greater_equal(low) & (j - i).cast::<i64>().less_equal(high)
        });
        let zero = OperandRef::scalar(crate::array::element::erase(T::default()));
        combine(
            operation,
            Action::Apply(Op::Select),
            T::DTYPE,
            &[OperandRef::array(&keeps.view), OperandRef::array(&self.view), zero],
        )
    }

    /// The square matrix with `diagonal` on its diagonal, and zeros elsewhere.
    ///
    /// # Panics
    /// Unless `diagonal` has one axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::from_diag(&array![1, 2]), array![[1, 0], [0, 2]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn from_diag(diagonal: &NdArray<T>) -> Self {
        diagonal.derive(|view| match *view.shape() {
            [len] => Self::new(view.with(view.layout.broadcast("from_diag", &[len, len])?))
                .band("from_diag", [0, 0]),
            _ => Err(Error::shape("from_diag", view.shape(), "the diagonal must have one axis")),
        })
    }
}

impl<T: Number> NdArray<T> {
    /// The differences between neighbours along `axis`, applied `n` times. Each time the axis gets one element shorter,
    /// until it is empty.
    ///
    /// # Panics
    /// If the axis does not exist.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![1, 4, 9, 16].diff(2, 0), ndfuse::array![2, 2]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn diff(&self, n: usize, axis: impl IntoAxis) -> Self {
        self.derive(|view| {
            let axis = view.layout.axis("diff", axis.axis())?;
            let but_last = |array: &Self| {
                let mut layout = array.view.layout.clone();
                layout.shape[axis] -= 1;
                Self::new(array.view.with(layout))
            };
            let step = |array: Self, _| but_last(&array.flip(axis)).flip(axis) - but_last(&array);
            Ok((0..n.min(view.shape()[axis])).fold(self.clone(), step).view)
        })
    }

    /// The sum of a matrix's diagonal.
    ///
    /// # Panics
    /// Unless the array has two axes.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].trace().item()?, 5);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn trace(&self) -> Self {
        self.derive(|_| self.matrix_shape("trace").map(|_| self.diag().sum().view))
    }
}
