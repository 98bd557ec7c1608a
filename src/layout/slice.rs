//! Slicing: [`s!`](crate::s) and what it expands to.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::{Axes, IntoIndex, Layout, check_shape, from_either_end};
use crate::error::{Error, Result};

/// In [`s!`](crate::s), inserts an axis of length 1.
///
/// ```
/// # use ndfuse::prelude::*;
/// assert_eq!(array![1, 2, 3].slice(s![.., NewAxis]).shape(), [3, 1]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewAxis;

/// What a slice does with one axis. Build these directly when the rank is only known at run time.
///
/// ```
/// use ndfuse::{SliceElem, array};
/// let every_other = [SliceElem::from(1..).step(2)];
/// assert_eq!(array![0, 1, 2, 3].slice(&every_other), array![1, 3]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SliceElem {
    kind: SliceKind,
    step: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SliceKind {
    Range { start: i128, end: Option<i128> },
    Index(i128),
    NewAxis,
}

impl SliceElem {
    /// Takes every `step`th element of a range; a negative step walks it from its end.
    ///
    /// ```
    /// use ndfuse::{SliceElem, array};
    /// assert_eq!(array![0, 1, 2, 3].slice(&[SliceElem::from(..).step(-2)]), array![3, 1]);
    /// ```
    #[must_use]
    pub fn step(self, step: impl IntoIndex) -> SliceElem {
        SliceElem { step: self.step.saturating_mul(step.index()), ..self }
    }

    fn range(start: i128, end: Option<i128>) -> SliceElem {
        SliceElem { kind: SliceKind::Range { start, end }, step: 1 }
    }

    fn through(start: i128, last: i128) -> SliceElem {
        SliceElem::range(start, (last != -1).then_some(last + 1))
    }
}

macro_rules! slice_elem_from {
    ($($(<$I:ident>)? |$value:tt: $ty:ty| $elem:expr;)*) => {$(
        impl$(<$I: IntoIndex>)? From<$ty> for SliceElem {
            fn from($value: $ty) -> SliceElem {
                $elem
            }
        }
    )*};
}

slice_elem_from! {
    <I> |index: I| SliceElem { kind: SliceKind::Index(index.index()), step: 1 };
    <I> |range: Range<I>| SliceElem::range(range.start.index(), Some(range.end.index()));
    <I> |range: RangeFrom<I>| SliceElem::range(range.start.index(), None);
    <I> |range: RangeTo<I>| SliceElem::range(0, Some(range.end.index()));
    <I> |range: RangeInclusive<I>| SliceElem::through(range.start().index(), range.end().index());
    <I> |range: RangeToInclusive<I>| SliceElem::through(0, range.end.index());
    |_: RangeFull| SliceElem::range(0, None);
    |_: NewAxis| SliceElem { kind: SliceKind::NewAxis, step: 1 };
}

/// Describes a slice, in ndarray's syntax: for each axis an index, a range with an optional
/// `;step`, or [`NewAxis`].
///
/// Negative indices count from the end. A negative step takes the range first and then walks it
/// backwards. Axes left out at the end are taken whole.
///
/// ```
/// # use ndfuse::prelude::*;
/// let m = array![[1, 2, 3], [4, 5, 6]];
/// assert_eq!(m.slice(s![-1, 1..;-1]), array![6, 5]);
/// ```
#[macro_export]
macro_rules! s {
    ($($elem:expr $(; $step:expr)?),* $(,)?) => {
        &[$({
            // `1..-1` is not an empty range here, since -1 counts from the end.
            #[allow(clippy::reversed_empty_ranges)]
            let elem = $crate::SliceElem::from($elem);
            elem$(.step($step))?
        }),*]
    };
}

impl Layout {
    pub fn slice(&self, operation: &'static str, elems: &[SliceElem]) -> Result<Layout> {
        let used = elems.iter().filter(|elem| elem.kind != SliceKind::NewAxis).count();
        if used > self.rank() {
            return Err(Error::shape(
                operation,
                &self.shape,
                format!("the slice is for {used} axes, more than the array has"),
            ));
        }
        let (mut axes, mut offset, mut axis) = (Axes::new(), self.offset, 0);
        for &SliceElem { kind, step } in elems {
            let first = match kind {
                SliceKind::Range { .. } if step == 0 => {
                    return Err(Error::shape(
                        operation,
                        &self.shape,
                        format!("the step on axis {axis} is 0"),
                    ));
                }
                SliceKind::Range { start, end } => {
                    let len = self.shape[axis];
                    let bound =
                        |i| from_either_end(i, len).ok_or_else(|| self.index_error(operation, axis, i));
                    let start = bound(start)?;
                    let end = end.map_or(Ok(len), bound)?.max(start);
                    let count = ((end - start) as u128).div_ceil(step.unsigned_abs()) as usize;
                    axes.push((count, self.strides[axis] * if count > 1 { step as isize } else { 1 }));
                    match count {
                        0 => 0,
                        _ if step < 0 => end - 1,
                        _ => start,
                    }
                }
                _ if step != 1 => return Err(Error::argument(operation, "only a range can have a step")),
                SliceKind::Index(index) => self.index_along(operation, axis, index)?,
                SliceKind::NewAxis => {
                    axes.push((1, 1));
                    continue;
                }
            };
            offset = offset.wrapping_add_signed(first as isize * self.strides[axis]);
            axis += 1;
        }
        let layout = Layout::from_axes(axes.into_iter().chain(self.axes().skip(axis)), offset);
        check_shape(operation, &layout.shape)?;
        Ok(layout)
    }
}
