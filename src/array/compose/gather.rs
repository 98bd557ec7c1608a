//! Arrays whose elements are read from another at computed positions.

use std::sync::Arc;

use crate::array::reduce::reducer::Reducer;
use crate::array::views::reshaped;
use crate::array::{Element, Expr, Integer, NdArray};
use crate::device::Bounds;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{converted, defer, invoke};
use crate::graph::{Action, Arg, View, Work};
use crate::layout::{Dims, IntoAxis, IntoIndex, Layout, Strides, check_shape, common_shape};
use crate::primitives::check::Check;

/// Evaluates `$body` with `$P` as the type for positions up to `$len`: `u32` up to `i32::MAX`, and `u64` beyond.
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
pub(crate) use by_reach;

/// `value` as a position, wrapping as all arithmetic on positions does.
pub(super) fn wrapped<P: Integer>(value: usize) -> P {
    P::from(value as u64 & P::max_value().to_u64().expect("it is unsigned")).expect("it was cut to fit")
}

/// The array of `offset + Σ index[k] * strides[k]`.
pub(crate) fn positions<P: Integer>(shape: &[usize], strides: &[isize], offset: usize) -> NdArray<P> {
    // A layout's positions cannot be negative, so the negative strides are summed separately and subtracted.
    let part = |sign: isize| {
        let layout = Layout::from_axes(
            shape.iter().copied().zip(strides.iter().map(|stride| (sign * stride).max(0))),
            0,
        );
        let (len, position) = (layout.len(), Arg::Position(P::DTYPE, Some(Arc::new(layout))));
        NdArray::<P>::new(View::whole(defer(P::DTYPE, len, Work::new(Action::Copy, [position])), shape))
    };
    let rising = if offset == 0 { part(1) } else { part(1) + wrapped::<P>(offset) };
    if strides.iter().any(|&stride| stride < 0) { rising - part(-1) } else { rising }
}

/// Each element's index along `axis`.
pub(crate) fn coordinate<P: Integer>(shape: &[usize], axis: usize) -> NdArray<P> {
    positions(shape, &(0..shape.len()).map(|other| isize::from(other == axis)).collect::<Strides>(), 0)
}

/// The elements of the source's node at `positions`.
pub(super) fn gathered<P: Integer>(source: &View, positions: &NdArray<P>) -> View {
    let operands = [Arg::Array(Arc::clone(&source.node), None), positions.view.operand()];
    let work = Work::new(if source.node.len > 0 { Action::Gather } else { Action::Copy }, operands);
    View::whole(defer(source.node.dtype, positions.len(), work), positions.shape())
}

/// A scalar with a meaningless value that carries a bounds check: any work that uses it fails unless all `indices` are
/// in `least..shape[axis]`.
pub(crate) fn check_indices(
    operation: &'static str,
    (shape, axis): (&[usize], usize),
    indices: &NdArray<i64>,
    least: i64,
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
        |i: Expr<i64>, _: Expr<i32>| ((i.less(least) | i.greater_equal(len)).if_else(i, 0).cast::<u64>(),);
    let offender = Reducer::new(|| (0.into(),), lift, |(a,), (b,)| (a.maximum(b),), |(i,)| i)
        .reduce(&distinct, (0..indices.ndim()).collect::<Dims>());
    let bounds = Bounds { operation, shape: shape.to_vec(), axis };
    invoke(operation, Check(bounds), &[&offender], DType::U8, &[]).map(NdArray::new)
}

/// Indices along an axis.
enum Picks<'a> {
    /// A user's indices, which may be negative to count from the end, with their [bounds check](check_indices).
    Checked(&'a NdArray<i64>, NdArray<u8>),
    /// Indices of any integer type that are known to be in range.
    Valid(&'a View),
}

/// Elements of `source` at `indices` along `axis`, and at `strides` along the other axes of `shape`.
fn taken(source: &View, axis: usize, indices: Picks<'_>, shape: &[usize], strides: &[isize]) -> View {
    by_reach!(source.node.len, P => {
        let (len, step) = (source.shape()[axis], source.layout.strides[axis] as usize);
        let (step, lap) = (wrapped::<P>(step), wrapped::<P>(len.wrapping_mul(step)));
        let starts = || positions::<P>(shape, strides, source.layout.offset);
        gathered(source, &match indices {
            Picks::Checked(indices, check) => starts().zip_map((indices, check), |start, (i, _)| {
                start + (i.cast::<P>() * step + i.less(0).cast::<P>() * lap)
            }),
            Picks::Valid(indices) => match NdArray::<P>::new(converted(indices, P::DTYPE)) {
                indices if source.layout.rank() == 1 && source.is_whole() => indices,
                indices => starts() + indices * step,
            },
        })
    })
}

/// For selecting the slices of `source` along `axis` at `indices`: the result's shape with the source's strides (0 on
/// the axes of `indices`), and `indices` reshaped to broadcast to that shape.
fn slicing(operation: &'static str, source: &View, axis: usize, indices: &View) -> Result<(Layout, View)> {
    let Layout { shape, strides, .. } = &source.layout;
    let result = [&shape[..axis], indices.shape(), &shape[axis + 1..]].concat();
    check_shape(operation, &result)?;
    let strides = [&strides[..axis], &vec![0; indices.layout.rank()], &strides[axis + 1..]].concat();
    let spread = reshaped(indices, &[indices.shape(), &vec![1; shape.len() - axis - 1]].concat());
    Ok((Layout::from_axes(result.into_iter().zip(strides), 0), spread))
}

/// The slices of `source` along `axis`, at integer `indices` that are known to be in range.
pub(crate) fn slices_at(source: &View, axis: usize, indices: &View) -> Result<View> {
    let (result, spread) = slicing("select", source, axis, indices)?;
    Ok(taken(source, axis, Picks::Valid(&spread), &result.shape, &result.strides))
}

/// Takes from each row of a matrix the elements at the same row of `indices`, which are known to be in range.
pub(crate) fn taken_from_rows(rows: &View, indices: &View) -> View {
    taken(rows, 1, Picks::Valid(indices), indices.shape(), &[rows.layout.strides[0], 0])
}

impl<T: Element> NdArray<T> {
    /// The slices at `indices` along `axis`: NumPy's `take`. In the result, the axes of `indices` replace that axis.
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
        let select = |axis: usize| {
            let check = check_indices("select", (self.shape(), axis), indices, -(self.shape()[axis] as i64))?;
            let (result, spread) = slicing("select", &self.view, axis, &indices.view)?;
            Ok(taken(
                &self.view,
                axis,
                Picks::Checked(&NdArray::new(spread), check),
                &result.shape,
                &result.strides,
            ))
        };
        NdArray::or_raise(
            self.view.layout.axis("select", axis.axis()).and_then(select),
            &[&self.view, &indices.view],
        )
    }

    /// Picks elements along `axis` by `indices`, as NumPy's `take_along_axis` does: for a matrix and axis 1, element
    /// `[i, j]` of the result is `self[[i, indices[[i, j]]]]`. The other axes broadcast. Indices are checked as in
    /// [`select`](Self::select).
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
            let check = check_indices(NAME, (self.shape(), axis), indices, -(self.shape()[axis] as i64))?;
            Ok(taken(&self.view, axis, Picks::Checked(indices, check), &spread.shape, &spread.strides))
        };
        NdArray::or_raise(
            self.view.layout.axis(NAME, axis.axis()).and_then(take),
            &[&self.view, &indices.view],
        )
    }

    /// Moves the elements `shift` places towards the end of `axis`. Those that pass the end wrap around to the start.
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
}
