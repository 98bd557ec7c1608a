//! Conversions to and from the buffers of the crate `image`.

use image::{ImageBuffer, Pixel};

use super::dimensions;
use crate::error::{Error, Result};
use crate::{Element, NdArray};

/// Takes over the buffer's memory, as an array of shape `[height, width, channels]`.
///
/// ```
/// let picture = image::RgbImage::from_pixel(3, 2, image::Rgb([1, 2, 3]));
/// let array = ndfuse::NdArray::from(picture.clone());
/// assert_eq!(array.shape(), [2, 3, 3]);
/// assert_eq!(image::RgbImage::try_from(array)?, picture);
/// # Ok::<(), ndfuse::Error>(())
/// ```
impl<T: Element, P: Pixel<Subpixel = T>> From<ImageBuffer<P, Vec<T>>> for NdArray<T> {
    fn from(picture: ImageBuffer<P, Vec<T>>) -> Self {
        let shape = [picture.height() as usize, picture.width() as usize, P::CHANNEL_COUNT.into()];
        // A buffer may be longer than its picture.
        let mut samples = picture.into_raw();
        samples.truncate(shape.iter().product());
        NdArray::or_raise(NdArray::from_shape_vec(shape, samples).map(|array| array.view), &[])
    }
}

/// Converts an array of shape `[height, width, channels]` with the pixel's channels, or for grey pixels also
/// `[height, width]`. Fails for any other shape, or if pending work does.
impl<T: Element, P: Pixel<Subpixel = T>> TryFrom<NdArray<T>> for ImageBuffer<P, Vec<T>> {
    type Error = Error;

    fn try_from(array: NdArray<T>) -> Result<Self> {
        const NAME: &str = "try_from";
        let (height, width, channels) = dimensions(NAME, array.shape())?;
        if channels != usize::from(P::CHANNEL_COUNT) {
            let reason =
                format!("{} pixels have {} channels, not {channels}", P::COLOR_MODEL, P::CHANNEL_COUNT);
            return Err(Error::shape(NAME, array.shape(), reason));
        }
        Ok(ImageBuffer::from_raw(width, height, array.into_vec()?)
            .expect("there is an element for each sample"))
    }
}

/// Like the conversion from an owned array, but copies the elements.
impl<T: Element, P: Pixel<Subpixel = T>> TryFrom<&NdArray<T>> for ImageBuffer<P, Vec<T>> {
    type Error = Error;

    fn try_from(array: &NdArray<T>) -> Result<Self> {
        array.clone().try_into()
    }
}
