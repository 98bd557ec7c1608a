//! Pictures as arrays of shape `[height, width, channels]`.

mod buffers;
mod heatmap;
mod load;
mod save;

use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::{NdArray, Real};

mod sealed {
    pub trait Sample {}
}

/// A type for the channels of a picture. White is 255 in `u8`, 65,535 in `u16` and 1 in `f32`.
///
/// ```
/// use ndfuse::{NdArray, io::Sample};
/// fn mirror<T: Sample>(from: &str, to: &str) -> ndfuse::Result<()> {
///     NdArray::<T>::load_image(from)?.flip(1).save_image(to)
/// }
/// assert!(mirror::<u8>("missing.png", "mirrored.png").is_err());
/// ```
///
/// It needs the feature `image`.
#[diagnostic::on_unimplemented(
    message = "a picture cannot have channels of `{Self}`",
    note = "`cast` to u8, u16 or f32, or use `save_heatmap`"
)]
pub trait Sample: Real + sealed::Sample {}

macro_rules! samples {
    ($($ty:ty),*) => {$(
        impl sealed::Sample for $ty {}
        impl Sample for $ty {}
    )*};
}

samples!(u8, u16, f32);

/// Rescales a picture to the range of another sample type. The cast to integers saturates, and takes NaN to 0.
fn rescaled<S: Sample, T: Sample>(picture: &NdArray<S>) -> NdArray<T> {
    let white = |dtype| match dtype {
        DType::U8 => 255.0,
        DType::U16 => 65535.0,
        _ => 1.0,
    };
    let shades = || picture.cast::<f32>() / white(S::DTYPE);
    match T::DTYPE {
        same if same == S::DTYPE => picture.cast(),
        DType::F32 => shades().cast(),
        integers => (shades() * white(integers)).round().cast(),
    }
}

/// The height, width and channels of an array that is to be a picture. A matrix is a grey one.
fn dimensions(operation: &'static str, shape: &[usize]) -> Result<(u32, u32, usize)> {
    let (height, width, channels) = match *shape {
        [height, width] => (height, width, 1),
        [height, width, channels @ 1..=4] => (height, width, channels),
        _ => {
            let reason =
                "a picture has the shape [height, width] or [height, width, channels], with 1 to 4 channels";
            return Err(Error::shape(operation, shape, reason));
        }
    };
    let side = |len| {
        u32::try_from(len).map_err(|_| Error::shape(operation, shape, "a side is too long for a picture"))
    };
    Ok((side(height)?, side(width)?, channels))
}
