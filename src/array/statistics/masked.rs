//! Reductions of the elements that a mask picks.

use std::fmt;

use super::variance;
use crate::array::compose::gather::positions;
use crate::array::reduce::Over;
use crate::array::reduce::reducer::resolve;
use crate::array::{Element, Float, Inexact, Integer, NdArray, Number, Real};
use crate::layout::{Dims, IntoAxes, IntoAxis, Layout, Strides};
use crate::op::End;

/// An array of which only some elements count, from [`masked`](NdArray::masked) or [`skip_nan`](NdArray::skip_nan).
///
/// Its reductions are lazy and fuse like those of an array. The elements that do not count may hold anything, even NaN.
/// With nothing counted, a `count` or `sum` is 0, a position is -1, and any other result is NaN. For integers, `min` is
/// then the type's largest value and `max` the smallest.
///
/// ```
/// # use ndfuse::prelude::*;
/// let m = array![[1.0, f64::NAN, 5.0], [2.0, 4.0, 12.0]];
/// assert_eq!(m.skip_nan().mean_axis(1), array![3.0, 6.0]);
/// assert_eq!(m.masked(&m.less(5.0)).argmax_axis(0), array![1, 1, -1]);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Masked<T> {
    values: NdArray<T>,
    /// Has the same shape as `values`.
    mask: NdArray<bool>,
}

impl<T: Element> fmt::Debug for Masked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masked").field("values", &self.values).field("mask", &self.mask).finish()
    }
}

impl<T: Element> NdArray<T> {
    /// Prepares reductions that count only the elements where `mask` is true. The mask broadcasts to this array's
    /// shape. It is NumPy's `where=`, and the opposite of a mask in `numpy.ma`. [`Masked`] has an example.
    ///
    /// # Panics
    /// If the mask does not broadcast.
    #[track_caller]
    pub fn masked(&self, mask: &NdArray<bool>) -> Masked<T> {
        let mask = mask.view.layout.broadcast("masked", self.shape()).map(|layout| mask.view.with(layout));
        Masked { values: self.clone(), mask: NdArray::or_raise(mask, &[&self.view]) }
    }
}

impl<T: Float> NdArray<T> {
    /// Prepares reductions that leave out NaNs, like NumPy's `nanmean` and its relatives. [`Masked`] has an example.
    #[doc(alias = "nansum", alias = "nanmean", alias = "nanmax", alias = "nanmedian")]
    pub fn skip_nan(&self) -> Masked<T> {
        Masked { values: self.clone(), mask: self.equal(self) }
    }
}

/// Defines a reduction over all counted elements and its `_axis` form, in terms of one private method.
macro_rules! reduction {
    (
        $(#[$doc:meta])* $name:ident, $name_axis:ident($axes:ident)$(($argument:ident = $example:literal))? -> $U:ty
        = |$this:ident, $operation:ident, $over:ident| $body:expr; $whole:literal, $by_rows:literal $(; $panics:literal)?
    ) => {
        $(#[$doc])*
        $(#[doc = concat!("\n# Panics\nIf ", $panics, ".")])?
        ///
        /// ```
        /// # use ndfuse::prelude::*;
        /// let m = array![[1.0, f64::NAN, 3.0], [f64::NAN, 5.0, 7.0]].skip_nan();
        #[doc = concat!("assert_eq!(m.", stringify!($name), "(", $(stringify!($example),)? ").item()?, ", $whole, ");")]
        #[doc = concat!("assert_eq!(m.", stringify!($name_axis), "(1", $(", ", stringify!($example),)? "), array!", $by_rows, ");")]
        /// # Ok::<(), ndfuse::Error>(())
        /// ```
        #[must_use]
        #[track_caller]
        pub fn $name(&self $(, $argument: f64)?) -> NdArray<$U> {
            let ($this, $operation, $over) = (self, stringify!($name), None);
            $body
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), which has an example, over `axes` only, which the result lacks.")]
        ///
        /// # Panics
        #[doc = concat!("If an axis does not exist or is given twice", $(", or ", $panics,)? ".")]
        #[must_use]
        #[track_caller]
        pub fn $name_axis(&self, axes: impl $axes $(, $argument: f64)?) -> NdArray<$U> {
            let axes = axes.axes();
            let ($this, $operation, $over) = (self, stringify!($name_axis), Some(&axes[..]));
            $body
        }
    };
}

impl<T: Element> Masked<T> {
    reduction! {
        /// How many elements are counted.
        count, count_axis(IntoAxes) -> i64 = |m, name, over| m.reduce(name, over, Self::counts); "4", "[2, 2]"
    }

    #[track_caller]
    fn reduce<U: Element>(
        &self,
        operation: &'static str,
        over: Over<'_>,
        reduce: impl FnOnce(&Self, &[usize]) -> NdArray<U>,
    ) -> NdArray<U> {
        let axes = || resolve(operation, &self.values.view.layout, over);
        self.values.compose(operation, &[&self.mask.view], || Ok(reduce(self, &axes()?)))
    }

    fn lane_len(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.values.shape()[axis]).product()
    }

    fn counts(&self, axes: &[usize]) -> NdArray<i64> {
        // 32-bit counters are twice as quick as 64-bit ones.
        let is_short = self.lane_len(axes) <= i32::MAX as usize;
        if is_short {
            self.mask.cast::<i32>().sum_axis(axes).cast()
        } else {
            self.mask.count_nonzero_axis(axes)
        }
    }

    fn or(&self, value: T) -> NdArray<T> {
        self.mask.if_else(&self.values, value)
    }

    fn widened(&self) -> Masked<f32> {
        Masked { values: self.values.cast(), mask: self.mask.clone() }
    }

    /// Puts the reduced `axes` back with length 1, so that `reduced` broadcasts against the values.
    fn spread<U: Element>(&self, reduced: &NdArray<U>, axes: &[usize]) -> NdArray<U> {
        let mut shape = self.values.view.layout.shape.clone();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        reduced.in_shape(&shape)
    }
}

impl<T: Number> Masked<T> {
    reduction! {
        /// The [sum](NdArray::sum) of the counted elements.
        sum, sum_axis(IntoAxes) -> T = |m, name, over| m.reduce(name, over, Self::sums); "16.0", "[4.0, 12.0]"
    }

    fn sums(&self, axes: &[usize]) -> NdArray<T> {
        self.or(T::zero()).sum_axis(axes)
    }
}

impl<T: Inexact> Masked<T> {
    reduction! {
        /// The mean of the counted elements.
        mean, mean_axis(IntoAxes) -> T = |m, name, over| m.reduce(name, over, Self::means); "4.0", "[2.0, 6.0]"
    }

    fn means(&self, axes: &[usize]) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.widened().means(axes).cast();
        }
        self.sums(axes) / self.counts(axes).cast::<T>()
    }
}

impl<T: Real> Masked<T> {
    reduction! {
        /// The largest counted element, or NaN if a counted element is NaN.
        max, max_axis(IntoAxes) -> T = |m, name, over| m.reduce(name, over, |m, axes| m.extremes(axes, End::Largest));
        "7.0", "[3.0, 7.0]"
    }

    reduction! {
        /// The smallest counted element, or NaN if a counted element is NaN.
        min, min_axis(IntoAxes) -> T = |m, name, over| m.reduce(name, over, |m, axes| m.extremes(axes, End::Smallest));
        "1.0", "[1.0, 5.0]"
    }

    reduction! {
        /// The row-major position in the whole array of the first counted NaN, or else of the first of the largest
        /// counted elements.
        argmax, argmax_axis(IntoAxis) -> i64 = |m, name, over| m.reduce(name, over, |m, axes| m.positions(axes, End::Largest));
        "5", "[2, 2]"
    }

    reduction! {
        /// The row-major position in the whole array of the first counted NaN, or else of the first of the smallest
        /// counted elements.
        argmin, argmin_axis(IntoAxis) -> i64 = |m, name, over| m.reduce(name, over, |m, axes| m.positions(axes, End::Smallest));
        "0", "[0, 1]"
    }

    /// The maximum or minimum of the counted elements, or [`End::opposite`] if none is counted.
    fn winners(&self, axes: &[usize], end: End) -> NdArray<T> {
        self.or(end.opposite()).extreme_axis(axes, end)
    }

    fn extremes(&self, axes: &[usize], end: End) -> NdArray<T> {
        let winners = self.winners(axes, end);
        if T::DTYPE.is_integer() {
            winners
        } else {
            self.mask.any_axis(axes).if_else(winners, T::lit(f64::NAN))
        }
    }

    fn positions(&self, axes: &[usize], end: End) -> NdArray<i64> {
        let winners = self.spread(&self.winners(axes, end), axes);
        let wins = self
            .values
            .zip_map((&self.mask, winners), |x, (counts, best)| counts & (x.equal(best) | x.not_equal(x)));
        if self.lane_len(axes) < i32::MAX as usize {
            first_true::<i32>(&wins, axes)
        } else {
            first_true::<i64>(&wins, axes)
        }
    }
}

/// The row-major position of the first true element over `axes`, which are in ascending order, or -1 if there is none.
fn first_true<P: Integer>(mask: &NdArray<bool>, axes: &[usize]) -> NdArray<i64> {
    let lane = Layout::standard(&axes.iter().map(|&axis| mask.shape()[axis]).collect::<Dims>());
    let mut strides = Strides::from_elem(0, mask.ndim());
    axes.iter().zip(lane.strides).for_each(|(&axis, stride)| strides[axis] = stride);
    let first = mask
        .if_else(positions::<P>(mask.shape(), &strides, 0), P::max_value())
        .extreme_axis(axes, End::Smallest);
    first.mapv(|at| at.equal(P::max_value()).if_else(-1, at.cast::<i64>()))
}

impl<T: Float> Masked<T> {
    reduction! {
        /// The [variance](NdArray::var) of the counted elements.
        var, var_axis(IntoAxes)(ddof = 0.0) -> T = |m, name, over| m.reduce(name, over, |m, axes| m.spreads(axes, ddof, false));
        "5.0", "[1.0, 1.0]"
    }

    reduction! {
        /// The standard deviation of the counted elements: the square root of [`var`](Self::var).
        std, std_axis(IntoAxes)(ddof = 0.0) -> T = |m, name, over| m.reduce(name, over, |m, axes| m.spreads(axes, ddof, true));
        "5f64.sqrt()", "[1.0, 1.0]"
    }

    reduction! {
        /// The [median](NdArray::median) of the counted elements.
        median, median_axis(IntoAxes) -> T = |m, name, over| m.values.quantile_over(name, over, Some(&m.mask), 0.5);
        "4.0", "[2.0, 6.0]"; "a lane has 2³² elements or more"
    }

    reduction! {
        /// A [quantile](NdArray::quantile) of the counted elements.
        quantile, quantile_axis(IntoAxes)(q = 0.25) -> T = |m, name, over| m.values.quantile_over(name, over, Some(&m.mask), q);
        "2.5", "[1.5, 5.5]"; "`q` is not from 0 to 1, or a lane has 2³² elements or more"
    }

    /// The variances, or with `roots` the standard deviations.
    fn spreads(&self, axes: &[usize], ddof: f64, roots: bool) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.widened().spreads(axes, ddof, roots).cast();
        }
        let count = self.counts(axes);
        let means = self.spread(&(self.sums(axes) / count.cast::<T>()), axes);
        let deviations = self.mask.if_else(&self.values - means, T::zero());
        let variances =
            variance(&deviations.sum_axis(axes), &(&deviations * &deviations).sum_axis(axes), &count, ddof);
        if roots { variances.sqrt() } else { variances }
    }
}
