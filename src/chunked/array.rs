//! The type `Chunked`, and its constructors from an array or a function.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::cluster::Cluster;
use super::cut;
use super::pass::Pass;
use super::stage::{ChunkStage, RowSource, StageKind};
use crate::error::{Error, Result, raise};
use crate::layout::{IntoShape, check_shape};
use crate::{Element, NdArray};

/// By default an array is cut into this many chunks, within the size limits below, so that several devices or ranks
/// each get a share.
const USUAL_CHUNKS: usize = 16;
/// In a smaller chunk, the launches would take about as long as the work.
const MIN_CHUNK_BYTES: usize = 1 << 20;
/// A larger chunk would be no faster, and a dozen of this size fit a small memory limit.
const MAX_CHUNK_BYTES: usize = 16 << 20;

/// A lazy array that is cut along its first axis into chunks, each of which runs as an ordinary [`NdArray`].
///
/// Like an array it is a value, and clones in constant time. Methods that return a `Result` make a pass over the
/// chunks, and give every rank their result, on the host. Each pass reads the sources anew, unless the array has been
/// [persisted](Self::persist).
///
/// ```
/// use ndfuse::chunked::{Chunked, Cluster};
/// use ndfuse::prelude::*;
/// let cluster = Cluster::local(&[Device::best()])?;
/// let x = Chunked::from_array(&cluster, &array![[1, 2], [3, 4], [5, 6]])?.with_chunk_rows(2);
/// assert_eq!((x.shape(), x.chunk_rows()), (&[3, 2][..], 2));
/// assert_eq!((&x * &x + array![0, 10]).sum_axis(0)?, array![35, 86]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Chunked<T> {
    pub(super) cluster: Cluster,
    pub(super) stage: Arc<ChunkStage>,
    pub(super) chunk_rows: usize,
    element: PhantomData<T>,
}

impl<T: Element> Chunked<T> {
    /// An array from the shape and the source that `open` gives, if it succeeds on every rank.
    pub(super) fn opened(
        operation: &'static str,
        cluster: &Cluster,
        open: impl FnOnce() -> Result<(Vec<usize>, Box<dyn RowSource>)>,
    ) -> Result<Self> {
        let checked =
            open().and_then(|(shape, source)| check_shape(operation, &shape).map(|_| (shape, source)));
        let (shape, source) = cluster.ranks.agree(checked)?;
        let stage = ChunkStage {
            dtype: T::DTYPE,
            shape: shape.into(),
            inputs: Vec::new(),
            kind: StageKind::Source(source),
        };
        let bytes = (stage.bytes(stage.len()) / USUAL_CHUNKS).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        let chunk_rows =
            if stage.bytes(1) == 0 { stage.len() } else { bytes.div_ceil(stage.bytes(1)).min(stage.len()) };
        Ok(Chunked {
            cluster: cluster.clone(),
            stage: Arc::new(stage),
            chunk_rows: chunk_rows.max(1),
            element: PhantomData,
        })
    }

    /// Another array with this one's cluster and chunks.
    pub(super) fn with_stage<U>(&self, stage: ChunkStage) -> Chunked<U> {
        Chunked {
            cluster: self.cluster.clone(),
            stage: Arc::new(stage),
            chunk_rows: self.chunk_rows,
            element: PhantomData,
        }
    }

    /// A placeholder for the result of a failed call. Any pass over it returns `error`.
    pub(super) fn failed<U: Element>(&self, error: Error) -> Chunked<U> {
        let (shape, kind) = (self.stage.shape.clone(), StageKind::Failed(error));
        self.with_stage(ChunkStage { dtype: U::DTYPE, shape, inputs: Vec::new(), kind })
    }

    /// Like [`failed`](Self::failed), but also raises `error`. If this array or `other` has already failed, that may be
    /// the cause, so the earlier error is kept and nothing is raised.
    #[track_caller]
    pub(super) fn misused<U: Element>(&self, error: Error, other: Option<&ChunkStage>) -> Chunked<U> {
        let earlier = self.stage.check().and(other.map_or(Ok(()), ChunkStage::check));
        self.failed(earlier.err().unwrap_or_else(|| {
            raise(&error);
            error
        }))
    }

    pub(super) fn pass(&self, operation: &'static str) -> Result<Pass<'_>> {
        Pass::new(operation, &self.cluster, &[&self.stage], self.chunk_rows)
    }

    /// Cuts `array`, which may be stored or lazy, into chunks. Nothing is copied until a chunk goes to another device.
    /// Under MPI, every rank must give the same array. See the [example](Chunked).
    ///
    /// # Errors
    /// If `array` is the result of a call that failed.
    pub fn from_array(cluster: &Cluster, array: &NdArray<T>) -> Result<Self> {
        Self::opened("from_array", cluster, || {
            array.view.node.buffer()?;
            let whole = if array.ndim() == 0 { array.insert_axis(0) } else { array.clone() };
            Ok((array.shape().to_vec(), Box::new(move |rows| Ok(cut(&whole.view, 0, &rows)))))
        })
    }

    /// An array of `shape` whose rows come from `make`. A pass calls `make` with each range of rows that it needs, from
    /// several threads.
    ///
    /// # Errors
    /// If the shape has no axis, or is past the limits. An error of `make`, or a result of the wrong shape, fails the
    /// pass.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let counting = Chunked::from_fn(&cluster, 1_000_000, |rows| Ok(NdArray::range(rows.start as i64, rows.end as i64, 1)))?;
    /// assert_eq!(counting.max()?.item()?, 999_999);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn from_fn(
        cluster: &Cluster,
        shape: impl IntoShape,
        make: impl Fn(Range<usize>) -> Result<NdArray<T>> + Send + Sync + 'static,
    ) -> Result<Self> {
        const NAME: &str = "from_fn";
        let shape = shape.dims().to_vec();
        Self::opened(NAME, cluster, || {
            let row =
                shape.get(1..).ok_or_else(|| Error::shape(NAME, &shape, "the array needs an axis"))?.to_vec();
            let read = move |rows: Range<usize>| {
                let (chunk, expected) = (make(rows.clone())?, [&[rows.len()], &row[..]].concat());
                chunk.view.node.buffer()?;
                if chunk.shape() == expected {
                    Ok(chunk.view)
                } else {
                    Err(Error::mismatch(NAME, &expected, chunk.shape()))
                }
            };
            Ok((shape, Box::new(read)))
        })
    }

    /// The same array in chunks of `rows` rows. The last chunk may be shorter. See the [example](Chunked).
    ///
    /// # Panics
    /// If `rows` is 0.
    #[must_use]
    #[track_caller]
    pub fn with_chunk_rows(&self, rows: usize) -> Self {
        match rows {
            0 => self.misused(Error::argument("with_chunk_rows", "a chunk needs at least one row"), None),
            _ => Chunked { chunk_rows: rows, ..self.clone() },
        }
    }

    /// The shape of the whole array. See the [example](Chunked).
    pub fn shape(&self) -> &[usize] {
        &self.stage.shape
    }

    /// The number of rows in a chunk. By default a chunk is a sixteenth of the source, but between 1 and 16 MiB, and an
    /// expression has the chunks of its first operand. See the [example](Chunked).
    pub fn chunk_rows(&self) -> usize {
        self.chunk_rows
    }
}

impl<T: Element> fmt::Debug for Chunked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chunked<{}> of shape {:?} in chunks of {} rows", T::DTYPE, self.shape(), self.chunk_rows)
    }
}
