//! Reductions and scans.

pub(crate) mod reducer;
mod scaled;
mod softmax;

use num_complex::Complex;

use self::reducer::{Reducer, resolve};
use super::{Element, Expr, Float, Inexact, Integer, NdArray, Number, Real};
use crate::error::{Error, Result};
use crate::graph::View;
use crate::ir::Shortcut;
use crate::layout::{IntoAxes, IntoAxis};
use crate::op::End;

/// The axes of a reduction as given; `None` means all.
pub(super) type Over<'a> = Option<&'a [i128]>;

/// Defines a reduction over the whole array and its `_axis` form, in terms of one private method.
macro_rules! monoid {
    (
        $(#[$doc:meta])* $name:ident, $name_axis:ident($axes:ident)$(($argument:ident: $ty:ty))? -> $U:ty = $inner:ident;
        $array:literal, $args:literal => $whole:literal, $args_axis:literal => $by_rows:literal $(; $panics:literal)?
    ) => {
        $(#[$doc])*
        ///
        /// The result has no axes; [`item`](Self::item) reads it.
        $(#[doc = concat!("\n# Panics\nIf ", $panics, ".")])?
        ///
        /// ```
        /// # use ndfuse::{Complex, prelude::*};
        #[doc = concat!("assert_eq!(array!", $array, ".", stringify!($name), "(", $args, ").item()?, ", $whole, ");")]
        /// # Ok::<(), ndfuse::Error>(())
        /// ```
        #[must_use]
        #[track_caller]
        pub fn $name(&self $(, $argument: $ty)?) -> NdArray<$U> {
            self.derive(|_| self.$inner(stringify!($name), None $(, $argument)?))
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), over `axes` only, which the result lacks.")]
        ///
        /// # Panics
        #[doc = concat!("If an axis does not exist or is given twice", $(", or ", $panics,)? ".")]
        ///
        /// ```
        /// # use ndfuse::{Complex, prelude::*};
        #[doc = concat!("assert_eq!(array!", $array, ".", stringify!($name_axis), "(", $args_axis, "), array!", $by_rows, ");")]
        /// ```
        #[must_use]
        #[track_caller]
        pub fn $name_axis(&self, axes: impl $axes $(, $argument: $ty)?) -> NdArray<$U> {
            self.derive(|_| self.$inner(stringify!($name_axis), Some(&axes.axes()) $(, $argument)?))
        }
    };
}

impl<T: Element> NdArray<T> {
    fn reduce_over(&self, operation: &'static str, over: Over<'_>, reducer: Reducer) -> Result<View> {
        Ok(reducer.reduce(&self.view, resolve(operation, &self.view.layout, over)?))
    }

    /// How many elements go into each result.
    fn count_over(&self, operation: &'static str, over: Over<'_>) -> Result<usize> {
        Ok(resolve(operation, &self.view.layout, over)?.iter().map(|&axis| self.shape()[axis]).product())
    }

    /// Combines all elements with `f`, which is traced as in [`mapv`](Self::mapv).
    ///
    /// `f` must be associative and `identity` neutral, because the elements are combined as a tree. They
    /// stay in row-major order, so `f` need not be commutative. Halves are combined in `f32`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let first_not_zero = array![0, 0, 7, 3].reduce(0, |a, b| a.equal(0).if_else(b, a));
    /// assert_eq!(first_not_zero.item()?, 7);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn reduce(&self, identity: T, f: impl Fn(Expr<T>, Expr<T>) -> Expr<T>) -> Self {
        let reducer = Reducer::of_elements(identity, f);
        self.derive(|_| self.reduce_over("reduce", None, reducer))
    }

    /// Like [`reduce`](Self::reduce), over `axes` only, which the result lacks.
    ///
    /// # Panics
    /// If an axis does not exist or is given twice.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [4, 4]].reduce_axis(1, 0, |a, b| a | b), array![3, 4]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn reduce_axis(
        &self,
        axes: impl IntoAxes,
        identity: T,
        f: impl Fn(Expr<T>, Expr<T>) -> Expr<T>,
    ) -> Self {
        let reducer = Reducer::of_elements(identity, f);
        self.derive(|_| self.reduce_over("reduce_axis", Some(&axes.axes()), reducer))
    }

    /// The running [`reduce`](Self::reduce) along `axis`: each result includes its own element.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 3, 2, 5].scan(0, i32::MIN, |a, b| a.maximum(b)), array![1, 3, 3, 5]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn scan(&self, axis: impl IntoAxis, identity: T, f: impl Fn(Expr<T>, Expr<T>) -> Expr<T>) -> Self {
        self.scan_along("scan", axis.axis(), Reducer::of_elements(identity, f))
    }

    #[track_caller]
    fn scan_along(&self, operation: &'static str, axis: i128, reducer: Reducer) -> Self {
        self.derive(|view| Ok(reducer.scan(view, view.layout.axis(operation, axis)?)))
    }

    /// How many elements are not zero.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[0.5, 0.0], [2.0, 3.0]];
    /// assert_eq!((m.count_nonzero().item()?, m.count_nonzero_axis(1)), (3, array![1, 2]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    pub fn count_nonzero(&self) -> NdArray<i64> {
        self.cast::<bool>().cast::<i64>().sum()
    }

    /// Like [`count_nonzero`](Self::count_nonzero), which has an example, over `axes` only.
    ///
    /// # Panics
    /// If an axis does not exist or is given twice.
    #[must_use]
    #[track_caller]
    pub fn count_nonzero_axis(&self, axes: impl IntoAxes) -> NdArray<i64> {
        self.derive(|_| self.cast::<bool>().cast::<i64>().sum_over("count_nonzero_axis", Some(&axes.axes())))
    }
}

impl NdArray<bool> {
    monoid! {
        /// Whether any element is true.
        any, any_axis(IntoAxes) -> bool = any_over; "[[true, false], [false, false]]", "" => "true", "1" => "[true, false]"
    }

    monoid! {
        /// Whether all elements are true, as they are if there are none.
        all, all_axis(IntoAxes) -> bool = all_over; "[[true, true], [true, false]]", "" => "false", "1" => "[true, false]"
    }

    fn any_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.reduce_over(operation, over, Reducer::fixed(|| Reducer::of_elements(false, |a, b| a | b)))
    }

    fn all_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.reduce_over(operation, over, Reducer::fixed(|| Reducer::of_elements(true, |a, b| a & b)))
    }
}

fn adding<T: Number>() -> Reducer {
    Reducer::of_elements(T::zero(), |a, b| a + b)
}

impl<T: Number> NdArray<T> {
    monoid! {
        /// The sum. Floats are added pairwise. Integers wrap; [`cast`](Self::cast) first to widen them.
        sum, sum_axis(IntoAxes) -> T = sum_over; "[[1, 2], [3, 4]]", "" => "10", "1" => "[3, 7]"
    }

    monoid! {
        /// The product. Integers wrap. Real floats overflow or underflow only if the result itself does.
        product, product_axis(IntoAxes) -> T = product_over; "[[1, 2], [3, 4]]", "" => "24", "1" => "[2, 12]"
    }

    fn sum_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.reduce_over(operation, over, Reducer::fixed(adding::<T>))
    }

    fn product_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.reduce_over(operation, over, scaled::product::<T>(self.count_over(operation, over)?))
    }

    /// The running sum along `axis`. Floats are added as a tree, so a sum of positive ones may be less than the
    /// one before it, by a rounding error.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[1, 2], [3, 4]].cumsum(0), array![[1, 2], [4, 6]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn cumsum(&self, axis: impl IntoAxis) -> Self {
        self.scan_along("cumsum", axis.axis(), Reducer::fixed(adding::<T>))
    }

    /// The running [`product`](Self::product) along `axis`.
    ///
    /// # Panics
    /// If there is no such axis.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![1, 2, 3, 4].cumprod(0), array![1, 2, 6, 24]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn cumprod(&self, axis: impl IntoAxis) -> Self {
        self.derive(|view| {
            let axis = view.layout.axis("cumprod", axis.axis())?;
            Ok(scaled::product::<T>(view.shape()[axis]).scan(view, axis))
        })
    }
}

impl End {
    /// The identity of a maximum or minimum: the infinity at the other end, or the integer nearest to that infinity.
    pub(super) fn opposite<T: Real>(self) -> T {
        T::lit(if self == End::Largest { f64::NEG_INFINITY } else { f64::INFINITY })
    }

    /// The reducer for `argmax` or `argmin`. Its state is the best element so far and its position, of type `P`.
    fn position<T: Real, P: Integer>(self) -> Reducer {
        let combine = |(a, i): (Expr<T>, Expr<P>), (b, j): (Expr<T>, Expr<P>)| {
            let (mut wins, mut ties) =
                (if self == End::Largest { a.greater(b) } else { a.less(b) }, a.equal(b));
            if !T::DTYPE.is_integer() {
                let (is_nan, other_is_number) = (a.not_equal(a), b.equal(b));
                (wins, ties) = (wins | (is_nan & other_is_number), ties | is_nan);
            }
            let keeps = wins | (ties & i.less(j));
            (keeps.if_else(a, b), keeps.if_else(i, j))
        };
        let identity = || (self.opposite::<T>().into(), P::max_value().into());
        Reducer::new(identity, |x, position| (x, position), combine, |(_, position)| position.cast::<i64>())
            .commutative()
            .with_shortcut(Shortcut::Position(self))
    }
}

impl<T: Real> NdArray<T> {
    monoid! {
        /// The largest element, or NaN if any element is NaN.
        max, max_axis(IntoAxes) -> T = max_over; "[[1, 5], [3, 2]]", "" => "5", "1" => "[5, 3]"; "there is no element to choose from"
    }

    monoid! {
        /// The smallest element, or NaN if any element is NaN.
        min, min_axis(IntoAxes) -> T = min_over; "[[1, 5], [3, 2]]", "" => "1", "1" => "[1, 2]"; "there is no element to choose from"
    }

    monoid! {
        /// The row-major position of the first NaN, or else of the first of the largest elements.
        argmax, argmax_axis(IntoAxis) -> i64 = argmax_over; "[[1, 5], [7, 7]]", "" => "2", "1" => "[1, 0]"; "there is no element to choose from"
    }

    monoid! {
        /// The row-major position of the first NaN, or else of the first of the smallest elements.
        argmin, argmin_axis(IntoAxis) -> i64 = argmin_over; "[[5, 1], [1, 7]]", "" => "1", "1" => "[1, 0]"; "there is no element to choose from"
    }

    /// Like `count_over`, but a count of zero is an error.
    fn candidates(&self, operation: &'static str, over: Over<'_>) -> Result<usize> {
        match self.count_over(operation, over)? {
            0 => Err(Error::shape(operation, self.shape(), "there is no element to choose from")),
            count => Ok(count),
        }
    }

    /// The maximum or minimum over `axes`, which must exist. An empty lane gives [`End::opposite`].
    pub(super) fn extreme_axis(&self, axes: &[usize], end: End) -> Self {
        let reducer = match end {
            End::Largest => {
                Reducer::fixed(|| Reducer::of_elements(End::Largest.opposite::<T>(), |a, b| a.maximum(b)))
            }
            End::Smallest => {
                Reducer::fixed(|| Reducer::of_elements(End::Smallest.opposite::<T>(), |a, b| a.minimum(b)))
            }
        };
        Self::new(reducer.reduce(&self.view, axes.into()))
    }

    fn extreme_over(&self, operation: &'static str, over: Over<'_>, end: End) -> Result<View> {
        self.candidates(operation, over)?;
        Ok(self.extreme_axis(&resolve(operation, &self.view.layout, over)?, end).view)
    }

    fn max_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.extreme_over(operation, over, End::Largest)
    }

    fn min_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.extreme_over(operation, over, End::Smallest)
    }

    fn argmax_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.position_over(operation, over, End::Largest)
    }

    fn argmin_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.position_over(operation, over, End::Smallest)
    }

    fn position_over(&self, operation: &'static str, over: Over<'_>, end: End) -> Result<View> {
        let is_short = self.candidates(operation, over)? < i32::MAX as usize;
        let reducer = match end {
            _ if !is_short => end.position::<T, i64>(),
            End::Largest => Reducer::fixed(|| End::Largest.position::<T, i32>()),
            End::Smallest => Reducer::fixed(|| End::Smallest.position::<T, i32>()),
        };
        self.reduce_over(operation, over, reducer)
    }
}

/// If the elements are `f16` or `bf16`, returns early with `$method` computed in `f32` and rounded back.
macro_rules! widen_halves {
    ($array:ident.$method:ident($($argument:expr),*)) => {
        if const { T::DTYPE.is_half() } {
            return Ok(NdArray::<f32>::new($array.cast::<f32>().$method($($argument),*)?).cast::<T>().view);
        }
    };
}

impl<T: Inexact> NdArray<T> {
    monoid! {
        /// The mean, which is NaN if there are no elements. Cast integers to a float first.
        mean, mean_axis(IntoAxes) -> T = mean_over; "[[1.0, 2.0], [3.0, 4.0]]", "" => "2.5", "1" => "[1.5, 3.5]"
    }

    fn mean_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        widen_halves!(self.mean_over(operation, over));
        let count = T::lit(self.count_over(operation, over)? as f64);
        Ok((Self::new(self.sum_over(operation, over)?) / count).view)
    }
}

/// The sum of squared deviations in one pass, by merging `(count, origin, mean, sum)` with Chan's parallel formula. The
/// mean is relative to `origin`, one of the elements, so an offset common to all elements costs no precision.
fn squared_deviations<T: Float>() -> Reducer {
    // As compile-time constants, these let a compiler fold the weights (`share`) of the first merges.
    let [zero, one] = [T::zero(), T::one()].map(Expr::fixed);
    // Each element starts as an origin, so checking the origins turns an infinity at any position into NaN.
    #[allow(clippy::eq_op)]
    let nan_unless_finite = |x: Expr<T>| x - x;
    type Moments<T> = (Expr<T>, Expr<T>, Expr<T>, Expr<T>);
    let combine = |(m, a_origin, a_mean, a_sum): Moments<T>, (n, b_origin, b_mean, b_sum): Moments<T>| {
        let (count, origin) = (m + n, m.equal(zero).if_else(b_origin, a_origin));
        let (gap, share) = ((b_origin - origin) + (b_mean - a_mean), n / count.maximum(one));
        let shift = gap * share;
        (count, origin, a_mean + shift, (a_sum + b_sum + nan_unless_finite(b_origin)) + shift * m * gap)
    };
    let finish = |(_, origin, _, sum): Moments<T>| sum + nan_unless_finite(origin);
    let lift = |x, _: Expr<i32>| (one, x, zero, zero);
    // With no elements, this sum is divided by NaN. Mesa would fold that to zero if the sum were a constant.
    let identity = || (zero, zero, zero, T::zero().into());
    Reducer::new(identity, lift, combine, finish).commutative().with_shortcut(Shortcut::Moments)
}

impl<T: Float> NdArray<T> {
    monoid! {
        /// The variance: the sum of squared deviations from the mean, divided by `count - ddof`. Use a `ddof` of 0 for
        /// a population and 1 for a sample. It is NaN unless the count is more than `ddof` and all elements are finite.
        var, var_axis(IntoAxes)(ddof: f64) -> T = var_over; "[[1.0, 3.0], [3.0, 1.0]]", "0.0" => "1.0", "1, 1.0" => "[2.0, 2.0]"
    }

    monoid! {
        /// The standard deviation: the square root of [`var`](Self::var).
        std, std_axis(IntoAxes)(ddof: f64) -> T = std_over; "[[1.0, 5.0], [5.0, 1.0]]", "0.0" => "2.0", "1, 0.0" => "[2.0, 2.0]"
    }

    monoid! {
        /// The square root of the sum of squares, without overflow or underflow on the way.
        norm_l2, norm_l2_axis(IntoAxes) -> T = norm_over; "[[3.0, 4.0], [0.0, 12.0]]", "" => "13.0", "1" => "[5.0, 12.0]"
    }

    fn var_over(&self, operation: &'static str, over: Over<'_>, ddof: f64) -> Result<View> {
        widen_halves!(self.var_over(operation, over, ddof));
        let count = self.count_over(operation, over)?;
        let freedom = if count > 0 && count as f64 > ddof { count as f64 - ddof } else { f64::NAN };
        Ok((Self::new(self.reduce_over(operation, over, Reducer::fixed(squared_deviations::<T>))?)
            / T::lit(freedom))
        .view)
    }

    fn std_over(&self, operation: &'static str, over: Over<'_>, ddof: f64) -> Result<View> {
        widen_halves!(self.std_over(operation, over, ddof));
        Ok(Self::new(self.var_over(operation, over, ddof)?).sqrt().view)
    }

    fn norm_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        widen_halves!(self.norm_over(operation, over));
        self.reduce_over(operation, over, scaled::norm::<T>())
    }
}

impl<T: Float> NdArray<Complex<T>>
where
    Complex<T>: Element,
{
    monoid! {
        /// The square root of the sum of squared magnitudes, without overflow or underflow on the way.
        norm_l2, norm_l2_axis(IntoAxes) -> T = norm_over; "[[Complex::new(3.0f32, 4.0)]]", "" => "5.0", "1" => "[5.0]"
    }

    fn norm_over(&self, operation: &'static str, over: Over<'_>) -> Result<View> {
        self.reduce_over(operation, over, scaled::complex_norm::<T>())
    }
}
