//! Histograms.

use super::labels::Labels;
use crate::array::compose::gather::slices_at;
use crate::array::compose::sort::searched;
use crate::array::{Element, Float, NdArray, Real, unreadable};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::op::Aggregate;

/// Factors in this range are far from both ends of `f32`, so scaling by them does not overflow, and no device flushes
/// a value that matters to zero.
const SAFE_SCALES: std::ops::Range<f64> = 1e-30..1e30;

/// Refuses edges that do not make bins.
fn check_edges<T: Real>(operation: &'static str, edges: &[T]) -> Result<()> {
    let falls = |pair: &[T]| pair[0].partial_cmp(&pair[1]).is_none_or(|order| order.is_gt());
    match edges.windows(2).position(falls) {
        Some(at) => {
            let reason =
                format!("the edges must rise, but edge {at} is {} and the next {}", edges[at], edges[at + 1]);
            Err(Error::argument(operation, reason))
        }
        None => Ok(()),
    }
}

/// `[first, scale]`, if the edges are spaced evenly enough that `(x - first) * scale`, computed in `F`, is within one
/// bin of the right one for every `x`.
fn even_spacing<T: Real, F: Float>(edges: &[T]) -> Option<[F; 2]> {
    let (bins, wide) = ((edges.len() - 1) as f64, |x: T| x.to_f64().expect("a real number fits f64"));
    let (first, last) = (wide(edges[0]), wide(edges[edges.len() - 1]));
    let scale = bins / (last - first);
    let rounding = F::epsilon().to_f64()? * (first.abs() + last.abs()) * scale;
    let is_near = |(index, &edge): (usize, &T)| {
        ((wide(edge) - first) * scale - index as f64).abs() + 4.0 * rounding < 0.5
    };
    let is_tame = [scale, last - first].iter().all(|x| SAFE_SCALES.contains(x));
    (is_tame && edges.iter().enumerate().all(is_near)).then(|| [first, scale].map(F::lit))
}

impl<T: Real> NdArray<T> {
    /// How many elements lie in each bin between neighbouring `edges`. A bin includes its lower edge, and the last
    /// its upper one too. NaNs and elements outside the edges are not counted. `edges` is computed now, to check it.
    ///
    /// # Panics
    /// Unless `edges` is a vector of at least two numbers that never decrease and are not NaN.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![0.5, 1.0, 3.0, 3.5].histogram(&NdArray::linspace(0.0, 3.0, 4)), array![1, 1, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn histogram(&self, edges: &NdArray<T>) -> NdArray<i64> {
        self.compose("histogram", &[&edges.view], || self.by_bin("histogram", edges, Labels::count))
    }

    /// Like [`histogram`](Self::histogram), but adds up `weights`, which broadcast to this array's shape. The sums are
    /// as accurate and repeatable as those of [`Grouped`](crate::Grouped).
    ///
    /// # Panics
    /// As `histogram` does, and if the weights do not broadcast.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 7, 2].histogram_weighted(&array![0, 5, 10], &array![10, 20, 30]), array![40, 20]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn histogram_weighted(&self, edges: &NdArray<T>, weights: &NdArray<T>) -> Self {
        const NAME: &str = "histogram_weighted";
        self.compose(NAME, &[&edges.view, &weights.view], || {
            let weights = weights.broadcast(self.shape())?.flatten();
            self.by_bin(NAME, edges, |labels| labels.aggregate(NAME, &weights, 0, Aggregate::Sum))
        })
    }

    /// Labels each element with its bin, and passes the labels to `reduce`.
    fn by_bin<U: Element>(
        &self,
        operation: &'static str,
        edges: &Self,
        reduce: impl FnOnce(&Labels) -> Result<NdArray<U>>,
    ) -> Result<NdArray<U>> {
        let (1, bins @ 1..) = (edges.ndim(), edges.len().saturating_sub(1)) else {
            return Err(Error::shape(operation, edges.shape(), "the edges must be a vector of at least two"));
        };
        let (numbers, edges) = match edges.eval().and_then(|edges| Ok((edges.to_vec()?, edges))) {
            Ok(read) => read,
            Err(error) => return Ok(NdArray::new(unreadable(error, U::DTYPE, &[bins]))),
        };
        check_edges(operation, &numbers)?;
        let by_scale = match T::DTYPE {
            DType::F64 => even_spacing::<T, f64>(&numbers).map(|spacing| self.bins_by_scale(&edges, spacing)),
            _ => even_spacing::<T, f32>(&numbers).map(|spacing| self.bins_by_scale(&edges, spacing)),
        };
        let by_search = || {
            Ok(NdArray::<u32>::new(searched(
                operation,
                &edges.narrowed(0, 0, bins).view,
                &self.view,
                true,
                DType::U32,
            )?) - 1)
        };
        let (first, last) = (numbers[0], numbers[bins]);
        let labels = self.zip_map(by_scale.unwrap_or_else(by_search)?, |x, bin| {
            (x.greater_equal(first) & x.less_equal(last)).if_else(bin.minimum(bins as u32 - 1), u32::MAX)
        });
        reduce(&Labels::lenient(operation, &labels, bins)?)
    }

    /// For evenly spaced edges, the index of the last edge at or below each element. For an element outside the edges,
    /// the result is meaningless.
    fn bins_by_scale<F: Float>(&self, edges: &Self, [first, scale]: [F; 2]) -> Result<NdArray<u32>> {
        // Scaling finds the nearest edge, and an exact comparison with that edge decides between the bins on either
        // side.
        let last = F::lit((edges.len() - 1) as f64);
        let nearest =
            self.mapv(|x| ((x.cast::<F>() - first) * scale + F::lit(0.5)).minimum(last).cast::<u32>());
        let edge = Self::new(slices_at(&edges.view, 0, &nearest.view)?);
        Ok(nearest.zip_map((self, edge), |nearest, (x, edge)| nearest - x.less(edge).cast::<u32>()))
    }
}
