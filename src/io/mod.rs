//! NumPy's file formats.
//!
//! [`NdArray::load_npy`](crate::NdArray::load_npy) and [`save_npy`](crate::NdArray::save_npy) cover
//! the usual case. The types here read from any source, and let you look before you load.

mod header;
mod npy;
#[cfg(feature = "npz")]
mod npz;
mod replace;

pub use npy::NpyReader;
#[cfg(feature = "npz")]
pub use npz::{NpzReader, NpzWriter};
