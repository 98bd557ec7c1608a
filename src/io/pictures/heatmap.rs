//! Shows a matrix in false colours.

use std::path::Path;

use super::save::save;
use crate::backend::host::uninitialised_vec;
use crate::error::Result;
use crate::{NdArray, Real};

/// Magenta, which is far from every colour of viridis.
const NAN_COLOUR: [u8; 3] = [255, 0, 255];
const SHADES: usize = 256;

/// Red, green and blue for each element.
fn colours<T: Real>(elements: &[T]) -> Result<Vec<u8>> {
    let palette: [_; SHADES] =
        std::array::from_fn(|shade| colorous::VIRIDIS.eval_rational(shade, SHADES).as_array());
    // The elements are halved so that no difference of two can overflow.
    let halves = || elements.iter().map(|element| element.to_f64().unwrap_or(f64::NAN) / 2.0);
    let finite = halves().filter(|half| half.is_finite());
    let (low, high) = finite.fold((f64::MAX, f64::MIN), |(low, high), half| (low.min(half), high.max(half)));
    let mut pixels = uninitialised_vec(elements.len().saturating_mul(3))?;
    for half in halves() {
        let level = match half {
            _ if half.is_infinite() => half,
            _ if low < high => (half - low) / (high - low),
            _ => 0.5,
        };
        let shade = ((level * SHADES as f64) as usize).min(SHADES - 1);
        pixels.extend(if half.is_nan() { NAN_COLOUR } else { palette[shade] });
    }
    Ok(pixels)
}

impl<T: Real> NdArray<T> {
    /// Saves a matrix as a picture with a pixel for each element, like [`save_image`](Self::save_image).
    ///
    /// It needs the feature `image`.
    ///
    /// The colours are those of viridis, whose steps all look equally large: from dark purple for the least finite
    /// element to yellow for the greatest. Infinities take the colours of those ends, and NaN is magenta.
    ///
    /// # Errors
    /// Unless the array has two axes, and otherwise as for `save_image`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.png");
    /// array![[-3.0, 7.5, f64::NAN]].save_heatmap(&path)?;
    /// assert_eq!(NdArray::<u8>::load_image(&path)?, array![[[68, 1, 84], [253, 231, 37], [255, 0, 255]]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn save_heatmap(&self, path: impl AsRef<Path>) -> Result<()> {
        const NAME: &str = "save_heatmap";
        let [rows, cols] = self.matrix_shape(NAME)?;
        save(NAME, &NdArray::from_shape_vec((rows, cols, 3), self.with_elements(colours)?)?, path.as_ref())
    }
}
