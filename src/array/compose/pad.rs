//! Padding: adding elements around an array.

use super::gather::{by_reach, coordinate, gathered, positions, wrapped};
use crate::array::{Element, Expr, Integer, NdArray};
use crate::error::{Error, Result};
use crate::graph::View;
use crate::layout::{Dims, check_shape};

/// What [`pad_with`](NdArray::pad_with) adds, as in NumPy.
///
/// ```
/// use ndfuse::{Padding, array};
/// let x = array![1, 2, 3];
/// assert_eq!(x.pad_with(&[(2, 1)], Padding::Edge), array![1, 1, 1, 2, 3, 3]);
/// assert_eq!(x.pad_with(&[(2, 1)], Padding::Reflect), array![3, 2, 1, 2, 3, 2]);
/// assert_eq!(x.pad_with(&[(2, 1)], Padding::Symmetric), array![2, 1, 1, 2, 3, 3]);
/// assert_eq!(x.pad_with(&[(2, 1)], Padding::Wrap), array![2, 3, 1, 2, 3, 1]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// The nearest element.
    Edge,
    /// The mirror image about the outermost element, which is not repeated.
    Reflect,
    /// The mirror image about the edge, so the outermost element is repeated.
    Symmetric,
    /// The elements at the other end.
    Wrap,
}

impl Padding {
    /// The index along an axis of `len` that index `i` of the padded axis is taken from.
    fn source<P: Integer>(self, i: Expr<P>, len: usize, (before, after): (usize, usize)) -> Expr<P> {
        let period = match self {
            Padding::Edge => {
                return (i.maximum(wrapped::<P>(before)) - wrapped::<P>(before))
                    .minimum(wrapped::<P>(len - 1));
            }
            Padding::Reflect => (2 * len - 2).max(1),
            Padding::Symmetric => 2 * len,
            Padding::Wrap => len,
        };
        let (i, lap) = (i - wrapped::<P>(before), wrapped::<P>(period));
        let phase = if before.max(after) <= period {
            // The smallest of the three is the one in the first period, since negative numbers wrap to large ones.
            i.minimum(i + lap).minimum(i - lap)
        } else {
            (i + wrapped::<P>(before.next_multiple_of(period))) % lap
        };
        match self {
            Padding::Reflect => phase.minimum(Expr::from(lap) - phase),
            Padding::Symmetric => phase.minimum(Expr::from(lap - P::one()) - phase),
            _ => phase,
        }
    }
}

/// The shape of a padded view, and an upper bound on the positions that are computed for it.
fn padded_shape(operation: &'static str, view: &View, widths: &[(usize, usize)]) -> Result<(Dims, usize)> {
    if widths.len() != view.layout.rank() && widths.len() != 1 {
        let reason = format!("it takes one pair of widths, or one for each axis, not {}", widths.len());
        return Err(Error::shape(operation, view.shape(), reason));
    }
    let padded =
        |(len, &(before, after)): (&usize, &(usize, usize))| len.saturating_add(before).saturating_add(after);
    let shape: Dims = view.shape().iter().zip(widths.iter().cycle()).map(padded).collect();
    let reaches =
        view.layout.strides.iter().zip(&shape).map(|(stride, len)| len.saturating_mul(stride.unsigned_abs()));
    let furthest = reaches.fold(check_shape(operation, &shape)?, usize::saturating_add);
    Ok((shape, check_shape(operation, &[furthest])?.max(view.node.len)))
}

/// An array of `shape` that holds the view's elements from index `before` on, and arbitrary elements of its node
/// elsewhere. Every position must fit in `P`.
pub(super) fn placed<P: Integer>(view: &View, shape: &[usize], before: impl Iterator<Item = usize>) -> View {
    let strides = &view.layout.strides;
    let lead = before
        .zip(strides)
        .fold(0usize, |sum, (before, &stride)| sum.wrapping_add(before.wrapping_mul(stride as usize)));
    gathered(view, &positions::<P>(shape, strides, view.layout.offset.wrapping_sub(lead)))
}

impl<T: Element> NdArray<T> {
    /// Adds elements equal to `value` before and after each axis, as many as its entry in `widths` says. A
    /// single entry serves all axes.
    ///
    /// # Panics
    /// If `widths` has neither one entry nor one for each axis, or the result would be too large.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2]].pad(&[(0, 1), (1, 0)], 9), array![[9, 1, 2], [9, 9, 9]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn pad(&self, widths: &[(usize, usize)], value: T) -> Self {
        self.derive(|view| {
            let (shape, reach) = padded_shape("pad", view, widths)?;
            if self.is_empty() {
                return Ok(self.filled_here(&shape, value)?.view);
            }
            let widths = || widths.iter().copied().cycle().take(shape.len());
            by_reach!(reach, P => {
                let elements = Self::new(placed::<P>(view, &shape, widths().map(|widths| widths.0)));
                let padded = widths().enumerate().filter(|(_, widths)| *widths != (0, 0));
                let within = padded.map(|(axis, (before, _))| {
                    coordinate::<P>(&shape, axis).mapv(|i| (i - wrapped::<P>(before)).less(wrapped::<P>(view.shape()[axis])))
                });
                Ok(within.reduce(|a, b| a & b).unwrap_or(NdArray::scalar(true)).if_else(elements, value).view)
            })
        })
    }

    /// Like [`pad`](Self::pad), with elements of the array itself. A width may exceed the length of its axis.
    /// [`Padding`] has an example.
    ///
    /// # Panics
    /// As `pad` does, and if an axis of length 0 is to be padded.
    #[must_use]
    #[track_caller]
    pub fn pad_with(&self, widths: &[(usize, usize)], padding: Padding) -> Self {
        self.derive(|view| {
            let (shape, reach) = padded_shape("pad_with", view, widths)?;
            if let Some(axis) = (0..shape.len()).find(|&axis| view.shape()[axis] == 0 && shape[axis] > 0) {
                return Err(Error::shape("pad_with", view.shape(), format!("axis {axis} has no element to pad with")));
            }
            if self.is_empty() {
                return Ok(self.filled_here(&shape, T::default())?.view);
            }
            // An index is increased by up to twice the axis's length before it is reduced to one period.
            by_reach!(reach.saturating_mul(2), P => {
                let axes = view.layout.axes().zip(widths.iter().cycle()).enumerate();
                let steps = axes.map(|(axis, ((len, stride), &widths))| {
                    let source = |i| if widths == (0, 0) { i } else { padding.source(i, len, widths) };
                    let line = [&shape[axis..=axis], &vec![1; shape.len() - axis - 1]].concat();
                    coordinate::<P>(&line, 0).mapv(|i| source(i) * wrapped::<P>(stride as usize))
                });
                Ok(gathered(view, &steps.fold(NdArray::scalar(wrapped::<P>(view.layout.offset)), |sum, step| sum + step)))
            })
        })
    }
}
