//! Functions of NumPy and ndarray that are a few other operations.

use super::gather::coordinate;
use super::operand::{Argument, combine};
use super::{Element, NdArray, Number, Real};
use crate::error::{Error, Result};
use crate::graph::{Action, View};
use crate::layout::{Dims, IntoAxes, IntoAxis, IntoIndex, check_shape};
use crate::op::Op;

impl<T: Element> NdArray<T> {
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
        let zero = Argument::scalar(super::element::erase(T::default()));
        combine(
            operation,
            Action::Apply(Op::Select),
            T::DTYPE,
            &[Argument::array(&keeps.view), Argument::array(&self.view), zero],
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

    /// How many elements are not zero.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[0.5, 0.0], [2.0, 3.0]];
    /// assert_eq!((m.count_nonzero().item()?, m.count_nonzero_axis(1)), (3, array![1, 2]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    pub fn count_nonzero(&self) -> NdArray<i64> {
        self.cast::<bool>().cast::<i64>().sum()
    }

    /// Like [`count_nonzero`](Self::count_nonzero), which has an example, over `axes` only.
    ///
    /// # Panics
    /// If an axis does not exist or is given twice.
    #[must_use]
    #[track_caller]
    pub fn count_nonzero_axis(&self, axes: impl IntoAxes) -> NdArray<i64> {
        self.cast::<bool>().cast::<i64>().sum_axis(axes)
    }

    /// The elements in row-major order, by value, from a copy on the host.
    ///
    /// # Errors
    /// If pending work fails or memory runs out.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].t().iter()?.nth(1), Some(3));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn iter(&self) -> Result<impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone + use<T>> {
        self.to_vec().map(Vec::into_iter)
    }
}

impl<T: Number> NdArray<T> {
    /// The differences between neighbours along `axis`, taken `n` times over. Each time the axis loses an
    /// element, while it has any.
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

    /// The matrix of each element times each of `other`, both in row-major order.
    ///
    /// # Panics
    /// If the result would be too large.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![1, 2].outer(&ndfuse::array![3, 4]), ndfuse::array![[3, 4], [6, 8]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn outer(&self, other: &NdArray<T>) -> Self {
        self.flatten().insert_axis(1) * other.flatten()
    }

    /// The inner products of the vectors along the last axis, with this array's conjugated. The other axes
    /// broadcast.
    ///
    /// # Panics
    /// If the last axes differ, or the others do not broadcast.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].vecdot(&ndfuse::array![1, 10]), ndfuse::array![21, 43]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn vecdot(&self, other: &NdArray<T>) -> Self {
        if T::DTYPE.is_half() {
            return self.cast::<f32>().vecdot(&other.cast()).cast();
        }
        let products = match (self.shape().last(), other.shape().last()) {
            (Some(left), Some(right)) if left == right => combine(
                "vecdot",
                Action::Apply(Op::Mul),
                T::DTYPE,
                &[Argument::array(&self.conjugated().view), Argument::array(&other.view)],
            ),
            _ => Err(Error::mismatch("vecdot", self.shape(), other.shape())),
        };
        Self::or_raise(products, &[&self.view, &other.view]).sum_axis(-1)
    }

    /// The complex conjugate, or for real numbers the array itself.
    pub(super) fn conjugated(&self) -> Self {
        if T::DTYPE.is_complex() {
            Self::apply(Op::Conj, &[Argument::array(&self.view)])
        } else {
            self.clone()
        }
    }

    /// Sums products over pairs of this array's `axes` and the `other_axes` of `other`. The result has this
    /// array's remaining axes, and then the other's.
    ///
    /// # Panics
    /// If an axis does not exist or is given twice, or the paired axes differ in number or length.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let (a, b) = (NdArray::<i32>::ones((2, 3, 4)), NdArray::ones((4, 3, 5)));
    /// assert_eq!(a.tensordot(&b, [1, 2], [1, 0]), NdArray::from_elem((2, 5), 12));
    /// ```
    #[must_use]
    #[track_caller]
    pub fn tensordot(&self, other: &NdArray<T>, axes: impl IntoAxes, other_axes: impl IntoAxes) -> Self {
        // An array as a matrix of the remaining axes by the paired ones, and the lengths of both kinds.
        let split = |array: &Self, axes: &[i128]| {
            let paired = array.view.layout.distinct_axes("tensordot", axes)?;
            let order = (0..array.ndim()).filter(|axis| !paired.contains(axis)).chain(paired.iter().copied());
            let moved = Self::new(array.view.with(array.view.layout.pick(order)));
            let (rest, inner) = moved.shape().split_at(array.ndim() - paired.len());
            Ok::<_, Error>((
                moved.reshape((rest.iter().product(), inner.iter().product()))?,
                rest.to_vec(),
                inner.to_vec(),
            ))
        };
        let product = || {
            let ((a, rows, inner), (b, cols, other_inner)) =
                (split(self, &axes.axes())?, split(other, &other_axes.axes())?);
            if inner != other_inner {
                return Err(Error::mismatch("tensordot", self.shape(), other.shape()));
            }
            let shape = [rows, cols].concat();
            check_shape("tensordot", &shape)?;
            Ok(Self::new(a.product_with(&b.t())?).reshape(shape)?.view)
        };
        Self::or_raise(product(), &[&self.view, &other.view])
    }
}

impl<T: Real> NdArray<T> {
    /// -1, 0 or 1, as in NumPy: unlike [`signum`](Self::signum), it is 0 for either zero.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![-2.0, 0.0].sign(), ndfuse::array![-1.0, 0.0]);
    /// ```
    #[must_use]
    pub fn sign(&self) -> Self {
        self.mapv(|x| x.equal(T::zero()).if_else(T::zero(), x.signum()))
    }
}
