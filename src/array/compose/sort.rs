//! Sorting, searching, and the set operations built on them.

use super::gather::slices_at;
use super::lanes::{as_rows, check_lane, from_rows};
use crate::array::{NdArray, Real, composite, concatenate};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{dense, invoke};
use crate::graph::View;
use crate::layout::IntoAxis;
use crate::primitives::search::Search;
use crate::primitives::sort::Sort;
use crate::s;

fn sort(operation: &'static str, view: &View, axis: i128, indices: bool) -> Result<View> {
    let (axis, dtype) =
        (view.layout.axis(operation, axis)?, if indices { DType::I64 } else { view.node.dtype });
    check_lane(operation, view, view.shape()[axis])?;
    let rows = as_rows(view, &[axis]);
    let sorted = invoke(operation, Sort { indices }, &[&rows], dtype, rows.shape())?;
    from_rows(operation, &sorted, view.shape(), axis)
}

/// For each of `values`, how many elements of a sorted vector are less than it, or with `right`, less or equal. `dtype`
/// is the result's type: `i64`, or `u32` if that is wide enough.
pub(crate) fn searched(
    operation: &'static str,
    sorted: &View,
    values: &View,
    right: bool,
    dtype: DType,
) -> Result<View> {
    invoke(operation, Search { right }, &[&dense(sorted), &dense(values)], dtype, values.shape())
}

impl<T: Real> NdArray<T> {
    /// Sorts each lane along `axis` in ascending order. The sort is stable, `-0.0` equals `0.0`, and NaN comes last.
    ///
    /// # Panics
    /// If the axis does not exist, or has 2³² elements or more.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[3, 1, 2], [0, 5, 4]].sorted(1), array![[1, 2, 3], [0, 4, 5]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn sorted(&self, axis: impl IntoAxis) -> Self {
        self.derive(|view| sort("sorted", view, axis.axis(), false))
    }

    /// The indices along `axis` that [`sorted`](Self::sorted) takes its elements from.
    ///
    /// # Panics
    /// As `sorted` does.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![2.0, f32::NAN, 1.0, 2.0].argsort(0), array![2, 0, 3, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn argsort(&self, axis: impl IntoAxis) -> NdArray<i64> {
        self.derive(|view| sort("argsort", view, axis.axis(), true))
    }

    /// For each of `values`, how many elements of this sorted vector lie below it.
    ///
    /// # Panics
    /// Unless this array has one axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![10, 20, 20].searchsorted(&array![20, 99]), array![1, 3]);
    /// assert_eq!(array![10, 20, 20].searchsorted_right(&array![20, 5]), array![3, 0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn searchsorted(&self, values: &NdArray<T>) -> NdArray<i64> {
        self.search("searchsorted", values, false)
    }

    /// Like [`searchsorted`](Self::searchsorted), which has an example, but counts equal elements too.
    ///
    /// # Panics
    /// Unless this array has one axis.
    #[must_use]
    #[track_caller]
    pub fn searchsorted_right(&self, values: &NdArray<T>) -> NdArray<i64> {
        self.search("searchsorted_right", values, true)
    }

    #[track_caller]
    fn search(&self, operation: &'static str, values: &NdArray<T>, right: bool) -> NdArray<i64> {
        let places = match self.ndim() {
            1 => searched(operation, &self.view, &values.view, right, DType::I64),
            _ => Err(Error::shape(operation, self.shape(), "the sorted array must have one axis")),
        };
        NdArray::or_raise(places, &[&values.view, &self.view])
    }

    /// Whether each element equals any of `candidates`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2, 3].isin(&array![3, 1]), array![true, false, true]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn isin(&self, candidates: &NdArray<T>) -> NdArray<bool> {
        let inputs = [&self.view, &candidates.view];
        let found = composite("isin", &inputs, || {
            let sorted = candidates.flatten().sorted(0);
            Ok((sorted.searchsorted(self).less(sorted.searchsorted_right(self)) & self.equal(self)).view)
        });
        NdArray::or_raise(found, &inputs)
    }

    /// The distinct elements in rising order, with all NaNs counting as one. They are found now.
    ///
    /// # Errors
    /// If pending work fails, or there are 2³² elements or more.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let x = array![[7, 3], [7, 7]];
    /// assert_eq!(x.unique()?, array![3, 7]);
    /// assert_eq!(x.unique_counts()?, (array![3, 7], array![1, 3]));
    /// assert_eq!(x.unique_inverse()?, (array![3, 7], array![[1, 0], [1, 1]]));
    /// assert_eq!(x.unique_indices()?, (array![3, 7], array![1, 0]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn unique(&self) -> Result<Self> {
        Ok(self.runs("unique")?.0)
    }

    /// The [`unique`](Self::unique) elements, as in its example, and how often each occurs.
    ///
    /// # Errors
    /// As for `unique`.
    pub fn unique_counts(&self) -> Result<(Self, NdArray<i64>)> {
        let (values, starts) = self.runs("unique_counts")?;
        Ok((values, concatenate(0, &[starts, NdArray::from_elem(1, self.len() as i64)])?.diff(1, 0)))
    }

    /// The [`unique`](Self::unique) elements, as in its example, and each element's index among them.
    ///
    /// # Errors
    /// As for `unique`.
    pub fn unique_inverse(&self) -> Result<(Self, NdArray<i64>)> {
        self.runs("unique_inverse").map(|(values, _)| (values.clone(), values.searchsorted(self)))
    }

    /// The [`unique`](Self::unique) elements, as in its example, and the first row-major position of each.
    ///
    /// # Errors
    /// As for `unique`.
    pub fn unique_indices(&self) -> Result<(Self, NdArray<i64>)> {
        let (values, starts) = self.runs("unique_indices")?;
        Ok((values, NdArray::new(slices_at(&self.flatten().argsort(0).view, 0, &starts.view)?)))
    }

    /// The distinct elements, and the position in the sorted array at which the run of each starts.
    fn runs(&self, operation: &'static str) -> Result<(Self, NdArray<i64>)> {
        let sorted = Self::new(sort(operation, &self.flatten().view, 0, false)?).eval()?;
        let starts = if sorted.is_empty() {
            sorted.cast()
        } else {
            let changes =
                sorted.slice(s![..-1]).zip_map(sorted.slice(s![1..]), |a, b| a.not_equal(b) & a.equal(a));
            NdArray::new(changes.pad(&[(1, 0)], true).true_positions(DType::I64)?)
        };
        Ok((Self::new(slices_at(&sorted.view, 0, &starts.view)?).eval()?, starts))
    }
}
