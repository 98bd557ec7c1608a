//! Covariance and correlation matrices.

use crate::array::{Float, NdArray};
use crate::error::{Error, Result};

impl<T: Float> NdArray<T> {
    /// The covariance matrix, where each row is a variable and each column an observation. Transpose a table whose
    /// columns are the variables. `ddof` is as in [`var`](Self::var), and a vector gives its variance.
    ///
    /// # Panics
    /// Unless the array has one or two axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]].cov(1.0), array![[1.0, -2.0], [-2.0, 4.0]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn cov(&self, ddof: f64) -> Self {
        self.compose("cov", &[], || self.covariance(Some(ddof)))
    }

    /// Pearson's correlation of each row with each: [`cov`](Self::cov), scaled to lie from -1 to 1. It is NaN for
    /// a row that does not vary.
    ///
    /// # Panics
    /// Unless the array has one or two axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[0.0, 2.0], [4.0, 0.0]].corrcoef(), array![[1.0, -1.0], [-1.0, 1.0]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn corrcoef(&self) -> Self {
        self.compose("corrcoef", &[], || self.covariance(None))
    }

    /// The covariance, or without `ddof` the correlation.
    fn covariance(&self, ddof: Option<f64>) -> Result<Self> {
        if const { T::DTYPE.is_half() } {
            return Ok(self.cast::<f32>().covariance(ddof)?.cast());
        }
        let count = match *self.shape() {
            [_] => return Ok(self.insert_axis(0).covariance(ddof)?.in_shape(&[])),
            [_, count] => count as f64,
            _ => return Err(Error::shape("cov", self.shape(), "the array must have one or two axes")),
        };
        // A transposed table is centred in its memory order, and the product reads it in place.
        let is_transposed = self.strides()[0].unsigned_abs() < self.strides()[1].unsigned_abs();
        let centred = if is_transposed { self.t().centred(0).t() } else { self.centred(1) };
        let freedom = count - ddof.unwrap_or(0.0);
        let covariance =
            centred.dot(&centred.t()) / T::lit(if freedom.min(count) > 0.0 { freedom } else { f64::NAN });
        if ddof.is_some() {
            return Ok(covariance);
        }
        let deviations = covariance.diag().sqrt();
        Ok((covariance / deviations.insert_axis(1) / deviations).clamp(-T::one(), T::one()))
    }

    /// The deviations from the means along `axis`. The first element is subtracted beforehand, so that an offset common
    /// to all elements costs no precision, and equal elements give exactly zero.
    fn centred(&self, axis: usize) -> Self {
        if self.is_empty() {
            return self.clone();
        }
        let shifted = || self - self.narrowed(axis, 0, 1);
        shifted() - shifted().mean_axis(axis).insert_axis(axis)
    }
}
