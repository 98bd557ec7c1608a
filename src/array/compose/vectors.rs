//! Cross and Kronecker products, which need no reduction.

use crate::array::{NdArray, Number, stack};
use crate::error::Error;
use crate::layout::{Dims, check_shape, common_shape};

impl<T: Number> NdArray<T> {
    /// The cross products of the vectors of three elements along the last axis. The other axes broadcast.
    ///
    /// # Panics
    /// If a last axis has another length, or the others do not broadcast.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 0, 0], [0, 0, 2]].cross(&ndfuse::array![0, 1, 0]), ndfuse::array![[0, 0, 1], [-2, 0, 0]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn cross(&self, other: &NdArray<T>) -> Self {
        self.compose("cross", &[&other.view], || {
            if let Some(array) = [self, other].into_iter().find(|array| array.shape().last() != Some(&3)) {
                return Err(Error::shape("cross", array.shape(), "the last axis must have three elements"));
            }
            common_shape("cross", self.shape(), other.shape())?;
            let [a, b] = [self, other].map(|array| [0, 1, 2].map(|k| array.index_axis(-1, k)));
            stack(-1, &[(1, 2), (2, 0), (0, 1)].map(|(i, j)| &a[i] * &b[j] - &a[j] * &b[i]))
        })
    }

    /// The Kronecker product: a block for each element, which is that element times `other`. The two are aligned at
    /// their last axes, as in broadcasting.
    ///
    /// # Panics
    /// If the result would be too large.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 10]].kron(&ndfuse::array![[1], [2]]), ndfuse::array![[1, 10], [2, 20]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn kron(&self, other: &NdArray<T>) -> Self {
        self.compose("kron", &[&other.view], || {
            let rank = self.ndim().max(other.ndim());
            let [outer, inner] =
                [self, other].map(|array| [&vec![1; rank - array.ndim()], array.shape()].concat());
            let shape: Dims =
                outer.iter().zip(&inner).map(|(blocks, len)| blocks.saturating_mul(*len)).collect();
            check_shape("kron", &shape)?;
            // The axes of the two arrays are interleaved, and each array has length 1 along the other's axes.
            let axes = outer.iter().zip(&inner).flat_map(|(&blocks, &len)| [(blocks, 1), (1, len)]);
            let (left, right): (Dims, Dims) = axes.filter(|&lens| lens != (1, 1)).unzip();
            (self.reshape(&left[..])? * other.reshape(&right[..])?).reshape(&shape[..])
        })
    }
}
