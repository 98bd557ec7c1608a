//! Comparing within a tolerance.

use num_complex::Complex;

use crate::array::{Element, Expr, Float, NdArray, Number, Operand};
use crate::error::Error;

impl<T: Element> NdArray<T> {
    /// The shared part of `is_close`. `is_near` takes the two elements and `[rtol, atol]`.
    #[track_caller]
    fn close_to<F: Float>(
        &self,
        other: impl Operand<T>,
        tolerances: [f64; 2],
        is_near: impl Fn(Expr<T>, Expr<T>, [F; 2]) -> Expr<bool>,
    ) -> NdArray<bool> {
        let other = Self::new(other.argument().to_view());
        self.compose("is_close", &[&other.view], || match tolerances {
            [rtol, atol] if rtol >= 0.0 && atol >= 0.0 => {
                Ok(self.zip_map(&other, |a, b| a.equal(b) | is_near(a, b, tolerances.map(F::lit))))
            }
            [rtol, atol] => Err(Error::argument(
                "is_close",
                format!("rtol is {rtol} and atol {atol}, but both must be at least 0"),
            )),
        })
    }
}

fn is_within<F: Float>(distance: Expr<F>, size: Expr<F>, [rtol, atol]: [F; 2]) -> Expr<bool> {
    distance.less_equal(size * rtol + atol) & size.is_finite()
}

impl<T: Float> NdArray<T> {
    /// Whether each element differs from that of `other` by at most `atol + rtol * other.abs()`, as in NumPy. An
    /// infinity is close only to itself, and NaN to nothing.
    ///
    /// # Panics
    /// If the shapes do not broadcast, or a tolerance is not at least 0.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![1.0, 1.001].is_close(1.0 + 1e-9, 1e-5, 0.0), ndfuse::array![true, false]);
    /// ```
    #[must_use]
    #[track_caller]
    #[doc(alias = "isclose", alias = "allclose")]
    pub fn is_close(&self, other: impl Operand<T>, rtol: f64, atol: f64) -> NdArray<bool> {
        if const { T::DTYPE.is_half() } {
            return self.close_to::<f32>(other, [rtol, atol], |a, b, by| {
                is_within((a.cast::<f32>() - b.cast::<f32>()).abs(), b.abs().cast(), by)
            });
        }
        self.close_to::<T>(other, [rtol, atol], |a, b, by| is_within((a - b).abs(), b.abs(), by))
    }
}

impl<T: Float> NdArray<Complex<T>>
where
    Complex<T>: Number,
{
    /// Whether each element is at most `atol + rtol * other.abs()` away from that of `other`.
    ///
    /// # Panics
    /// If the shapes do not broadcast, or a tolerance is not at least 0.
    ///
    /// ```
    /// use ndfuse::{Complex, array};
    /// assert_eq!(array![Complex::new(1e-9, 1.0)].is_close(Complex::I, 1e-5, 0.0), array![true]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn is_close(&self, other: impl Operand<Complex<T>>, rtol: f64, atol: f64) -> NdArray<bool> {
        self.close_to::<T>(other, [rtol, atol], |a, b, by| is_within((a - b).abs(), b.abs(), by))
    }
}
