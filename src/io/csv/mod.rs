//! Tables of numbers as text.

mod blocks;
mod cell;
mod dialect;
mod opening;
mod options;
mod plain;
mod read;
mod records;
mod rows;
mod write;

pub use options::CsvOptions;
pub use read::{Table, read_csv};
