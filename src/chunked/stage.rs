//! The graph of a chunked array. Each stage can make any range of its rows from ranges of its inputs' rows.

use std::sync::Arc;

use super::RowRange;
use crate::NdArray;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::converted;
use crate::graph::View;
use crate::layout::Dims;

/// A source from which any rank can read any rows.
pub(super) trait RowSource: Send + Sync {
    fn read(&self, rows: RowRange) -> Result<View>;

    /// The most memory that the source keeps from one read to the next.
    fn kept_bytes(&self) -> usize {
        0
    }

    /// Frees whatever the source kept for the pass that has ended.
    fn rest(&self) {}
}

impl<F: Fn(RowRange) -> Result<View> + Send + Sync> RowSource for F {
    fn read(&self, rows: RowRange) -> Result<View> {
        self(rows)
    }
}

/// Array code that makes rows from the same rows of its inputs.
pub(super) type RowFunction = dyn Fn(&[View]) -> View + Send + Sync;

/// Some stored rows of an array.
#[derive(Clone)]
pub(super) struct Slab {
    pub rows: RowRange,
    pub view: View,
}

pub(super) enum StageKind {
    Source(Box<dyn RowSource>),
    /// The function sees up to `depth` more rows on either side, which are cut from its result.
    Map {
        function: Box<RowFunction>,
        depth: usize,
    },
    /// The input's rows from `start` on.
    Shifted {
        start: usize,
    },
    /// This rank's chunks, in order, and the rows that each rank has.
    Persisted {
        slabs: Vec<Slab>,
        owners: Vec<RowRange>,
    },
    /// The stage could not be made, and its shape is only a guess.
    Failed(Error),
}

pub(super) struct ChunkStage {
    pub dtype: DType,
    /// An array with no axes is treated as one row.
    pub shape: Dims,
    pub inputs: Vec<Arc<ChunkStage>>,
    pub kind: StageKind,
}

impl ChunkStage {
    pub fn len(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The shape of a chunk of `rows` rows.
    pub fn chunk_shape(&self, rows: usize) -> Dims {
        [rows].into_iter().chain(self.shape.iter().skip(1).copied()).collect()
    }

    pub fn bytes(&self, rows: usize) -> usize {
        self.chunk_shape(rows).iter().fold(self.dtype.size(), |bytes, &len| bytes.saturating_mul(len))
    }

    /// A chunk of `rows` rows of lazy zeros.
    pub fn zeros(&self, rows: usize) -> View {
        converted(&NdArray::<u8>::zeros(&self.chunk_shape(rows)[..]).view, self.dtype)
    }

    pub fn check(&self) -> Result<()> {
        match &self.kind {
            StageKind::Failed(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// The rows of each input that this stage's `rows` are made from.
    pub fn needs(&self, rows: &RowRange) -> RowRange {
        match self.kind {
            StageKind::Map { depth, .. } => {
                rows.start.saturating_sub(depth)..rows.end.saturating_add(depth).min(self.len())
            }
            StageKind::Shifted { start } => rows.start + start..rows.end + start,
            _ => rows.clone(),
        }
    }
}

impl Drop for ChunkStage {
    /// A loop may have made a chain too long to drop by recursion.
    fn drop(&mut self) {
        while let Some(input) = self.inputs.pop() {
            if let Some(mut input) = Arc::into_inner(input) {
                self.inputs.append(&mut input.inputs);
            }
        }
    }
}
