//! Medians and other quantiles.

use crate::array::compose::calculus::lerp;
use crate::array::compose::gather::taken_from_rows;
use crate::array::compose::lanes::{as_rows, check_lane};
use crate::array::compose::top_k::are_short;
use crate::array::reduce::Over;
use crate::array::reduce::reducer::resolve;
use crate::array::{Expr, Float, NdArray};
use crate::error::{Error, Result};
use crate::exec::invoke;
use crate::layout::{Dims, IntoAxes, IntoAxis};
use crate::primitives::select::Neighbours;

/// More quantiles than this take longer to select than their lane takes to sort.
const MAX_SELECTED: usize = 8;

impl<T: Float> NdArray<T> {
    /// The middle element in rising order, or halfway between the two in the middle: the
    /// [`quantile`](Self::quantile) at 0.5.
    ///
    /// # Panics
    /// If there are 2³² elements or more.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[1.0, 9.0, 2.0], [8.0, 3.0, 4.0]];
    /// assert_eq!((m.median().item()?, m.median_axis(1)), (3.5, array![2.0, 4.0]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn median(&self) -> Self {
        self.quantile_over("median", None, None, 0.5)
    }

    /// Like [`median`](Self::median), which has an example, over `axes` only, which the result lacks.
    ///
    /// # Panics
    /// If an axis does not exist or is given twice, or a lane has 2³² elements or more.
    #[must_use]
    #[track_caller]
    pub fn median_axis(&self, axes: impl IntoAxes) -> Self {
        self.quantile_over("median_axis", Some(&axes.axes()), None, 0.5)
    }

    /// The value a fraction `q` of the way through the sorted elements, interpolated linearly between the two nearest.
    /// It is NaN if any element is NaN or there are none; [`skip_nan`](Self::skip_nan) leaves NaNs out.
    ///
    /// # Panics
    /// Unless `q` is from 0 to 1, or if there are 2³² elements or more.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[0.0, 4.0], [12.0, 8.0]];
    /// assert_eq!((m.quantile(0.25).item()?, m.quantile_axis(0, 0.25)), (3.0, array![3.0, 5.0]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    #[doc(alias = "percentile")]
    pub fn quantile(&self, q: f64) -> Self {
        self.quantile_over("quantile", None, None, q)
    }

    /// Like [`quantile`](Self::quantile), which has an example, over `axes` only, which the result lacks.
    ///
    /// # Panics
    /// As `quantile` does, and if an axis does not exist or is given twice.
    #[must_use]
    #[track_caller]
    pub fn quantile_axis(&self, axes: impl IntoAxes, q: f64) -> Self {
        self.quantile_over("quantile_axis", Some(&axes.axes()), None, q)
    }

    /// Several [quantiles](Self::quantile) along `axis`. The result lacks that axis, and has a new first axis with an
    /// index for each of `qs`.
    ///
    /// # Panics
    /// As `quantile` does, and if the axis does not exist.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[0.0, 4.0], [12.0, 8.0]].quantiles_axis(1, &[0.5, 1.0]), array![[2.0, 10.0], [4.0, 12.0]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn quantiles_axis(&self, axis: impl IntoAxis, qs: &[f64]) -> Self {
        self.compose("quantiles_axis", &[], || {
            self.quantiles("quantiles_axis", Some(&[axis.axis()]), None, qs)
        })
    }

    /// The quantile of the elements where `mask`, of the same shape, is true.
    #[track_caller]
    pub(super) fn quantile_over(
        &self,
        operation: &'static str,
        over: Over<'_>,
        mask: Option<&NdArray<bool>>,
        q: f64,
    ) -> Self {
        self.compose(operation, &[], || {
            let quantiles = self.quantiles(operation, over, mask, &[q])?;
            Ok(quantiles.in_shape(&quantiles.shape()[1..]))
        })
    }

    fn quantiles(
        &self,
        operation: &'static str,
        over: Over<'_>,
        mask: Option<&NdArray<bool>>,
        qs: &[f64],
    ) -> Result<Self> {
        let mut axes = resolve(operation, &self.view.layout, over)?;
        if let Some(q) = qs.iter().find(|q| !(0.0..=1.0).contains(*q)) {
            return Err(Error::argument(operation, format!("q is {q}, but must be from 0 to 1")));
        }
        let kept = (0..self.ndim()).filter(|axis| !axes.contains(axis)).map(|axis| self.shape()[axis]);
        let shape: Dims = [qs.len()].into_iter().chain(kept).collect();
        if self.is_empty() || qs.is_empty() {
            return self.filled_here(&shape, T::nan());
        }
        // The order within a lane does not matter, so its axes are taken in memory order.
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.strides()[axis].unsigned_abs()));
        // Elements that are not counted become NaN, which sorts last.
        let rows = Self::new(as_rows(
            &mask.map_or_else(|| self.clone(), |mask| mask.if_else(self, T::nan())).view,
            &axes,
        ));
        let [lanes, len] = rows.matrix_shape(operation)?;
        check_lane(operation, &self.view, len)?;
        let (count, has_nan) = match mask {
            None => (NdArray::scalar(len as f64), rows.max_axis(1).is_nan()),
            Some(mask) => {
                (mask.count_nonzero_axis(&axes[..]).cast(), (mask & self.is_nan()).any_axis(&axes[..]))
            }
        };
        let places = (count.in_shape(&[count.len(), 1]) - 1.0).maximum(0.0) * NdArray::from_vec(qs.to_vec());
        let [below, above] = rows.neighbours(operation, &places.cast())?;
        let (fractions, has_nan) = (&places - places.floor(), has_nan.in_shape(&[lanes, 1]));
        let between = if const { T::DTYPE.is_half() } {
            below.cast::<f32>().between(&above.cast(), &fractions).cast()
        } else {
            below.between(&above, &fractions)
        };
        has_nan.if_else(T::nan(), between).t().reshape(&shape[..])
    }

    fn between(&self, above: &Self, fractions: &NdArray<f64>) -> Self {
        self.zip_map((above, fractions.cast::<T>()), |a, (b, t): (Expr<T>, Expr<T>)| lerp(a, b, t))
    }

    /// For each dense row, the elements that sorting would put at `ranks`, and the elements that follow them. The last
    /// element follows itself. `ranks` has a row for each row, or one row for all.
    fn neighbours(&self, operation: &'static str, ranks: &NdArray<u32>) -> Result<[Self; 2]> {
        let ([lanes, len], count) = (self.matrix_shape(operation)?, ranks.shape()[1]);
        if are_short(&self.view) || count > MAX_SELECTED {
            // The ranks move to the device first. Otherwise they would be broadcast over the rows on the host.
            let ranks =
                if self.device().is_host() { ranks.clone() } else { ranks.to_device(&self.device())? };
            let (sorted, next) = (self.sorted(1), (&ranks + 1).minimum(len as u32 - 1));
            let take = |ranks: NdArray<u32>| {
                Ok::<_, Error>(Self::new(taken_from_rows(
                    &sorted.view,
                    &ranks.broadcast((lanes, count))?.view,
                )))
            };
            return Ok([take(ranks)?, take(next)?]);
        }
        let ranks = ranks.broadcast((lanes, count))?;
        let pairs = Self::new(invoke(
            operation,
            Neighbours,
            &[&self.view, &ranks.view],
            T::DTYPE,
            &[lanes, count, 2],
        )?);
        Ok([0, 1].map(|which| pairs.index_axis(2, which)))
    }
}
