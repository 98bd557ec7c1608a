//! Discrete Fourier transforms of any length, in `f32` and `f64`, with NumPy's signs and scaling: the inverse
//! divides by the length.
//!
//! It needs the feature `fft`, which is on by default.
//!
//! Lengths whose prime factors are 13 or less are the fastest. All functions are lazy, and panic if an axis
//! does not exist or is given twice. A transform also panics on an axis of length 0.
//!
//! ```
//! use ndfuse::fft::{fft, fftfreq, fftshift, ifft, ifftshift, irfft, rfft, rfftfreq};
//! use ndfuse::{Complex, array};
//!
//! let signal = array![1.0f64, 2.0, 0.0, -1.0];
//! let spectrum = fft(&signal.cast::<Complex<f64>>(), 0);
//! assert_eq!((spectrum.re(), spectrum.im()), (array![2.0, 1.0, 0.0, 1.0], array![0.0, -3.0, 0.0, 3.0]));
//! assert_eq!(ifft(&spectrum, 0).re(), signal);
//! assert_eq!(irfft(&rfft(&signal, 0), 0, 4), signal);
//!
//! assert_eq!(rfftfreq(4, 0.5), array![0.0, 0.5, 1.0]);
//! assert_eq!(fftshift(&fftfreq(5, 0.2), 0), array![-2.0, -1.0, 0.0, 1.0, 2.0]);
//! assert_eq!(ifftshift(&array![-1, 0, 1], 0), array![0, 1, -1]);
//! ```

use num_complex::Complex;

use crate::array::transform::{along, complex};
use crate::error::{Error, Result};
use crate::graph::View;
use crate::layout::{Dims, IntoAxes};
use crate::{Element, Float, NdArray};

fn resolve(operation: &'static str, view: &View, axes: &[i128]) -> Result<Dims> {
    let axes = view.layout.distinct_axes(operation, axes)?;
    match axes.iter().find(|&&axis| view.shape()[axis] == 0) {
        Some(axis) => Err(Error::shape(operation, view.shape(), format!("axis {axis} has no elements"))),
        None => Ok(axes),
    }
}

fn no_axis(operation: &'static str) -> Error {
    Error::argument(operation, "it needs at least one axis")
}

/// The transform over `axes`. See the [example](self).
#[must_use]
#[track_caller]
pub fn fft<T: Float>(a: &NdArray<Complex<T>>, axes: impl IntoAxes) -> NdArray<Complex<T>>
where
    Complex<T>: Element,
{
    a.derive(|view| complex("fft", view, &resolve("fft", view, &axes.axes())?, false))
}

/// The inverse of [`fft`]. See the [example](self).
#[must_use]
#[track_caller]
pub fn ifft<T: Float>(a: &NdArray<Complex<T>>, axes: impl IntoAxes) -> NdArray<Complex<T>>
where
    Complex<T>: Element,
{
    a.derive(|view| complex("ifft", view, &resolve("ifft", view, &axes.axes())?, true))
}

/// The transform of real numbers. Of the `n` results along the last of `axes`, it keeps the first `n / 2 + 1`, since
/// the rest follow by conjugate symmetry. See the [example](self).
#[must_use]
#[track_caller]
pub fn rfft<T: Float>(a: &NdArray<T>, axes: impl IntoAxes) -> NdArray<Complex<T>>
where
    Complex<T>: Element,
{
    a.derive(|view| {
        let mut axes = resolve("rfft", view, &axes.axes())?;
        let last = axes.pop().ok_or_else(|| no_axis("rfft"))?;
        let len = view.shape()[last];
        complex(
            "rfft",
            &along("rfft", view, last, [len, len / 2 + 1], false, Complex::<T>::DTYPE)?,
            &axes,
            false,
        )
    })
}

/// The inverse of [`rfft`], for a signal of `n` elements along the last of `axes`. The spectrum is cut to
/// fit, or filled up with zeros. See the [example](self).
#[must_use]
#[track_caller]
pub fn irfft<T: Float>(a: &NdArray<Complex<T>>, axes: impl IntoAxes, n: usize) -> NdArray<T>
where
    Complex<T>: Element,
{
    a.derive(|view| {
        let (mut axes, mut layout) = (resolve("irfft", view, &axes.axes())?, view.layout.clone());
        let last = axes.pop().ok_or_else(|| no_axis("irfft"))?;
        if n == 0 {
            return Err(Error::argument("irfft", "the signal must have at least one element"));
        }
        layout.shape[last] = layout.shape[last].min(n / 2 + 1);
        along("irfft", &complex("irfft", &view.with(layout), &axes, true)?, last, [n, n], true, T::DTYPE)
    })
}

#[track_caller]
fn shifted<T: Element>(operation: &'static str, a: &NdArray<T>, axes: &[i128], sign: isize) -> NdArray<T> {
    a.derive(|view| {
        let roll =
            |array: NdArray<T>, &axis: &usize| array.roll(axis, sign * (view.shape()[axis] / 2) as isize);
        Ok(view.layout.distinct_axes(operation, axes)?.iter().fold(a.clone(), roll).view)
    })
}

/// Moves frequency zero to the middle of `axes`. See the [example](self).
#[must_use]
#[track_caller]
pub fn fftshift<T: Element>(a: &NdArray<T>, axes: impl IntoAxes) -> NdArray<T> {
    shifted("fftshift", a, &axes.axes(), 1)
}

/// The inverse of [`fftshift`]. See the [example](self).
#[must_use]
#[track_caller]
pub fn ifftshift<T: Element>(a: &NdArray<T>, axes: impl IntoAxes) -> NdArray<T> {
    shifted("ifftshift", a, &axes.axes(), -1)
}

/// The first `count` frequencies of a transform of `n` samples. Those from index `negative` on are below zero.
#[track_caller]
fn frequencies<T: Float>(
    operation: &'static str,
    [count, negative, n]: [usize; 3],
    spacing: T,
) -> NdArray<T> {
    let step = 1.0 / (n as f64 * spacing.to_f64().expect("a float fits f64"));
    let view = NdArray::from_positions(operation, &[count], [None], |[i]| {
        let turns = i.less(negative as i64).if_else(i, i - n as i64);
        if T::DTYPE.is_half() {
            (turns.cast::<f32>() * step as f32).cast()
        } else {
            turns.cast::<T>() * T::lit(step)
        }
    });
    NdArray::or_raise(view, &[])
}

/// The frequency of each result of [`fft`], for `n` samples that lie `spacing` apart. See the [example](self).
#[must_use]
#[track_caller]
pub fn fftfreq<T: Float>(n: usize, spacing: T) -> NdArray<T> {
    frequencies("fftfreq", [n, n.div_ceil(2), n], spacing)
}

/// Like [`fftfreq`], for [`rfft`]. See the [example](self).
#[must_use]
#[track_caller]
pub fn rfftfreq<T: Float>(n: usize, spacing: T) -> NdArray<T> {
    frequencies("rfftfreq", [n.min(n / 2 + 1), n, n], spacing)
}
