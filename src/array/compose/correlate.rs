//! Correlation and convolution.

use crate::array::views::reshaped;
use crate::array::{NdArray, Number};
use crate::error::{Error, Result};
use crate::exec::invoke;
use crate::graph::View;
use crate::primitives::correlate::Correlate;

/// Which part of a [correlation](NdArray::correlate) or [convolution](NdArray::convolve) is wanted, as
/// in SciPy.
///
/// ```
/// use ndfuse::{Mode, array};
/// let (x, mask) = (array![1, 2, 3], array![1, 1]);
/// assert_eq!(x.convolve(&mask, Mode::Full), array![1, 3, 5, 3]);
/// assert_eq!(x.convolve(&mask, Mode::Same), array![1, 3, 5]);
/// assert_eq!(x.convolve(&mask, Mode::Valid), array![3, 5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The middle of `Full`, in the shape of the input.
    Same,
    /// Wherever one array lies wholly inside the other.
    Valid,
    /// Wherever the two overlap at all.
    Full,
}

/// Slides `mask` over `x` as it is, without reversing or conjugating it.
fn slide(operation: &'static str, x: &View, mask: &View, mode: Mode) -> Result<View> {
    let (rank, pairs) = (x.layout.rank(), || x.shape().iter().copied().zip(mask.shape().iter().copied()));
    if !(1..=3).contains(&rank) {
        return Err(Error::shape(operation, x.shape(), "the array must have one to three axes"));
    }
    let is_crossed = pairs().any(|(n, m)| n > m) && pairs().any(|(n, m)| n < m);
    if mask.layout.rank() != rank || (mode == Mode::Valid && is_crossed) {
        return Err(Error::mismatch(operation, x.shape(), mask.shape()));
    }
    if mask.layout.len() == 0 {
        return Err(Error::shape(operation, mask.shape(), "the mask has no elements"));
    }
    let (mut shape, mut before) = ([1; 3], [0; 3]);
    for (axis, (n, m)) in (3 - rank..).zip(pairs()) {
        (shape[axis], before[axis]) = match mode {
            _ if n == 0 => (0, 0),
            Mode::Same => (n, m / 2),
            Mode::Valid => (n.abs_diff(m) + 1, m - n.min(m)),
            Mode::Full => (n + m - 1, m - 1),
        };
    }
    let [mut x, mut mask] = [x, mask].map(|view| reshaped(view, &[&[1; 3][rank..], view.shape()].concat()));
    if (1..mask.layout.len()).contains(&x.layout.len()) {
        (x, mask, before) = exchanged(&x, &mask, before);
    }
    #[cfg(feature = "fft")]
    let estimate = super::overlap_save::estimate(&x, &mask, before, shape)?;
    #[cfg(not(feature = "fft"))]
    let estimate = None;
    let inputs: Vec<&View> = [&x, &mask].into_iter().chain(&estimate).collect();
    let result = invoke(operation, Correlate { before }, &inputs, x.node.dtype, &shape)?;
    Ok(reshaped(&result, &shape[3 - rank..]))
}

/// The same correlation with input and mask swapped. Each result costs one product per element of the mask, so the
/// smaller array should be the mask.
fn exchanged(x: &View, mask: &View, mut before: [usize; 3]) -> (View, View, [usize; 3]) {
    let [mut input, taps] = [mask, x].map(reversed);
    for (axis, before) in before.iter_mut().enumerate() {
        let (reach, len) = (*before + x.shape()[axis], mask.shape()[axis]);
        // If no result needs the start of the new input, that part is left out.
        let unused = len.saturating_sub(reach);
        let layout = &mut input.layout;
        layout.offset = layout.offset.wrapping_add_signed(unused as isize * layout.strides[axis]);
        (layout.shape[axis], *before) = (len - unused, reach + unused - len);
    }
    (input, taps, before)
}

fn reversed(view: &View) -> View {
    view.with((0..view.layout.rank()).fold(view.layout.clone(), |layout, axis| layout.flip(axis)))
}

impl<T: Number> NdArray<T> {
    /// The sum of products with `mask`, conjugated if it is complex, at each place that the mask can slide
    /// to: `scipy.signal.correlate`. The array is zero outside its edges. Halves are added up as `f32`.
    ///
    /// A float mask of about 300 elements or more is applied by Fourier transforms if there is enough work. A result's
    /// rounding error then scales with the largest elements within a few mask lengths of it. Integers stay exact, and a
    /// NaN or an infinity still affects only the results whose window contains it.
    ///
    /// # Panics
    /// Unless both have the same number of axes, from one to three, and the mask has elements; or in
    /// [`Mode::Valid`] if neither fits inside the other.
    ///
    /// ```
    /// use ndfuse::{Mode, array};
    /// assert_eq!(array![1, 4, 9, 16].correlate(&array![-1, 0, 1], Mode::Same), array![4, 8, 12, -9]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn correlate(&self, mask: &NdArray<T>, mode: Mode) -> NdArray<T> {
        NdArray::or_raise(
            slide("correlate", &self.view, &mask.conjugated().view, mode),
            &[&self.view, &mask.view],
        )
    }

    /// Like [`correlate`](Self::correlate), with the mask reversed instead of conjugated:
    /// `scipy.signal.convolve`. [`Mode`] has an example.
    ///
    /// # Panics
    /// As `correlate` does.
    #[must_use]
    #[track_caller]
    pub fn convolve(&self, mask: &NdArray<T>, mode: Mode) -> NdArray<T> {
        NdArray::or_raise(
            slide("convolve", &self.view, &reversed(&mask.view), mode),
            &[&self.view, &mask.view],
        )
    }
}
