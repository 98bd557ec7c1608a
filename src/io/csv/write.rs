//! Saves a table.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;

use crate::backend::host::runtime::parallel::{self, piece};
use crate::error::{Error, Result};
use crate::io::replace::replace_file;
use crate::io::text::Exact;
use crate::{Element, NdArray};

/// How many cells one task writes out, which makes some tens of kilobytes.
const CELLS_PER_TASK: usize = 2048;
/// How many tasks' text is held in memory at a time.
const TASKS_PER_BATCH: usize = 256;

impl<T: Element> NdArray<T> {
    /// Saves a matrix with commas and no header, and a vector as one column. Each number has the fewest digits that
    /// read back to the same bits, except that a half is written as its `f32` value, and a NaN keeps only its sign. An
    /// existing file is replaced only once the new one is complete. See [`load_csv`](Self::load_csv) for an example.
    ///
    /// It needs the feature `csv`.
    ///
    /// # Errors
    /// If the array has more than two axes, or pending work or writing fails.
    pub fn save_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        let width = match *self.shape() {
            [] | [_] => 1,
            [_, width] => width,
            _ => return Err(Error::shape("save_csv", self.shape(), "a table has at most two axes")),
        };
        self.with_elements(|cells| {
            let text_of = |task| {
                let mut text = String::new();
                for at in piece(task, CELLS_PER_TASK, cells.len()) {
                    let after = if (at + 1) % width == 0 { '\n' } else { ',' };
                    write!(text, "{}{after}", Exact(cells[at])).expect("a String takes any text");
                }
                text
            };
            let tasks = cells.len().div_ceil(CELLS_PER_TASK);
            replace_file(path.as_ref(), |file| {
                for batch in
                    (0..tasks.div_ceil(TASKS_PER_BATCH)).map(|batch| piece(batch, TASKS_PER_BATCH, tasks))
                {
                    for text in parallel::collect(batch.len(), &|task| text_of(batch.start + task))? {
                        file.write_all(text.as_bytes())?;
                    }
                }
                Ok(())
            })
        })
    }
}
