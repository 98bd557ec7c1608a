//! The forms in which callers give shapes, axes and indices.

use smallvec::{SmallVec, smallvec};

use super::Dims;

mod sealed {
    pub trait Shape {}
    pub trait Index {}
    pub trait Axes {}
}

/// An axis, as in ndarray. A plain integer does as well.
///
/// ```
/// # use ndfuse::prelude::*;
/// let m = array![[1, 2], [3, 4]];
/// assert_eq!(m.flip(Axis(1)), m.flip(-1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis(pub usize);

/// A shape, or the index of one element: a `usize`, a tuple of up to six, or an array, slice or
/// `Vec` of them.
///
/// ```
/// # use ndfuse::prelude::*;
/// assert_eq!(NdArray::<f32>::zeros((2, 3)), NdArray::zeros(vec![2, 3]));
/// ```
pub trait IntoShape: sealed::Shape {
    /// What [`from_shape_fn`](crate::NdArray::from_shape_fn) passes to its closure: the shape's own
    /// type, or `&[usize]` for a slice or `Vec`.
    type Index<'a>;

    #[doc(hidden)]
    fn dims(&self) -> Dims;

    #[doc(hidden)]
    fn index_from(index: &[usize]) -> Self::Index<'_>;
}

macro_rules! shapes {
    ($([$($generics:tt)*] $ty:ty, $index:ty, |$shape:pat_param| $dims:expr, |$at:pat_param| $convert:expr;)*) => {$(
        impl<$($generics)*> sealed::Shape for $ty {}
        impl<$($generics)*> IntoShape for $ty {
            type Index<'a> = $index;

            fn dims(&self) -> Dims {
                let $shape = self;
                Dims::from_slice($dims)
            }

            fn index_from($at: &[usize]) -> Self::Index<'_> {
                $convert
            }
        }
    )*};
}

shapes! {
    [] usize, usize, |&len| &[len], |i| i[0];
    [] (), (), |_| &[], |_| Default::default();
    [] (usize,), Self, |s| &[s.0], |i| (i[0],);
    [] (usize, usize), Self, |s| &[s.0, s.1], |i| (i[0], i[1]);
    [] (usize, usize, usize), Self, |s| &[s.0, s.1, s.2], |i| (i[0], i[1], i[2]);
    [] (usize, usize, usize, usize), Self, |s| &[s.0, s.1, s.2, s.3], |i| (i[0], i[1], i[2], i[3]);
    [] (usize, usize, usize, usize, usize), Self, |&s| &<[_; 5]>::from(s), |i| std::array::from_fn::<_, 5, _>(|k| i[k]).into();
    [] (usize, usize, usize, usize, usize, usize), Self, |&s| &<[_; 6]>::from(s), |i| std::array::from_fn::<_, 6, _>(|k| i[k]).into();
    [const N: usize] [usize; N], [usize; N], |s| s, |i| std::array::from_fn(|k| i[k]);
    [const N: usize] &[usize; N], [usize; N], |s| *s, |i| std::array::from_fn(|k| i[k]);
    [] Vec<usize>, &'a [usize], |s| s, |i| i;
    [] &Vec<usize>, &'a [usize], |s| s, |i| i;
    [] &[usize], &'a [usize], |s| s, |i| i;
}

/// An index along one axis: an `i32`, `i64`, `isize` or `usize`. Negative ones count from the end.
///
/// ```
/// # use ndfuse::prelude::*;
/// assert_eq!(array![[1, 2], [3, 4]].row(-1), array![3, 4]);
/// ```
pub trait IntoIndex: sealed::Index + Copy {
    #[doc(hidden)]
    fn index(self) -> i128;
}

/// An axis: an `i32`, `i64`, `isize`, `usize` or [`Axis`]. Negative ones count from the end.
///
/// ```
/// # use ndfuse::prelude::*;
/// assert_eq!(array![1, 2].insert_axis(-1).shape(), [2, 1]);
/// ```
pub trait IntoAxis: IntoAxes + Copy {
    #[doc(hidden)]
    fn axis(self) -> i128;
}

/// One [axis](IntoAxis), or an array, slice or `Vec` of them.
///
/// ```
/// # use ndfuse::prelude::*;
/// assert_eq!(NdArray::<u8>::zeros((2, 3, 4)).permuted_axes([-1, 0, 1]).shape(), [4, 2, 3]);
/// ```
pub trait IntoAxes: sealed::Axes {
    #[doc(hidden)]
    fn axes(&self) -> SmallVec<[i128; 4]>;
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl sealed::Index for $ty {}
        impl IntoIndex for $ty {
            fn index(self) -> i128 {
                self as i128
            }
        }
    )*};
}

indices!(i32, i64, isize, usize);

macro_rules! single_axes {
    ($($ty:ty: |$value:ident| $axis:expr),*) => {$(
        impl sealed::Axes for $ty {}
        impl IntoAxis for $ty {
            fn axis(self) -> i128 {
                let $value = self;
                $axis as i128
            }
        }
        impl IntoAxes for $ty {
            fn axes(&self) -> SmallVec<[i128; 4]> {
                smallvec![self.axis()]
            }
        }
    )*};
}

single_axes!(i32: |a| a, i64: |a| a, isize: |a| a, usize: |a| a, Axis: |a| a.0);

macro_rules! axis_lists {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<A: IntoAxis, $($generics)*> sealed::Axes for $ty {}
        impl<A: IntoAxis, $($generics)*> IntoAxes for $ty {
            fn axes(&self) -> SmallVec<[i128; 4]> {
                self.iter().map(|axis| axis.axis()).collect()
            }
        }
    )*};
}

axis_lists!([const N: usize] [A; N], [const N: usize] &[A; N], [] &[A], [] Vec<A>, [] &Vec<A>);
