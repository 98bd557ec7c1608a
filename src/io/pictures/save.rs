//! Encodes PNG, JPEG and TIFF files.

use std::io::{BufWriter, Write};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::codecs::tiff::TiffEncoder;
use image::{ExtendedColorType as Colour, ImageEncoder, ImageError, ImageFormat};

use super::{Sample, dimensions, rescaled};
use crate::backend::host::ensure_room;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::io::replace::replace_file;
use crate::{NdArray, array};

/// Out of 100. At this quality the loss is hard to see.
const JPEG_QUALITY: u8 = 90;

pub(super) fn save<T: Sample>(operation: &'static str, picture: &NdArray<T>, path: &Path) -> Result<()> {
    let (.., channels) = dimensions(operation, picture.shape())?;
    if picture.is_empty() {
        return Err(Error::shape(operation, picture.shape(), "a picture needs at least one pixel"));
    }
    let refusal =
        |reason| Err(Error::argument(operation, format!("cannot save {}: {reason}", path.display())));
    match ImageFormat::from_path(path) {
        Ok(ImageFormat::Jpeg) if channels.is_multiple_of(2) => {
            refusal("JPEG has no alpha; drop that channel, or use PNG")
        }
        Ok(ImageFormat::Tiff) if channels == 2 => {
            save(operation, &picture.select(2, &array![0, 0, 0, 1]), path)
        }
        Ok(format @ (ImageFormat::Png | ImageFormat::Tiff)) if T::DTYPE != DType::U8 => {
            encode(operation, &rescaled::<T, u16>(picture), format, path)
        }
        Ok(format @ (ImageFormat::Png | ImageFormat::Tiff | ImageFormat::Jpeg)) => {
            encode(operation, &rescaled::<T, u8>(picture), format, path)
        }
        _ => refusal("the name must end in .png, .jpg, .jpeg, .tif or .tiff"),
    }
}

fn encode<S: Sample>(
    operation: &'static str,
    picture: &NdArray<S>,
    format: ImageFormat,
    path: &Path,
) -> Result<()> {
    let (height, width, channels) = dimensions(operation, picture.shape())?;
    let colour = match S::DTYPE {
        DType::U8 => [Colour::L8, Colour::La8, Colour::Rgb8, Colour::Rgba8],
        _ => [Colour::L16, Colour::La16, Colour::Rgb16, Colour::Rgba16],
    }[channels - 1];
    picture.with_elements(|samples| {
        // An encoder may hold a copy in its byte order, and its output.
        ensure_room::<[S; 2]>(samples.len())?;
        replace_file(path, |file| {
            let (bytes, mut writer) = (bytemuck::cast_slice(samples), BufWriter::new(file));
            let written = match format {
                ImageFormat::Png => PngEncoder::new(&mut writer).write_image(bytes, width, height, colour),
                ImageFormat::Tiff => TiffEncoder::new(&mut writer).write_image(bytes, width, height, colour),
                _ => JpegEncoder::new_with_quality(&mut writer, JPEG_QUALITY)
                    .write_image(bytes, width, height, colour),
            };
            match written {
                Ok(()) => Ok(writer.flush()?),
                Err(ImageError::IoError(cause)) => Err(cause.into()),
                Err(other) => Err(Error::shape(operation, picture.shape(), other.to_string())),
            }
        })
    })
}

impl<T: Sample> NdArray<T> {
    /// Saves an array of shape `[height, width]` or `[height, width, channels]` as PNG, JPEG or TIFF, by the name's
    /// ending. An existing file is replaced only once the new one is complete. See [`load_image`](Self::load_image) for
    /// the channels, and an example.
    ///
    /// It needs the feature `image`.
    ///
    /// PNG and TIFF get 8 bits from `u8`, and otherwise 16. JPEG gets 8, at quality 90. Floats are clamped to the range
    /// from 0 to 1, and NaN is black. In TIFF, grey with alpha is saved as colour with alpha.
    ///
    /// # Errors
    /// If the shape or the name's ending is none of these, a JPEG would have alpha, or pending work or writing fails.
    pub fn save_image(&self, path: impl AsRef<Path>) -> Result<()> {
        save("save_image", self, path.as_ref())
    }
}
