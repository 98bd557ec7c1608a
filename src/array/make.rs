//! Making arrays, from the caller's data or from a rule.

use std::sync::Arc;

use super::element::erase;
use super::trace::trace;
use super::{Element, Expr, Float, NdArray, Number, Real};
use crate::backend::host::{HostBuffer, try_collect, uninitialised_vec};
use crate::device::Memory;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::defer;
use crate::graph::{Action, Arg, Node, View, Work};
use crate::layout::{Dims, IntoShape, Layout, check_shape};
use crate::op::Op;

/// Makes an array from nested lists, up to six deep.
///
/// ```
/// let m = ndfuse::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// assert_eq!(m.shape(), [2, 3]);
/// ```
#[macro_export]
macro_rules! array {
    () => { $crate::NdArray::from_vec(::std::vec::Vec::new()) };
    ($($row:expr),+ $(,)?) => { $crate::NdArray::from([$($row),+]) };
}

/// An array over host memory that holds elements of type `dtype`.
pub(crate) fn on_host(dtype: DType, buffer: HostBuffer, shape: &[usize]) -> View {
    View::whole(Arc::new(Node::stored(dtype, Memory::Host(buffer).into())), shape)
}

/// An array whose elements depend on nothing but their position, and so need no memory until stored.
pub(super) fn generated(operation: &'static str, dtype: DType, shape: &[usize], work: Work) -> Result<View> {
    Ok(View::whole(defer(dtype, check_shape(operation, shape)?, work), shape))
}

impl<T: Element> NdArray<T> {
    /// A one-dimensional array that takes over `elements` without copying them.
    ///
    /// ```
    /// assert_eq!(ndfuse::NdArray::from_vec(vec![1, 2, 3]).shape(), [3]);
    /// ```
    #[must_use]
    pub fn from_vec(elements: Vec<T>) -> Self {
        let shape = [elements.len()];
        NdArray::new(on_host(T::DTYPE, HostBuffer::from_vec(elements), &shape))
    }

    /// An array that takes over `elements`, in row-major order, without copying them.
    ///
    /// # Errors
    /// If the shape has another number of elements, or more than 32 axes.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::from_shape_vec((2, 2), vec![1, 2, 3, 4])?, array![[1, 2], [3, 4]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn from_shape_vec(shape: impl IntoShape, elements: Vec<T>) -> Result<Self> {
        let shape = shape.dims();
        let len = check_shape("from_shape_vec", &shape)?;
        if len != elements.len() {
            let reason = format!("the shape takes {len} elements, but {} were given", elements.len());
            return Err(Error::shape("from_shape_vec", &shape, reason));
        }
        Ok(NdArray::new(on_host(T::DTYPE, HostBuffer::from_vec(elements), &shape)))
    }

    /// Calls `f` for each index, now, in row-major order. An index has the same form as the shape, such as a pair for a
    /// pair.
    ///
    /// # Panics
    /// If the shape is past the limits on rank or size.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::from_shape_fn((2, 2), |(i, j)| (10 * i + j) as i32), array![[0, 1], [10, 11]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn from_shape_fn<S: IntoShape>(shape: S, mut f: impl FnMut(S::Index<'_>) -> T) -> Self {
        let shape = shape.dims();
        let len = match check_shape("from_shape_fn", &shape) {
            Ok(len) => len,
            Err(error) => return NdArray::or_raise(Err(error), &[]),
        };
        let mut elements = match uninitialised_vec(len) {
            Ok(elements) => elements,
            failed => return NdArray::or_failed(failed, &shape),
        };
        let mut index = Dims::from_elem(0, shape.len());
        for _ in 0..len {
            elements.push(f(S::index_from(&index)));
            for (at, &len) in index.iter_mut().zip(&shape).rev() {
                *at = if *at + 1 < len { *at + 1 } else { 0 };
                if *at > 0 {
                    break;
                }
            }
        }
        NdArray::or_failed(Ok(elements), &shape)
    }

    /// The array of `elements`, or a failed one of the same shape if there was no memory for them.
    pub(super) fn or_failed(elements: Result<Vec<T>>, shape: &[usize]) -> Self {
        NdArray::new(match elements {
            Ok(elements) => on_host(T::DTYPE, HostBuffer::from_vec(elements), shape),
            Err(error) => {
                View::whole(Arc::new(Node::failed(T::DTYPE, shape.iter().product(), None, error)), shape)
            }
        })
    }

    /// An array of equal elements, which costs nothing until it is used.
    ///
    /// # Panics
    /// If the shape is past the limits on rank or size.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::from_elem(2, true), array![true, true]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn from_elem(shape: impl IntoShape, value: T) -> Self {
        NdArray::filled("from_elem", &shape.dims(), value)
    }

    #[track_caller]
    fn filled(operation: &'static str, shape: &[usize], value: T) -> Self {
        let work = Work::new(Action::Copy, [Arg::Scalar(erase(value))]);
        NdArray::or_raise(generated(operation, T::DTYPE, shape, work), &[])
    }

    /// An array with no axes and one element.
    ///
    /// ```
    /// assert_eq!(ndfuse::NdArray::scalar(2.5).ndim(), 0);
    /// ```
    #[must_use]
    pub fn scalar(value: T) -> Self {
        NdArray::filled("scalar", &[], value)
    }

    /// An array whose elements are `f` of their positions in `layouts`, which all have shape `shape`. A layout of
    /// `None` stands for the row-major position.
    pub(crate) fn from_positions<const N: usize>(
        operation: &'static str,
        shape: &[usize],
        layouts: [Option<Layout>; N],
        f: impl Fn([Expr<i64>; N]) -> Expr<T>,
    ) -> Result<View> {
        // 32-bit positions convert to floats much faster than 64-bit ones.
        let dtype = if check_shape(operation, shape)? <= i32::MAX as usize { DType::I32 } else { DType::I64 };
        let function = trace(&[dtype; N], None, &|terms| {
            vec![f(std::array::from_fn(|k| Expr::apply(Op::Cast, &[terms[k]]))).term()]
        });
        let operands = layouts.map(|layout| Arg::Position(dtype, layout.map(Arc::new)));
        generated(operation, T::DTYPE, shape, Work::new(Action::Call(Arc::new(function), 0), operands))
    }
}

impl<T: Number> NdArray<T> {
    /// An array of zeros, which costs nothing until it is used.
    ///
    /// # Panics
    /// If the shape is past the limits on rank or size.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::zeros((1, 2)), array![[0.0, 0.0]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn zeros(shape: impl IntoShape) -> Self {
        NdArray::filled("zeros", &shape.dims(), T::zero())
    }

    /// An array of ones, which costs nothing until it is used.
    ///
    /// # Panics
    /// If the shape is past the limits on rank or size.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::ones(2), array![1, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn ones(shape: impl IntoShape) -> Self {
        NdArray::filled("ones", &shape.dims(), T::one())
    }

    /// The `n` by `n` identity matrix.
    ///
    /// # Panics
    /// If `n * n` overflows `isize`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::eye(2), array![[1, 0], [0, 1]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn eye(n: usize) -> Self {
        let coordinates =
            [[1, 0], [0, 1]].map(|strides| Some(Layout::from_axes([n, n].into_iter().zip(strides), 0)));
        NdArray::or_raise(Self::from_positions("eye", &[n, n], coordinates, |[i, j]| i.equal(j).cast()), &[])
    }
}

impl<T: Real> NdArray<T> {
    /// `start`, `start + step` and so on, stopping before `end`.
    ///
    /// # Panics
    /// If `step` is zero, an argument is not finite, or there would be too many elements.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::range(5, 0, -2), array![5, 3, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn range(start: T, end: T, step: T) -> Self {
        let is_finite = |value: T| value.to_f64().is_some_and(f64::is_finite);
        if !T::DTYPE.is_integer() && is_finite(start) && is_finite(end) && !is_finite(end - start) {
            // Halving such large numbers is exact, and keeps the distance between them finite.
            let two = T::lit(2.0);
            return Self::range(start / two, end / two, step / two) * two;
        }
        let view = range_len(start, end, step).and_then(|len| {
            Self::from_positions("range", &[len], [None], |[i]| match T::DTYPE {
                dtype if dtype.is_half() => (i.cast::<f32>() * widen(step) + widen(start)).cast(),
                _ => i.cast::<T>() * step + start,
            })
        });
        NdArray::or_raise(view, &[])
    }
}

fn widen<T: Real>(value: T) -> f32 {
    value.to_f32().expect("a half fits f32")
}

fn range_len<T: Real>(start: T, end: T, step: T) -> Result<usize> {
    let unusable = |why: &str| {
        Error::argument("range", format!("cannot go from {start} to {end} in steps of {step}: {why}"))
    };
    if step.is_zero() {
        return Err(unusable("the step is zero"));
    }
    let len = if T::DTYPE.is_integer() {
        let [start, end, step] =
            [start, end, step].map(|value| value.to_i128().expect("an integer fits i128"));
        (((end - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs())
    } else {
        let wide = [start, end, step].map(|value| value.to_f64().expect("a float fits f64"));
        if !wide.iter().all(|value| value.is_finite()) {
            return Err(unusable("all three must be finite"));
        }
        // The quotient may underflow, but a range that goes the right way always has its start.
        let has_start = if step > T::zero() { start < end } else { start > end };
        let count = (((wide[1] - wide[0]) / wide[2]).ceil() as u128).max(has_start.into());
        // Rounding must not let an element reach `end`, as in 0.0, 0.1, .. for an `end` of 0.3f32.
        let reaches_end = |index: u128| {
            let element = if T::DTYPE.is_half() {
                T::lit((index as f32 * widen(step) + widen(start)).into())
            } else {
                T::lit(index as f64) * step + start
            };
            if step > T::zero() { element >= end } else { element <= end }
        };
        let (mut low, mut high) = (count.min(1), count);
        while low < high {
            let middle = low.midpoint(high);
            if reaches_end(middle) { high = middle } else { low = middle + 1 }
        }
        low
    };
    isize::try_from(len).map(|len| len as usize).map_err(|_| unusable("that is too many elements"))
}

impl<T: Float> NdArray<T> {
    /// `n` evenly spaced numbers from `start` to `end`, both included exactly.
    ///
    /// # Panics
    /// If `n` overflows `isize`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(NdArray::linspace(0.0, 1.0, 3), array![0.0, 0.5, 1.0]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn linspace(start: T, end: T, n: usize) -> Self {
        fn point<T: Float>(i: Expr<i64>, start: f64, end: f64, n: usize) -> Expr<T> {
            let gaps = n.max(2) - 1;
            let step = (end - start) / gaps as f64;
            let step = if step.is_finite() { step } else { end / gaps as f64 - start / gaps as f64 };
            // Counting from the nearer end makes both ends exact.
            let is_low = i.less_equal(gaps as i64 / 2);
            let steps = is_low.if_else(i, i - gaps as i64);
            let origin = is_low.if_else(T::lit(start), T::lit(end));
            steps.equal(0).if_else(origin, steps.cast::<T>() * T::lit(step) + origin)
        }
        let [start, end] = [start, end].map(|value| value.to_f64().expect("a float fits f64"));
        let view = Self::from_positions("linspace", &[n], [None], |[i]| match T::DTYPE {
            dtype if dtype.is_half() => point::<f32>(i, start, end, n).cast(),
            _ => point(i, start, end, n),
        });
        NdArray::or_raise(view, &[])
    }
}

impl<T: Element> FromIterator<T> for NdArray<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        try_collect(elements).map_or_else(|error| NdArray::or_raise(Err(error), &[]), NdArray::from_vec)
    }
}

impl<T: Element> From<Vec<T>> for NdArray<T> {
    fn from(elements: Vec<T>) -> Self {
        NdArray::from_vec(elements)
    }
}

macro_rules! from_nested {
    ($($ty:ty: $($N:ident)+ $(, $flatten:ident)*;)*) => {$(
        impl<T: Element, $(const $N: usize),+> From<$ty> for NdArray<T> {
            fn from(rows: $ty) -> Self {
                NdArray::or_failed(try_collect(rows$(.$flatten())*.iter().copied()), &[$($N),+])
            }
        }
    )*};
}

from_nested! {
    [T; A]: A;
    [[T; B]; A]: A B, as_flattened;
    [[[T; C]; B]; A]: A B C, as_flattened, as_flattened;
    [[[[T; D]; C]; B]; A]: A B C D, as_flattened, as_flattened, as_flattened;
    [[[[[T; E]; D]; C]; B]; A]: A B C D E, as_flattened, as_flattened, as_flattened, as_flattened;
    [[[[[[T; F]; E]; D]; C]; B]; A]: A B C D E F, as_flattened, as_flattened, as_flattened, as_flattened, as_flattened;
}
