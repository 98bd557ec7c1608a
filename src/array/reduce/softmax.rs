//! Softmax and its relatives. Each lane's largest element is subtracted first, so the exponentials cannot overflow.

use crate::array::{Float, NdArray};
use crate::layout::IntoAxis;

impl<T: Float> NdArray<T> {
    /// The exponentials along `axis`, scaled to sum to 1. Large elements do not overflow.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1000.0, 1000.0].softmax(0), array![0.5, 0.5]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn softmax(&self, axis: impl IntoAxis) -> Self {
        self.compose(
            "softmax",
            &[],
            || Ok(self.softmax_along(self.view.layout.axis("softmax", axis.axis())?)),
        )
    }

    fn softmax_along(&self, axis: usize) -> Self {
        if const { T::DTYPE.is_half() } {
            return self.cast::<f32>().softmax_along(axis).cast();
        }
        if self.is_empty() {
            return self.clone();
        }
        let weights = (self - self.max_axis(axis).insert_axis(axis)).exp();
        &weights / weights.sum_axis(axis).insert_axis(axis)
    }

    /// The logarithm of the sum of the exponentials along `axis`, which the result lacks. Large elements do not
    /// overflow.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1000.0, 1000.0].logsumexp(0).item()?, 1000.0 + 2f64.ln());
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn logsumexp(&self, axis: impl IntoAxis) -> Self {
        self.compose("logsumexp", &[], || {
            Ok(self.logsumexp_along(self.view.layout.axis("logsumexp", axis.axis())?))
        })
    }

    fn logsumexp_along(&self, axis: usize) -> Self {
        if const { T::DTYPE.is_half() } {
            return self.cast::<f32>().logsumexp_along(axis).cast();
        }
        let shift = self.largest_finite(axis);
        (self - shift.insert_axis(axis)).exp().sum_axis(axis).ln() + shift
    }

    /// The logarithm of [`softmax`](Self::softmax). It stays finite even where the softmax would round to zero.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![0.0, -1000.0].log_softmax(0), array![0.0, -1000.0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn log_softmax(&self, axis: impl IntoAxis) -> Self {
        self.compose("log_softmax", &[], || {
            Ok(self.log_softmax_along(self.view.layout.axis("log_softmax", axis.axis())?))
        })
    }

    fn log_softmax_along(&self, axis: usize) -> Self {
        if const { T::DTYPE.is_half() } {
            return self.cast::<f32>().log_softmax_along(axis).cast();
        }
        let shifted = self - self.largest_finite(axis).insert_axis(axis);
        &shifted - shifted.exp().sum_axis(axis).ln().insert_axis(axis)
    }

    /// Each lane's largest element, or 0 where subtracting that would turn an infinity into a NaN.
    fn largest_finite(&self, axis: usize) -> Self {
        let largest = if self.shape()[axis] == 0 { self.sum_axis(axis) } else { self.max_axis(axis) };
        largest.mapv(|x| x.is_finite().if_else(x, T::zero()))
    }
}
