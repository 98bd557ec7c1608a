//! Reading and writing files.
//!
//! Methods of [`NdArray`](crate::NdArray) such as [`load_npy`](crate::NdArray::load_npy) and
//! [`save_npy`](crate::NdArray::save_npy) cover the usual cases. The items here read from any source, take options, and
//! let you look before you load.

#[cfg(feature = "csv")]
mod csv;
mod elements;
mod header;
mod npy;
#[cfg(feature = "npz")]
mod npz;
#[cfg(feature = "image")]
mod pictures;
mod replace;
#[cfg(feature = "safetensors")]
mod safetensors;
pub(crate) mod text;

#[cfg(feature = "csv")]
pub use self::csv::{CsvOptions, Table, read_csv};
pub(crate) use self::elements::Encoding;
pub(crate) use self::header::read as read_npy_header;
pub use self::npy::NpyReader;
pub(crate) use self::npy::{npy_header, read_view, write_view};
#[cfg(feature = "npz")]
pub use self::npz::{NpzReader, NpzWriter};
#[cfg(feature = "image")]
pub use self::pictures::Sample;
#[cfg(feature = "zarr")]
pub(crate) use self::replace::FolderReplacement;
pub(crate) use self::replace::{Replacement, beside, replace_file};
#[cfg(feature = "safetensors")]
pub use self::safetensors::{SafetensorsReader, SafetensorsWriter};
