//! Statistics beyond plain reductions: quantiles, and reductions by mask, label and window.

mod covariance;
pub(super) mod grouped;
mod histogram;
mod labels;
pub(super) mod masked;
mod quantile;
pub(super) mod rolling;

use super::{Float, NdArray};

/// The variance of `count` numbers from the sum of their deviations from a rounded mean, and that of the squares.
/// The first sum takes the rounding out again. It is NaN unless there are any, and more than `ddof`.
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
