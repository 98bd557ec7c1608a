//! Decodes PNG, JPEG and TIFF files.

use std::fmt::Display;
use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat, ImageReader, Limits};

use super::{Sample, rescaled};
use crate::NdArray;
use crate::backend::host::{ensure_room, filled_vec};
use crate::error::{Error, Result};

/// A small file can claim any size, so larger pictures are refused before memory is taken for them.
const MAX_PIXELS: u64 = 1 << 30;

fn damaged(reason: impl Display) -> Error {
    Error::format("a picture", reason)
}

/// The most pixels that one byte of a file can stand for.
fn densest(format: ImageFormat) -> u64 {
    match format {
        // Deflate shrinks data 1,032 times at best, and a pixel may be one bit.
        ImageFormat::Png => 1032 * 8,
        // Each block of 64 pixels takes at least one bit.
        ImageFormat::Jpeg => 64 * 8,
        // In TIFF's fax compression a blank row takes one bit. This bound allows that for rows of up to 8,192 pixels.
        _ => 1 << 16,
    }
}

/// Whether a JPEG file has its end marker. Without one, the decoder would make up the rest of the picture.
fn is_whole_jpeg(mut bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END: [u8; 2] = [0xFF, 0xD9];
    // The segments before the first scan are stepped over, since a thumbnail in one has an end marker of its own.
    loop {
        let step = match *bytes {
            [0xFF, START_OF_SCAN, ..] => return bytes.windows(2).any(|pair| pair == END),
            [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] => {
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            [_, ..] => 1,
            [] => return false,
        };
        bytes = bytes.get(step..).unwrap_or_default();
    }
}

fn decoded<S: Sample + bytemuck::Pod, T: Sample>(
    decoder: impl ImageDecoder,
    shape: [usize; 3],
) -> Result<NdArray<T>> {
    let mut samples = filled_vec(shape.iter().product(), S::zero())?;
    // For a progressive JPEG or a TIFF, the decoder allocates up to twice the picture's size on top of `samples`.
    ensure_room::<[S; 2]>(samples.len())?;
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(damaged)?;
    Ok(rescaled(&NdArray::from_shape_vec(shape, samples)?))
}

fn upright<T: Sample>(picture: NdArray<T>, orientation: Orientation) -> NdArray<T> {
    let transposed = || picture.swapped_axes(0, 1);
    match orientation {
        Orientation::NoTransforms => picture,
        Orientation::FlipHorizontal => picture.flip(1),
        Orientation::FlipVertical => picture.flip(0),
        Orientation::Rotate180 => picture.flip(0).flip(1),
        Orientation::Rotate90FlipH => transposed(),
        Orientation::Rotate90 => transposed().flip(1),
        Orientation::Rotate270 => transposed().flip(0),
        Orientation::Rotate270FlipH => transposed().flip(0).flip(1),
    }
}

fn load<T: Sample>(path: &Path) -> Result<NdArray<T>> {
    let bytes = std::fs::read(path)?;
    let format = match image::guess_format(&bytes) {
        Ok(ImageFormat::Jpeg) if !is_whole_jpeg(&bytes) => return Err(damaged("it is truncated")),
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Tiff)) => format,
        Ok(other) => return Err(damaged(format!("it is {}, not PNG, JPEG or TIFF", other.to_mime_type()))),
        // BigTIFF, which the decoder reads but does not recognise.
        Err(_) if bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+") => ImageFormat::Tiff,
        Err(_) => return Err(damaged("it is not PNG, JPEG or TIFF")),
    };
    // The decoders' own limit guards their tables and metadata until the size is known to be credible.
    let mut decoder =
        ImageReader::with_format(Cursor::new(&bytes), format).into_decoder().map_err(damaged)?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let pixels = u64::from(width) * u64::from(height);
    if pixels > MAX_PIXELS {
        return Err(damaged(format!("its {width} by {height} pixels are past the limit of {MAX_PIXELS}")));
    }
    if pixels.div_ceil(densest(format)) > bytes.len() as u64 {
        return Err(damaged(format!(
            "it is truncated: {} bytes cannot hold {width} by {height} pixels",
            bytes.len()
        )));
    }
    let mut limits = Limits::default();
    limits.max_alloc = limits.max_alloc.map(|spare| spare + 2 * decoder.total_bytes());
    decoder.set_limits(limits).map_err(damaged)?;
    let orientation = decoder.orientation().map_err(damaged)?;
    let shape = [height as usize, width as usize, colour.channel_count().into()];
    let picture = match colour.bytes_per_pixel() / colour.channel_count() {
        1 => decoded::<u8, T>(decoder, shape),
        2 => decoded::<u16, T>(decoder, shape),
        _ => decoded::<f32, T>(decoder, shape),
    };
    upright(picture?, orientation).eval()
}

impl<T: Sample> NdArray<T> {
    /// Loads a PNG, JPEG or TIFF file onto the host, with the shape `[height, width, channels]`.
    ///
    /// It needs the feature `image`.
    ///
    /// The channels are the file's: grey, or red, green and blue, and then alpha if it has that. Shades are scaled to
    /// the [range of `T`](Sample), and a photograph is turned upright as its EXIF data says. Of a file with several
    /// pages or frames, this is the first.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or has more than 2³⁰ pixels.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.png");
    /// array![[0u8, 51, 255]].save_image(&path)?;
    /// assert_eq!(NdArray::<f32>::load_image(&path)?, array![[[0.0], [0.2], [1.0]]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn load_image(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref()).map_err(|error| error.in_file(path.as_ref()))
    }
}
