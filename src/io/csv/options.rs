//! The options of the CSV reader.

/// Overrides what [`read_csv`](super::read_csv) would find in the file.
///
/// It needs the feature `csv`.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::io::{CsvOptions, read_csv};
/// let text = "Rainfall\nplace:2024:2025\nOslo:1,234:0,987\n";
/// let options = CsvOptions::default().skip_rows(1).delimiter(b':').header(true).decimal_comma(true).columns(&["2025"]);
/// assert_eq!(read_csv::<f64>(text.as_bytes(), &options)?.values, array![[0.987]]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CsvOptions {
    pub(super) delimiter: Option<u8>,
    pub(super) header: Option<bool>,
    pub(super) skip_rows: usize,
    pub(super) columns: Option<Vec<String>>,
    pub(super) decimal_comma: Option<bool>,
}

impl CsvOptions {
    /// The character between cells. A space stands for any run of spaces and tabs. See the [example](CsvOptions).
    #[must_use]
    pub fn delimiter(self, delimiter: u8) -> Self {
        CsvOptions { delimiter: Some(delimiter), ..self }
    }

    /// Whether a row names the columns. If so, its names may be numbers; if not, every row is data. See the
    /// [example](CsvOptions).
    #[must_use]
    pub fn header(self, header: bool) -> Self {
        CsvOptions { header: Some(header), ..self }
    }

    /// Ignores this many lines at the top, counting empty ones and comments. See the [example](CsvOptions).
    #[must_use]
    pub fn skip_rows(self, skip_rows: usize) -> Self {
        CsvOptions { skip_rows, ..self }
    }

    /// Reads only the columns of these names, in this order, so the others may hold text. Letter case matters only
    /// between names that differ in nothing else. See the [example](CsvOptions).
    #[must_use]
    pub fn columns(self, names: &[&str]) -> Self {
        CsvOptions { columns: Some(names.iter().map(|name| name.trim().to_owned()).collect()), ..self }
    }

    /// Whether the decimal mark is a comma. Either way, the other mark may then group thousands. See the
    /// [example](CsvOptions).
    #[must_use]
    pub fn decimal_comma(self, decimal_comma: bool) -> Self {
        CsvOptions { decimal_comma: Some(decimal_comma), ..self }
    }
}
