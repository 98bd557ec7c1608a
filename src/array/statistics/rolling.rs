//! Reductions over sliding windows.

use std::fmt;

use crate::array::compose::lanes::round_axis;
use crate::array::{Element, Inexact, NdArray, Number, Real};
use crate::error::{Error, Result};
use crate::exec::{dense, invoke};
use crate::layout::{IntoAxis, Layout, check_shape};
use crate::op::{Aggregate, End};
use crate::primitives::rolling::{CHUNK_LEN, Windows};

/// The windows of one width along an axis of an array, from [`rolling`](NdArray::rolling).
///
/// In each result, that axis has an index for each place where a whole window fits, so it is `width - 1` shorter. The
/// time taken does not grow with the width. Each window is as accurate as if it were reduced by itself: a NaN or a huge
/// element affects only the windows that it is in.
///
/// ```
/// # use ndfuse::prelude::*;
/// let windows = array![1.0, 5.0, 3.0, 7.0, 2.0].rolling(0, 3);
/// assert_eq!((windows.sum(), windows.mean()), (array![9.0, 15.0, 12.0], array![3.0, 5.0, 4.0]));
/// assert_eq!((windows.min(), windows.max()), (array![1.0, 3.0, 2.0], array![5.0, 7.0, 7.0]));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Rolling<T> {
    /// After a wrong argument inside `checked`, this is a failed array.
    values: NdArray<T>,
    axis: usize,
    width: usize,
}

impl<T: Element> fmt::Debug for Rolling<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rolling")
            .field("values", &self.values)
            .field("axis", &self.axis)
            .field("width", &self.width)
            .finish()
    }
}

impl<T: Element> NdArray<T> {
    /// Prepares reductions over each window of `width` consecutive elements along `axis`. [`Rolling`] has an example.
    ///
    /// # Panics
    /// If the axis does not exist, or `width` is 0 or more than the axis's length.
    #[track_caller]
    #[doc(alias = "moving_average")]
    pub fn rolling(&self, axis: impl IntoAxis, width: usize) -> Rolling<T> {
        let mut along = 0;
        let values = self.derive(|view| {
            along = view.layout.axis("rolling", axis.axis())?;
            match view.shape()[along] {
                len if (1..=len).contains(&width) => Ok(view.clone()),
                len => Err(Error::argument(
                    "rolling",
                    format!("the width is {width}, but must be from 1 to {len}, the length of axis {along}"),
                )),
            }
        });
        Rolling { values, axis: along, width }
    }
}

impl<T: Element> Rolling<T> {
    /// `reduce` must combine the elements along an axis as `how` says.
    #[track_caller]
    fn aggregate(&self, how: Aggregate, reduce: impl Fn(&NdArray<T>, usize) -> NdArray<T>) -> NdArray<T> {
        self.values.derive(|view| {
            view.node.buffer()?;
            round_axis(view, self.axis, |x| {
                Ok(slide(&NdArray::new(x.clone()), self.width, how, &reduce)?.view)
            })
        })
    }

    fn widened(&self) -> Rolling<f32> {
        Rolling { values: self.values.cast(), axis: self.axis, width: self.width }
    }
}

/// Combines the windows along the middle one of three axes.
fn slide<T: Element>(
    x: &NdArray<T>,
    width: usize,
    how: Aggregate,
    reduce: &impl Fn(&NdArray<T>, usize) -> NdArray<T>,
) -> Result<NdArray<T>> {
    let [outer, len, inner] = [0, 1, 2].map(|axis| x.shape()[axis]);
    let shape = [outer, len - width + 1, inner];
    if width < CHUNK_LEN || x.is_empty() {
        check_shape("rolling", &[&shape[..], &[width]].concat())?;
        let layout = &x.view.layout;
        let axes = shape.into_iter().zip(layout.strides.iter().copied()).chain([(width, layout.strides[1])]);
        return Ok(reduce(&NdArray::new(x.view.with(Layout::from_axes(axes, layout.offset))), 3));
    }
    let x = x.as_standard_layout();
    // The whole chunks inside a window form a window over the chunks' totals, so they are combined by recursion.
    let whole_chunks = (width / CHUNK_LEN > 1).then(|| {
        let chunks = len / CHUNK_LEN - 1;
        let totals = reduce(
            &x.narrowed(1, CHUNK_LEN, chunks * CHUNK_LEN).in_shape(&[outer, chunks, CHUNK_LEN, inner]),
            2,
        );
        Ok::<_, Error>(dense(&slide(&totals, width / CHUNK_LEN - 1, how, reduce)?.view))
    });
    let whole_chunks = whole_chunks.transpose()?;
    let inputs: Vec<_> = [&x.view].into_iter().chain(&whole_chunks).collect();
    invoke("rolling", Windows(how), &inputs, T::DTYPE, &shape).map(NdArray::new)
}

impl<T: Number> Rolling<T> {
    /// Each window's sum. Integers wrap. See the [example](Rolling).
    #[must_use]
    #[track_caller]
    pub fn sum(&self) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.widened().sum().cast();
        }
        self.aggregate(Aggregate::Sum, |x, axis| x.sum_axis(axis))
    }
}

impl<T: Inexact> Rolling<T> {
    /// Each window's mean. See the [example](Rolling).
    #[must_use]
    #[track_caller]
    pub fn mean(&self) -> NdArray<T> {
        if const { T::DTYPE.is_half() } {
            return self.widened().mean().cast();
        }
        self.sum() / T::lit(self.width as f64)
    }
}

impl<T: Real> Rolling<T> {
    /// Each window's smallest element, or NaN if the window contains a NaN. See the [example](Rolling).
    #[must_use]
    #[track_caller]
    pub fn min(&self) -> NdArray<T> {
        self.aggregate(Aggregate::Extreme(End::Smallest), |x, axis| x.min_axis(axis))
    }

    /// Each window's largest element, or NaN if the window contains a NaN. See the [example](Rolling).
    #[must_use]
    #[track_caller]
    pub fn max(&self) -> NdArray<T> {
        self.aggregate(Aggregate::Extreme(End::Largest), |x, axis| x.max_axis(axis))
    }
}
