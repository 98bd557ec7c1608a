//! Statistics beyond plain reductions: quantiles, and reductions by mask, label and window.

mod covariance;
pub(super) mod grouped;
mod histogram;
mod labels;
pub(super) mod masked;
mod quantile;
pub(super) mod rolling;

use super::{Float, NdArray};

/// The variance of `count` numbers, from the sum of their `deviations` from a computed mean and the sum of the
/// `squares` of those. The first sum corrects for the mean's rounding error. The result is NaN unless `count` is more
/// than both 0 and `ddof`.
fn variance<T: Float>(
    deviations: &NdArray<T>,
    squares: &NdArray<T>,
    count: &NdArray<i64>,
    ddof: f64,
) -> NdArray<T> {
    squares.zip_map((deviations, count), |squares, (deviations, count)| {
        let count = count.cast::<T>();
        let (spread, freedom) = (squares - deviations * (deviations / count), count - T::lit(ddof));
        freedom.greater(T::zero()).if_else(spread.maximum(T::zero()) / freedom, T::nan())
    })
}
