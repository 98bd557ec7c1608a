//! Interpolating, differentiating and integrating sampled functions.

use super::gather::slices_at;
use super::sort::searched;
use crate::array::{Expr, Float, Inexact, NdArray, concatenate, unreadable};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::IntoAxis;

/// Linear interpolation, a fraction `t` of the way from `a` to `b`. It is exact if `t` is 0 or `a` equals `b`, and
/// never overflows. Strictly between a finite number and an infinity, it gives that infinity.
pub(crate) fn lerp<T: Float>(a: Expr<T>, b: Expr<T>, t: Expr<T>) -> Expr<T> {
    let (gap, rest) = (b - a, T::one() - t);
    let from_nearer_end = t.less(T::lit(0.5)).if_else(a + gap * t, b - gap * rest);
    // A fraction that has rounded to 1 must not multiply an infinity by 0.
    let weighted = a.is_finite().if_else(a * rest, a) + b * t;
    (t.equal(T::zero()) | a.equal(b)).if_else(a, gap.is_finite().if_else(from_nearer_end, weighted))
}

impl<T: Float> NdArray<T> {
    /// Piecewise linear interpolation through the points (`xp`, `fp`), evaluated at each element. Beyond the first or
    /// the last point it gives that point's value. `xp` is computed now, to check its order.
    ///
    /// # Panics
    /// Unless `xp` and `fp` are non-empty vectors of the same length, and `xp` has no NaN and never decreases.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![-1.0, 0.5, 2.0].interp(&array![0.0, 1.0, 3.0], &array![4.0, 8.0, 0.0]), array![4.0, 6.0, 4.0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn interp(&self, xp: &NdArray<T>, fp: &NdArray<T>) -> Self {
        self.compose("interp", &[&xp.view, &fp.view], || {
            if xp.shape() != fp.shape() {
                return Err(Error::mismatch("interp", xp.shape(), fp.shape()));
            }
            let (1, len @ 1..) = (xp.ndim(), xp.len()) else {
                return Err(Error::shape("interp", xp.shape(), "xp must be a vector of at least one point"));
            };
            // A single point is compared with itself, which detects a NaN.
            let pairs = (len - 1).max(1);
            match xp.narrowed(0, 0, pairs).less_equal(xp.narrowed(0, len - pairs, pairs)).all().item() {
                Ok(true) => self.interpolated(xp, fp),
                Ok(false) => Err(Error::argument("interp", "xp must be in rising order, with no NaN")),
                Err(error) => Ok(NdArray::new(unreadable(error, T::DTYPE, self.shape()))),
            }
        })
    }

    fn interpolated(&self, xp: &NdArray<T>, fp: &NdArray<T>) -> Result<Self> {
        if const { T::DTYPE.is_half() } {
            return Ok(self.cast::<f32>().interpolated(&xp.cast(), &fp.cast())?.cast());
        }
        let above = NdArray::<i64>::new(searched("interp", &xp.view, &self.view, true, DType::I64)?);
        let [before, after] = [(&above - 1).maximum(0), above.minimum(xp.len() as i64 - 1)];
        let at = |table: &Self, index: &NdArray<i64>| slices_at(&table.view, 0, &index.view).map(Self::new);
        let points = (at(xp, &before)?, at(xp, &after)?, at(fp, &before)?, at(fp, &after)?);
        Ok(self.zip_map(points, |x, (x0, x1, f0, f1)| {
            // Points whose distance overflows are halved first. Beyond either end, the two points are the same.
            let scale = (x1 - x0).is_finite().if_else(T::one(), T::lit(0.5));
            let fraction =
                x0.equal(x1).if_else(T::zero(), (x * scale - x0 * scale) / (x1 * scale - x0 * scale));
            x.is_nan().if_else(x, lerp(f0, f1, fraction))
        }))
    }
}

impl<T: Inexact> NdArray<T> {
    /// The slope along `axis`, of samples that lie `spacing` apart: by central differences, and at both ends by
    /// one-sided ones.
    ///
    /// # Panics
    /// If the axis does not exist, or has fewer than two elements.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![0.0, 1.0, 4.0, 9.0].gradient(0, 0.5), ndfuse::array![2.0, 4.0, 8.0, 10.0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn gradient(&self, axis: impl IntoAxis, spacing: T) -> Self {
        self.compose("gradient", &[], || {
            let axis = self.view.layout.axis("gradient", axis.axis())?;
            let len @ 2.. = self.shape()[axis] else {
                return Err(Error::shape(
                    "gradient",
                    self.shape(),
                    format!("axis {axis} must have at least two elements"),
                ));
            };
            let slopes = |start: usize, steps: usize, count: usize| {
                (self.narrowed(axis, start + steps, count) - self.narrowed(axis, start, count))
                    / (spacing * T::lit(steps as f64))
            };
            concatenate(axis, &[slopes(0, 1, 1), slopes(0, 2, len - 2), slopes(len - 2, 1, 1)])
        })
    }

    /// The integral along `axis` by the trapezoidal rule, of samples that lie `spacing` apart. The result lacks
    /// that axis.
    ///
    /// # Panics
    /// If the axis does not exist.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1.0, 2.0, 5.0]].trapezoid(1, 0.5), ndfuse::array![2.5]);
    /// ```
    #[must_use]
    #[track_caller]
    #[doc(alias = "trapz")]
    pub fn trapezoid(&self, axis: impl IntoAxis, spacing: T) -> Self {
        self.compose("trapezoid", &[], || {
            let axis = self.view.layout.axis("trapezoid", axis.axis())?;
            Ok(self.area(axis, &NdArray::scalar(spacing)))
        })
    }

    fn area(&self, axis: usize, spacing: &Self) -> Self {
        if const { T::DTYPE.is_half() } {
            return self.cast::<f32>().area(axis, &spacing.cast()).cast();
        }
        let (len, half) = (self.shape()[axis], T::lit(0.5));
        if len < 2 {
            return self.narrowed(axis, 0, 0).sum_axis(axis);
        }
        let ends = self.index_axis(axis, 0) * half + self.index_axis(axis, len - 1) * half;
        (self.narrowed(axis, 1, len - 2).sum_axis(axis) + ends) * spacing
    }
}
