//! Reductions by label.

use std::fmt;

use super::labels::Labels;
use super::variance;
use crate::array::{Element, Float, Inexact, Integer, NdArray, Number, Real, failure};
use crate::error::{Error, Result};
use crate::layout::IntoAxis;
use crate::op::{Aggregate, End};

/// An array whose slices along one axis each belong to a group, from [`grouped`](NdArray::grouped).
///
/// In each result, that axis has an index for each group. Sums are as accurate as [`sum`](NdArray::sum), and have the
/// same bits on every run. An empty group has a `count` and a `sum` of 0, and NaN for any other result. For integers,
/// its `min` is the type's largest value and its `max` the smallest.
///
/// ```
/// # use ndfuse::prelude::*;
/// let table = array![[1.0, 10.0], [5.0, 20.0], [3.0, 30.0]];
/// let groups = table.grouped(0, &array![0, 1, 0], 2);
/// assert_eq!(groups.count(), array![2, 1]);
/// assert_eq!(groups.sum(), array![[4.0, 40.0], [5.0, 20.0]]);
/// assert_eq!(groups.mean(), array![[2.0, 20.0], [5.0, 20.0]]);
/// assert_eq!(groups.var(0.0), array![[1.0, 100.0], [0.0, 0.0]]);
/// assert_eq!((groups.min().row(0), groups.max().row(0)), (array![1.0, 10.0], array![3.0, 30.0]));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Grouped<T> {
    /// After a wrong argument inside `checked`, this is a failed array and `labels` is `None`.
    values: NdArray<T>,
    labels: Option<Labels>,
    axis: usize,
}

impl<T: Element> fmt::Debug for Grouped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.labels.as_ref().map_or(0, |labels| labels.groups);
        f.debug_struct("Grouped")
            .field("values", &self.values)
            .field("axis", &self.axis)
            .field("groups", &groups)
            .finish()
    }
}

impl<T: Element> NdArray<T> {
    /// Groups the slices along `axis` by their labels, for reductions over each group, as pandas' `groupby` does.
    /// [`Grouped`] has an example.
    ///
    /// Labels go from 0 to `groups - 1`; [`unique_inverse`](Self::unique_inverse) turns other keys into such labels. If
    /// a label is out of range, reading a result gives [`Error::IndexOutOfRange`].
    ///
    /// # Panics
    /// If the axis does not exist, `labels` is not a vector as long as the axis, `groups` is 2³² or more, or there are
    /// labels but no groups.
    #[track_caller]
    #[doc(alias = "groupby", alias = "segment_sum")]
    pub fn grouped(&self, axis: impl IntoAxis, labels: &NdArray<i64>, groups: usize) -> Grouped<T> {
        let grouped = self.view.layout.axis("grouped", axis.axis()).and_then(|axis| {
            if labels.shape() != [self.shape()[axis]] {
                let reason = format!(
                    "the labels must be a vector of {}, one for each index along axis {axis}",
                    self.shape()[axis]
                );
                return Err(Error::shape("grouped", labels.shape(), reason));
            }
            Ok(Grouped {
                values: self.clone(),
                labels: Some(Labels::checked("grouped", labels, groups)?),
                axis,
            })
        });
        match grouped {
            Ok(grouped) => grouped,
            Err(error) => Grouped {
                values: NdArray::new(failure(error, T::DTYPE, &[&self.view, &labels.view])),
                labels: None,
                axis: 0,
            },
        }
    }
}

impl<T: Integer> NdArray<T> {
    /// How often each number from 0 to `len - 1` occurs. If any other number occurs, reading the result gives
    /// [`Error::IndexOutOfRange`].
    ///
    /// # Panics
    /// If `len` is 2³² or more, or is 0 and there are elements.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![2, 0, 2].bincount(4), ndfuse::array![1, 0, 2, 0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn bincount(&self, len: usize) -> NdArray<i64> {
        let are_all_valid = !T::DTYPE.is_signed() && T::max_value().to_usize().is_some_and(|most| most < len);
        self.compose("bincount", &[], || match are_all_valid {
            true => Labels::lenient("bincount", self, len)?.count(),
            false => Labels::checked("bincount", &self.cast(), len)?.count(),
        })
    }
}

impl<T: Element> Grouped<T> {
    #[track_caller]
    fn reduce<U: Element>(
        &self,
        operation: &'static str,
        reduce: impl FnOnce(&Labels) -> Result<NdArray<U>>,
    ) -> NdArray<U> {
        self.values
            .compose(operation, &[], || self.labels.as_ref().map_or_else(|| Ok(self.values.cast()), reduce))
    }

    /// How many slices each group has, as a vector. See the [example](Grouped).
    #[must_use]
    pub fn count(&self) -> NdArray<i64> {
        self.reduce("count", Labels::count)
    }

    /// The counts, in a shape that broadcasts to the other results.
    fn counts(&self, labels: &Labels) -> Result<NdArray<i64>> {
        Ok(labels
            .count()?
            .in_shape(&[&[labels.groups][..], &vec![1; self.values.ndim() - self.axis - 1]].concat()))
    }

    fn widened(&self) -> Grouped<f32> {
        Grouped { values: self.values.cast(), labels: self.labels.clone(), axis: self.axis }
    }
}

impl<T: Number> Grouped<T> {
    /// Each group's sum. Integers wrap. See the [example](Grouped).
    #[must_use]
    #[track_caller]
    pub fn sum(&self) -> NdArray<T> {
        self.reduce("sum", |labels| labels.aggregate("sum", &self.values, self.axis, Aggregate::Sum))
    }
}

impl<T: Inexact> Grouped<T> {
    /// Each group's mean. See the [example](Grouped).
    #[must_use]
    #[track_caller]
    pub fn mean(&self) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.widened().mean().cast();
        }
        self.reduce("mean", |labels| Ok(self.sum() / self.counts(labels)?.cast::<T>()))
    }
}

impl<T: Real> Grouped<T> {
    /// Each group's smallest element, or NaN if the group contains a NaN. See the [example](Grouped).
    #[must_use]
    #[track_caller]
    pub fn min(&self) -> NdArray<T> {
        self.reduce("min", |labels| {
            labels.aggregate("min", &self.values, self.axis, Aggregate::Extreme(End::Smallest))
        })
    }

    /// Each group's largest element, or NaN if the group contains a NaN. See the [example](Grouped).
    #[must_use]
    #[track_caller]
    pub fn max(&self) -> NdArray<T> {
        self.reduce("max", |labels| {
            labels.aggregate("max", &self.values, self.axis, Aggregate::Extreme(End::Largest))
        })
    }
}

impl<T: Float> Grouped<T> {
    /// Each group's [variance](NdArray::var). See the [example](Grouped).
    #[must_use]
    #[track_caller]
    pub fn var(&self, ddof: f64) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.widened().var(ddof).cast();
        }
        self.reduce("var", |labels| {
            let (sum, count) = (
                |values: &NdArray<T>| labels.aggregate("var", values, self.axis, Aggregate::Sum),
                self.counts(labels)?,
            );
            let deviations =
                &self.values - labels.spread(&(sum(&self.values)? / count.cast::<T>()), self.axis)?;
            Ok(variance(&sum(&deviations)?, &sum(&(&deviations * &deviations))?, &count, ddof))
        })
    }
}
