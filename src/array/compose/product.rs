//! Matrix products.

use super::uncopied::uncopied;
use crate::array::operand::{OperandRef, combine, combine_or_raise};
use crate::array::views::reshaped;
use crate::array::{NdArray, Number, composite};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{dense, invoke};
use crate::graph::{Action, View};
use crate::layout::{Dims, IntoAxes, check_shape, common_shape};
use crate::op::Op;
use crate::primitives::matmul::{MIN_DOT_LEN, Matmul};

/// On a device, a result matrix of at most this many elements would leave most of a tile idle.
const MAX_TINY: usize = 64;

fn is_repeated(view: &View, axis: usize) -> bool {
    view.shape()[axis] > 1 && view.layout.strides[axis] == 0
}

/// Merges the batch axes of matrices into one. If that takes a copy, transposed matrices stay transposed in it.
fn stacked(view: &View, [count, rows, cols]: [usize; 3]) -> View {
    let rank = view.layout.rank();
    if view.layout.strides[rank - 2] != 1 || rows.min(cols) < 2 {
        return reshaped(view, &[count, rows, cols]);
    }
    let transposed = reshaped(&view.with(view.layout.with_last(&[rank - 2])), &[count, cols, rows]);
    transposed.with(transposed.layout.with_last(&[1]))
}

/// Whether a matrix-vector product reads a large stored matrix in memory order. The host has dedicated loops for that
/// case, which are quicker than a fused reduction.
fn streams_matrix(a: &View, b: &View) -> bool {
    let (matrix, across) = if a.shape()[1] == 1 { (b, 2) } else { (a, 1) };
    matches!(matrix.node.dtype, DType::F32 | DType::F64)
        && !matrix.node.is_pending()
        && ((a.layout.strides[2], b.layout.strides[1]) == (1, 1) || matrix.layout.strides[across] == 1)
        && matrix.shape()[1].min(matrix.shape()[2]) >= MIN_DOT_LEN
}

impl<T: Number> NdArray<T> {
    /// The matrix product, by the rules of NumPy's `matmul`.
    ///
    /// The last two axes are the matrices, and any before them broadcast. A vector is a row on the left and
    /// a column on the right, and the result lacks that axis. Transposed operands are read in place.
    /// Halves are added up as `f32`, integers wrap, and nothing is conjugated.
    ///
    /// # Panics
    /// If either array has no axes, the inner lengths differ, or the batch axes do not broadcast.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[1, 2], [3, 4]];
    /// assert_eq!(m.dot(&m.t()), array![[5, 11], [11, 25]]);
    /// assert_eq!(m.dot(&array![1, -1]), array![-1, -1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn dot(&self, other: &NdArray<T>) -> NdArray<T> {
        NdArray::or_raise(self.product_with(other), &[&self.view, &other.view])
    }

    pub(super) fn product_with(&self, other: &NdArray<T>) -> Result<View> {
        let mismatch = || Error::mismatch("dot", self.shape(), other.shape());
        let (left, rows, k) = match self.shape() {
            [] => return Err(mismatch()),
            [k] => (&[][..], None, *k),
            [batch @ .., m, k] => (batch, Some(*m), *k),
        };
        let (right, cols) = match other.shape() {
            [inner] if *inner == k => (&[][..], None),
            [batch @ .., inner, n] if *inner == k => (batch, Some(*n)),
            _ => return Err(mismatch()),
        };
        if rows.or(cols).is_none() && !T::DTYPE.is_half() {
            return Ok((self * other).sum().view);
        }
        let batch = common_shape("dot", left, right).map_err(|_| mismatch())?;
        let shape: Dims = batch.iter().copied().chain(rows).chain(cols).collect();
        check_shape("dot", &shape)?;

        let (count, m, n) = (batch.iter().product::<usize>(), rows.unwrap_or(1), cols.unwrap_or(1));
        let spread = |array: &NdArray<T>, own: &[usize], sides: [usize; 2]| -> Result<View> {
            let matrices = reshaped(&array.view, &[own, &sides].concat());
            Ok(matrices.with(matrices.layout.broadcast("dot", &[&batch[..], &sides].concat())?))
        };
        let (a, b) = (spread(self, left, [m, k])?, spread(other, right, [k, n])?);
        // An operand is unstackable if merging its batch axes into one would copy it once for each broadcast repeat.
        let is_unstackable = |view: &View, sides: [usize; 2]| {
            (0..batch.len()).any(|axis| is_repeated(view, axis))
                && view.layout.reshape(&[count, sides[0], sides[1]]).is_none()
        };
        if (is_unstackable(&a, [m, k]) || is_unstackable(&b, [k, n]))
            && m.min(n).min(k).min(count) > 0
            && m * n > MAX_TINY
        {
            return Ok(reshaped(&dense(&Self::regrouped_product(&a, &b)?), &shape));
        }
        let (mut a, mut b) = (stacked(&a, [count, m, k]), stacked(&b, [count, k, n]));
        // A contiguous stack of matrices that are all multiplied by the same matrix is one tall matrix.
        if count > 1
            && b.layout.strides[0] == 0
            && let Some(tall) = a.layout.reshape(&[1, count * m, k])
        {
            (a.layout, b.layout.shape[0]) = (tall, 1);
        }

        let (count, m) = (a.shape()[0], a.shape()[1]);
        let is_on_device = !(self.device().is_host() && other.device().is_host());
        let is_tiny = count > 1 && m * n <= MAX_TINY;
        let product = if k > 0
            && if is_tiny {
                is_on_device
            } else {
                (m == 1 || n == 1) && (is_on_device || !streams_matrix(&a, &b))
            } {
            check_shape("dot", &[count, m, k, n])?;
            NdArray::<T>::new(a).sum_of_products(&NdArray::new(b)).view
        } else {
            let [(a, a_ranks), (b, b_ranks)] = [a, b].map(|view| uncopied(&view).unwrap_or((view, [1; 3])));
            invoke("dot", Matmul { ranks: [a_ranks, b_ranks] }, &[&a, &b], T::DTYPE, &[count, m, n])?
        };
        Ok(reshaped(&product, &shape))
    }

    /// The product of stacks with the same batch axes. Batch axes along which `b` is broadcast become more rows of `a`,
    /// and those along which only `a` is broadcast become more columns of `b`, so that neither is copied for each
    /// repeat.
    fn regrouped_product(a: &View, b: &View) -> Result<View> {
        let rank = a.layout.rank() - 2;
        let axes =
            |is_wanted: &dyn Fn(usize) -> bool| (0..rank).filter(|&axis| is_wanted(axis)).collect::<Dims>();
        let of_rows = axes(&|axis| is_repeated(b, axis));
        let of_cols = axes(&|axis| is_repeated(a, axis) && !is_repeated(b, axis));
        let shared = axes(&|axis| !is_repeated(a, axis) && !is_repeated(b, axis));
        let grouped = |view: &View, groups: [&[usize]; 3]| {
            let shape = groups.map(|axes| axes.iter().map(|&axis| view.shape()[axis]).product::<usize>());
            Self::new(reshaped(&view.with(view.layout.pick(groups.concat())), &shape))
        };
        let (rows, cols) = ([&of_rows[..], &[rank]].concat(), [&of_cols[..], &[rank + 1]].concat());
        let product =
            grouped(a, [&shared, &rows, &[rank + 1]]).product_with(&grouped(b, [&shared, &[rank], &cols]))?;

        let order = [&shared[..], &rows, &cols].concat();
        let shape: Dims =
            order.iter().map(|&axis| if axis == rank + 1 { b } else { a }.shape()[axis]).collect();
        let product = reshaped(&product, &shape);
        let places = (0..rank + 2).filter_map(|axis| order.iter().position(|&other| other == axis));
        Ok(product.with(product.layout.pick(places)))
    }

    /// The product as an ordinary reduction, which can fuse. It is for products that are limited by memory bandwidth.
    fn sum_of_products(&self, other: &NdArray<T>) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.cast::<f32>().sum_of_products(&other.cast()).cast();
        }
        (self.insert_axis(3) * other.insert_axis(1)).sum_axis(2)
    }

    /// The outer product: the matrix of each element times each element of `other`. Both arrays are flattened in
    /// row-major order.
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
        let (column, row) = (reshaped(&self.view, &[self.len(), 1]), reshaped(&other.view, &[other.len()]));
        let args = [OperandRef::array(&column), OperandRef::array(&row)];
        Self::new(combine_or_raise("outer", Action::Apply(Op::Mul), T::DTYPE, &args))
    }

    /// The inner products of the vectors along the last axis. This array's elements are conjugated, and the other axes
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
        if const { T::DTYPE.is_half() } {
            return self.cast::<f32>().vecdot(&other.cast()).cast();
        }
        let products = match (self.shape().last(), other.shape().last()) {
            (Some(left), Some(right)) if left == right => combine(
                "vecdot",
                Action::Apply(Op::Mul),
                T::DTYPE,
                &[OperandRef::array(&self.conjugated().view), OperandRef::array(&other.view)],
            ),
            _ => Err(Error::mismatch("vecdot", self.shape(), other.shape())),
        };
        Self::or_raise(products, &[&self.view, &other.view]).sum_axis(-1)
    }

    /// The complex conjugate, or for real numbers the array itself.
    pub(super) fn conjugated(&self) -> Self {
        if T::DTYPE.is_complex() {
            Self::apply(Op::Conj, &[OperandRef::array(&self.view)])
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
        // Reshapes an array to a matrix with the remaining axes as rows and the paired ones as columns, and gives the
        // lengths of both groups.
        let split = |array: &Self, axes: &[i128]| {
            let paired = array.view.layout.distinct_axes("tensordot", axes)?;
            let moved = Self::new(array.view.with(array.view.layout.with_last(&paired)));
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
        let inputs = [&self.view, &other.view];
        Self::or_raise(composite("tensordot", &inputs, product), &inputs)
    }
}
