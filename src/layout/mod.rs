//! Where an array's elements lie: shape, strides and offset.

mod arguments;
mod slice;
mod views;

use smallvec::SmallVec;

pub use arguments::{Axis, IntoAxes, IntoAxis, IntoIndex, IntoShape};
pub use slice::{NewAxis, SliceElem};

use crate::error::{Error, Result};

/// The most axes an array can have.
pub(crate) const MAX_RANK: usize = 32;

pub(crate) type Dims = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;
/// The length and stride of each axis, outermost first.
pub(crate) type Axes = SmallVec<[(usize, isize); 4]>;

/// Maps an index to the position `offset + Σ index[k] * strides[k]`, counted in elements.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Dims,
    pub strides: Strides,
    pub offset: usize,
}

impl Clone for Layout {
    /// Several times faster than `SmallVec`'s own `clone`, which cannot assume `Copy`.
    #[inline]
    fn clone(&self) -> Layout {
        Layout { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}

/// Like `SmallVec::from_slice`, without the call to `memcpy` that small arrays would notice.
#[inline(always)]
fn copied<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 4]> {
    if items.len() > 4 {
        return SmallVec::from_vec(items.to_vec());
    }
    let item = |k: usize| items.get(k).copied().unwrap_or_default();
    SmallVec::from_buf_and_len([item(0), item(1), item(2), item(3)], items.len())
}

/// See [`Layout::may_overlap`]. Each axis is a length and a stride.
#[inline]
pub(crate) fn may_overlap(axes: impl Iterator<Item = (usize, isize)>) -> bool {
    let mut axes: Axes = axes.filter(|&(len, _)| len > 1).collect();
    axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
    let mut reach = 0;
    axes.iter().any(|&(len, stride)| {
        let overlaps = stride.unsigned_abs() <= reach;
        reach += (len - 1) * stride.unsigned_abs();
        overlaps
    })
}

impl Layout {
    /// The row-major layout of a shape that has passed [`check_shape`].
    #[inline]
    pub fn standard(shape: &[usize]) -> Layout {
        if let &[len] = shape {
            return Layout { shape: copied(&[len]), strides: copied(&[1]), offset: 0 };
        }
        let mut strides: Strides = copied(bytemuck::cast_slice(shape));
        let mut step = 1;
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            *stride = step as isize;
            step *= len.max(1);
        }
        Layout { shape: copied(shape), strides, offset: 0 }
    }

    pub fn from_axes(axes: impl IntoIterator<Item = (usize, isize)>, offset: usize) -> Layout {
        let (shape, strides) = axes.into_iter().unzip();
        Layout { shape, strides, offset }
    }

    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the elements follow each other in row-major order, from any offset.
    #[inline]
    pub fn is_standard(&self) -> bool {
        let mut step = 1;
        let in_order = self.axes().rev().all(|(len, stride)| {
            let follows = len == 1 || stride == step;
            step *= len as isize;
            follows
        });
        in_order || self.len() == 0
    }

    /// Whether the layout covers a whole buffer of `len` elements, in row-major order.
    #[inline]
    pub fn is_whole(&self, len: usize) -> bool {
        match (&self.shape[..], &self.strides[..]) {
            _ if self.offset != 0 => false,
            (&[count], &[1]) => count == len,
            _ => self.len() == len && self.is_standard(),
        }
    }

    /// For a layout with an axis of stride 1: whether each run along that axis starts at a multiple of `width`.
    pub fn has_aligned_runs(&self, width: usize) -> bool {
        self.offset.is_multiple_of(width)
            && self.strides.iter().filter(|&stride| stride % width as isize != 0).count() <= 1
    }

    /// Whether two indices may share a position, as in broadcasts and windows.
    pub fn may_overlap(&self) -> bool {
        may_overlap(self.axes())
    }

    /// The lowest and highest positions of a layout that is not empty.
    pub fn span(&self) -> (usize, usize) {
        self.axes().fold((self.offset, self.offset), |(low, high), (len, stride)| {
            let reach = (len - 1) * stride.unsigned_abs();
            if stride < 0 { (low - reach, high) } else { (low, high + reach) }
        })
    }

    /// Whether two non-empty layouts may share a position. It can tell that distinct rows, columns or blocks of one
    /// array are disjoint, and otherwise errs towards true.
    pub fn may_meet(&self, other: &Layout) -> bool {
        let ((low, high), (other_low, other_high)) = (self.span(), other.span());
        // Seeing memory as rows of `pitch` elements: the layout's first column, and how many columns further it
        // reaches.
        let columns = |layout: &Layout, low: usize, pitch: usize| {
            let within = layout.axes().filter(|axis| !axis.1.unsigned_abs().is_multiple_of(pitch));
            (low % pitch, within.map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum::<usize>())
        };
        let are_apart = |pitch: usize| {
            let ((first, reach), (other_first, other_reach)) =
                (columns(self, low, pitch), columns(other, other_low, pitch));
            let gap = (other_first + pitch - first) % pitch;
            reach < gap && gap + other_reach < pitch
        };
        let pitches = self.strides.iter().chain(&other.strides).map(|stride| stride.unsigned_abs());
        low <= other_high && other_low <= high && !pitches.filter(|&pitch| pitch > 1).any(are_apart)
    }

    /// The same layout with each broadcast axis cut to length 1.
    pub fn without_repeats(&self) -> Layout {
        let axes = self.axes().map(|(len, stride)| (if stride == 0 { len.min(1) } else { len }, stride));
        Layout::from_axes(axes, self.offset)
    }

    /// The position of the element at `index`.
    pub fn position(&self, operation: &'static str, index: &[usize]) -> Result<usize> {
        if index.len() != self.rank() {
            let reason = format!("the index {index:?} needs one entry per axis");
            return Err(Error::shape(operation, &self.shape, reason));
        }
        let mut position = self.offset;
        for (axis, (&index, (len, stride))) in index.iter().zip(self.axes()).enumerate() {
            if index >= len {
                return Err(self.index_error(operation, axis, index as i128));
            }
            position = position.wrapping_add_signed(index as isize * stride);
        }
        Ok(position)
    }

    /// Resolves an axis that may count from the end.
    pub fn axis(&self, operation: &'static str, axis: i128) -> Result<usize> {
        self.axis_among(operation, axis, self.rank())
    }

    fn axis_among(&self, operation: &'static str, axis: i128, count: usize) -> Result<usize> {
        let error = || Error::AxisOutOfRange { operation, axis, shape: self.shape.to_vec() };
        from_either_end(axis, count).filter(|&axis| axis < count).ok_or_else(error)
    }

    /// Resolves several axes, none of which may repeat.
    pub fn distinct_axes(&self, operation: &'static str, axes: &[i128]) -> Result<Dims> {
        let mut resolved = Dims::new();
        for &axis in axes {
            let axis = self.axis(operation, axis)?;
            if resolved.contains(&axis) {
                return Err(Error::shape(operation, &self.shape, format!("axis {axis} is given twice")));
            }
            resolved.push(axis);
        }
        Ok(resolved)
    }

    fn index_error(&self, operation: &'static str, axis: usize, index: i128) -> Error {
        Error::IndexOutOfRange { operation, index, axis, shape: self.shape.to_vec() }
    }
}

/// Resolves an index in `0..=len`. A negative one counts from the end.
fn from_either_end(index: i128, len: usize) -> Option<usize> {
    let index = if index < 0 { index + len as i128 } else { index };
    usize::try_from(index).ok().filter(|&index| index <= len)
}

/// The fewest axes that visit the same positions in the same order.
#[inline]
pub(crate) fn collapse(axes: impl IntoIterator<Item = (usize, isize)>) -> Axes {
    let mut merged = Axes::new();
    for (len, stride) in axes.into_iter().filter(|&(len, _)| len != 1) {
        match merged.last_mut() {
            Some(outer) if stride.checked_mul(len as isize) == Some(outer.1) => {
                *outer = (outer.0 * len, stride)
            }
            _ => merged.push((len, stride)),
        }
    }
    merged
}

/// Refuses a shape past the limits on rank and size; otherwise gives its number of elements.
pub(crate) fn check_shape(operation: &'static str, shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        let reason = format!("{} axes are more than the limit of {MAX_RANK}", shape.len());
        return Err(Error::shape(operation, shape, reason));
    }
    // Zero lengths are left out so that the strides of an empty array fit too.
    let product = shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1)));
    match product {
        Some(product) if product <= isize::MAX as usize => Ok(shape.iter().product()),
        _ => Err(Error::shape(operation, shape, "the number of elements overflows isize")),
    }
}

/// The shape that two shapes broadcast to.
pub(crate) fn common_shape(operation: &'static str, left: &[usize], right: &[usize]) -> Result<Dims> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Dims::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(Error::mismatch(operation, left, right));
        }
    }
    check_shape(operation, &shape)?;
    Ok(shape)
}

/// The shape that arrays of shapes `left` and `right` broadcast to, by NumPy's rules.
///
/// # Errors
/// If the shapes, aligned at their last axes, differ anywhere that neither has length 1.
///
/// ```
/// assert_eq!(ndfuse::broadcast_shapes(&[4, 1, 3], &[5, 1])?, [4, 5, 3]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn broadcast_shapes(left: impl IntoShape, right: impl IntoShape) -> Result<Vec<usize>> {
    common_shape("broadcast_shapes", &left.dims(), &right.dims()).map(Dims::into_vec)
}
