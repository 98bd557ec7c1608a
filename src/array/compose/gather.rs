//! Arrays whose elements are read from another at computed positions.

use std::sync::Arc;

use crate::array::operand::{OperandRef, combine};
use crate::array::reduce::reducer::Reducer;
use crate::array::views::reshaped;
use crate::array::{Element, Expr, Integer, NdArray};
use crate::device::Bounds;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{defer, invoke};
use crate::graph::{Action, Arg, View, Work};
use crate::layout::{Dims, IntoAxis, IntoIndex, Layout, Strides, check_shape, common_shape};
use crate::primitives::check::Check;

/// Evaluates `$body` with `$P` as the narrowest unsigned type for positions up to `$len`.
macro_rules! by_reach {
    ($len:expr, $P:ident => $body:expr) => {
        if $len <= i32::MAX as usize {
            type $P = u32;
            $body
        } else {
            type $P = u64;
            $body
        }
    };
}
pub(super) use by_reach;

/// `value` as a position, wrapping as all arithmetic on positions does.
fn wrapped<P: Integer>(value: usize) -> P {
    P::from(value as u64 & P::max_value().to_u64().expect("it is unsigned")).expect("it was cut to fit")
}

/// The array of `offset + Σ index[k] * strides[k]`.
pub(crate) fn positions<P: Integer>(shape: &[usize], strides: &[isize], offset: usize) -> NdArray<P> {
    // No layout may lead below zero, so the falling strides are taken away separately.
    let part = |sign: isize| {
        let layout = Layout::from_axes(
            shape.iter().copied().zip(strides.iter().map(|stride| (sign * stride).max(0))),
            0,
        );
        let (len, position) = (layout.len(), Arg::Position(P::DTYPE, Some(Arc::new(layout))));
        NdArray::<P>::new(View::whole(defer(P::DTYPE, len, Work::new(Action::Copy, [position])), shape))
    };
    let rising = part(1) + wrapped::<P>(offset);
    if strides.iter().any(|&stride| stride < 0) { rising - part(-1) } else { rising }
}

/// Each element's index along `axis`.
pub(super) fn coordinate<P: Integer>(shape: &[usize], axis: usize) -> NdArray<P> {
    positions(shape, &(0..shape.len()).map(|other| isize::from(other == axis)).collect::<Strides>(), 0)
}

/// The elements of the source's node at `positions`.
fn gathered<P: Integer>(source: &View, positions: &NdArray<P>) -> View {
    let operands = [Arg::Array(Arc::clone(&source.node), None), positions.view.operand()];
    let work = Work::new(if source.node.len > 0 { Action::Gather } else { Action::Copy }, operands);
    View::whole(defer(source.node.dtype, positions.len(), work), positions.shape())
}

/// A number that means nothing, but whatever uses it fails unless all `indices` lie along the axis.
pub(super) fn check_indices(
    operation: &'static str,
    shape: &[usize],
    axis: usize,
    indices: &NdArray<i64>,
) -> Result<NdArray<u8>> {
    let len = shape[axis] as i64;
    if indices.is_empty() {
        return Ok(NdArray::zeros(()));
    }
    if len == 0 {
        return Err(Error::shape(operation, shape, format!("axis {axis} has no element to index")));
    }
    let distinct = indices.view.with(indices.view.layout.without_repeats());
    let lift =
        |i: Expr<i64>, _: Expr<i32>| ((i.less(-len) | i.greater_equal(len)).if_else(i, 0).cast::<u64>(),);
    let offender = Reducer::new(|| (0.into(),), lift, |(a,), (b,)| (a.maximum(b),), |(i,)| i)
        .reduce(&distinct, (0..indices.ndim()).collect::<Dims>());
    let bounds = Bounds { operation, shape: shape.to_vec(), axis };
    invoke(operation, Check(bounds), &[&offender], DType::U8, &[]).map(NdArray::new)
}

/// Elements of `source` at `indices` along `axis`, and at `strides` along the other axes of `shape`.
fn taken(
    source: &View,
    axis: usize,
    (indices, check): (&NdArray<i64>, NdArray<u8>),
    shape: &[usize],
    strides: &[isize],
) -> View {
    by_reach!(source.node.len, P => {
        let (len, step) = (source.shape()[axis], source.layout.strides[axis] as usize);
        let (step, lap) = (wrapped::<P>(step), wrapped::<P>(len.wrapping_mul(step)));
        let starts = positions::<P>(shape, strides, source.layout.offset);
        gathered(source, &starts.zip_map((indices, check), |start, (i, _)| {
            start + (i.cast::<P>() * step + i.less(0).cast::<P>() * lap)
        }))
    })
}

/// The slices of `source` at `indices` along `axis`, which are checked unless they `are_valid`.
pub(super) fn selected(
    operation: &'static str,
    source: &View,
    axis: usize,
    indices: &NdArray<i64>,
    are_valid: bool,
) -> Result<View> {
    let Layout { shape, strides, .. } = &source.layout;
    let check = if are_valid { NdArray::zeros(()) } else { check_indices(operation, shape, axis, indices)? };
    let result = [&shape[..axis], indices.shape(), &shape[axis + 1..]].concat();
    check_shape(operation, &result)?;
    let strides = [&strides[..axis], &vec![0; indices.ndim()], &strides[axis + 1..]].concat();
    let spread = reshaped(&indices.view, &[indices.shape(), &vec![1; shape.len() - axis - 1]].concat());
    Ok(taken(source, axis, (&NdArray::new(spread), check), &result, &strides))
}

impl<T: Element> NdArray<T> {
    /// The slices at `indices` along `axis`, which the axes of `indices` replace: NumPy's `take`.
    ///
    /// Negative indices count from the end. If one is out of range, reading the result, or anything
    /// computed from it, gives [`Error::IndexOutOfRange`].
    ///
    /// # Panics
    /// If the axis does not exist, or has length 0 and there are indices.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[1, 2], [3, 4], [5, 6]];
    /// assert_eq!(m.select(0, &array![-1, 0]), array![[5, 6], [1, 2]]);
    /// assert!(m.select(1, &array![2]).to_vec().is_err());
    /// ```
    #[must_use]
    #[track_caller]
    pub fn select(&self, axis: impl IntoAxis, indices: &NdArray<i64>) -> Self {
        let select = |axis| selected("select", &self.view, axis, indices, false);
        NdArray::or_raise(
            self.view.layout.axis("select", axis.axis()).and_then(select),
            &[&self.view, &indices.view],
        )
    }

    /// For each of `indices`, the element at that index along `axis`, and at its own along the others, where
    /// the two arrays broadcast. Indices are checked as in [`select`](Self::select).
    ///
    /// # Panics
    /// If the axis does not exist, the two have different numbers of axes, or the others do not broadcast.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[3, 1], [2, 4]];
    /// assert_eq!(m.take_along_axis(1, &m.argmax_axis(1).insert_axis(1)), array![[3], [4]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn take_along_axis(&self, axis: impl IntoAxis, indices: &NdArray<i64>) -> Self {
        const NAME: &str = "take_along_axis";
        let take = |axis: usize| {
            let (mut others, mismatch) =
                (self.view.layout.clone(), || Error::mismatch(NAME, self.shape(), indices.shape()));
            (others.shape[axis], others.strides[axis]) = (1, 0);
            let shape = common_shape(NAME, &others.shape, indices.shape())
                .ok()
                .filter(|_| indices.ndim() == self.ndim());
            let spread = others.broadcast(NAME, &shape.ok_or_else(mismatch)?)?;
            let check = check_indices(NAME, self.shape(), axis, indices)?;
            Ok(taken(&self.view, axis, (indices, check), &spread.shape, &spread.strides))
        };
        NdArray::or_raise(
            self.view.layout.axis(NAME, axis.axis()).and_then(take),
            &[&self.view, &indices.view],
        )
    }

    /// Moves the elements `shift` places up `axis`, and those that fall off the end round to its start.
    ///
    /// # Panics
    /// If the axis does not exist.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![1, 2, 3, 4].roll(0, -1), ndfuse::array![2, 3, 4, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn roll(&self, axis: impl IntoAxis, shift: impl IntoIndex) -> Self {
        self.derive(|view| {
            let axis = view.layout.axis("roll", axis.axis())?;
            let Layout { shape, strides, offset } = &view.layout;
            let (len, step) = (shape[axis], strides[axis] as usize);
            let shift = shift.index().checked_rem_euclid(len as i128).unwrap_or(0) as usize;
            Ok(by_reach!(view.node.len.max(len), P => {
                let earlier = positions::<P>(shape, strides, offset.wrapping_sub(shift.wrapping_mul(step)));
                let (shift, lap) = (wrapped::<P>(shift), wrapped::<P>(len.wrapping_mul(step)));
                gathered(view, &earlier.zip_map(coordinate::<P>(shape, axis), |at, i| i.less(shift).if_else(at + lap, at)))
            }))
        })
    }

    /// Adds elements equal to `value` before and after each axis, as many as its entry in `widths` says. A
    /// single entry serves all axes.
    ///
    /// # Panics
    /// If `widths` has another length, or the result would be too large.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2]].pad(&[(0, 1), (1, 0)], 9), array![[9, 1, 2], [9, 9, 9]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn pad(&self, widths: &[(usize, usize)], value: T) -> Self {
        self.derive(|view| {
            if widths.len() != self.ndim() && widths.len() != 1 {
                return Err(Error::shape("pad", self.shape(), format!("it takes one pair of widths, or one for each axis, not {}", widths.len())));
            }
            let axes = || view.layout.axes().zip(widths.iter().copied().cycle());
            let shape: Dims = axes().map(|((len, _), (before, after))| len.saturating_add(before).saturating_add(after)).collect();
            let reach = |((_, stride), _), len: &usize| len.saturating_mul(isize::unsigned_abs(stride));
            let furthest = axes().zip(&shape).map(|(axis, len)| reach(axis, len)).fold(check_shape("pad", &shape)?, usize::saturating_add);
            check_shape("pad", &[furthest])?;
            if self.is_empty() {
                let filled = NdArray::from_elem(&shape[..], value);
                return view.node.buffer().and_then(|_| view.node.place.as_ref().map_or(Ok(filled.clone()), |place| filled.to_device(place))).map(|array| array.view);
            }
            by_reach!(furthest.max(view.node.len), P => {
                let lead = axes().fold(0usize, |sum, ((_, stride), (before, _))| sum.wrapping_add(before.wrapping_mul(stride as usize)));
                let elements = gathered(view, &positions::<P>(&shape, &view.layout.strides, view.layout.offset.wrapping_sub(lead)));
                let padded = axes().enumerate().filter(|(_, (_, widths))| *widths != (0, 0));
                let within = padded.map(|(axis, ((len, _), (before, _)))| {
                    coordinate::<P>(&shape, axis).mapv(|i| (i - wrapped::<P>(before)).less(wrapped::<P>(len)))
                });
                let inside = within.reduce(|a, b| a & b).unwrap_or(NdArray::scalar(true));
                let args = [OperandRef::array(&inside.view), OperandRef::array(&elements), crate::Operand::<T>::argument(&value)];
                combine("pad", Action::Apply(crate::op::Op::Select), T::DTYPE, &args)
            })
        })
    }
}
