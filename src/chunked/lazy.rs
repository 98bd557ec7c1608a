//! Lazy operations, which add a stage.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::array::Chunked;
use super::guarded;
use super::pass::Chunking;
use super::pipeline::Pipeline;
use super::stage::{ChunkStage, RowFunction, StageKind};
use crate::array::recorded;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::layout::{Dims, check_shape};
use crate::{Element, Expr, NdArray, Number};

fn typed<T: Element>(view: &View) -> NdArray<T> {
    NdArray::new(view.clone())
}

impl<T: Element> Chunked<T> {
    /// Finds the shape that `function` gives for the whole `inputs`, by trying it on one chunk. That chunk is lazy
    /// zeros, which cost nothing. Real rows are tried only if the function fails on the zeros.
    fn probe(
        &self,
        operation: &'static str,
        inputs: &[&Arc<ChunkStage>],
        depth: usize,
        function: &RowFunction,
    ) -> Result<Dims> {
        let chunk_rows = self.chunk_rows.saturating_add(depth);
        let chunking = Chunking { rows: self.stage.len(), chunk_rows, ranks: 1 };
        let shape_from = |chunks: &[View]| {
            let result = guarded(|| {
                let result = function(chunks);
                result.node.buffer().map(|_| result.layout.shape.clone())
            })?;
            let rows = chunks[0].shape()[0];
            if result.first() != Some(&rows) {
                return Err(Error::shape(
                    operation,
                    &result,
                    format!("the closure must keep the chunk's {rows} rows"),
                ));
            }
            let is_scalar = self.shape().is_empty() && result.len() == 1;
            let shape: Dims = [chunking.rows]
                .into_iter()
                .filter(|_| !is_scalar)
                .chain(result[1..].iter().copied())
                .collect();
            check_shape(operation, &shape).map(|_| shape)
        };
        let zeros: Vec<View> = inputs.iter().map(|input| input.zeros(chunking.rows_of(0).len())).collect();
        shape_from(&zeros).or_else(|on_zeros| {
            // Use this rank's own rows, since it has no others of a persisted array.
            let own = Chunking { ranks: self.cluster.size(), chunk_rows: self.chunk_rows, ..chunking }
                .rows_at(self.cluster.rank());
            let rows = if own.is_empty() {
                chunking.rows_of(0)
            } else {
                own.start..own.start + own.len().min(chunk_rows)
            };
            let pipeline = Pipeline::new(inputs);
            guarded(|| pipeline.chunks(rows, &self.cluster.devices[0]))
                .map_or(Err(on_zeros), |real| shape_from(&real))
        })
    }

    /// The stage that applies `function` to this array and `other`, whose rows are known to match.
    pub(super) fn mapped<U: Element>(
        &self,
        operation: &'static str,
        other: Option<&Arc<ChunkStage>>,
        depth: usize,
        function: Box<RowFunction>,
    ) -> Chunked<U> {
        let inputs: Vec<_> = [&self.stage].into_iter().chain(other).collect();
        let sound = inputs.iter().try_for_each(|input| input.check());
        match sound.and_then(|()| self.probe(operation, &inputs, depth, &function)) {
            Ok(shape) => {
                let inputs = inputs.into_iter().cloned().collect();
                self.with_stage(ChunkStage {
                    dtype: U::DTYPE,
                    shape,
                    inputs,
                    kind: StageKind::Map { function, depth },
                })
            }
            Err(error) => self.failed(error),
        }
    }

    /// Checks that `other` can be cut into the same chunks.
    pub(super) fn check_pair<U: Element>(&self, operation: &'static str, other: &Chunked<U>) -> Result<()> {
        let link =
            |cluster: &super::Cluster| cluster.ranks.link.as_ref().map(|link| Arc::as_ptr(link).addr());
        if link(&self.cluster) != link(&other.cluster) {
            return Err(Error::argument(operation, "under MPI, both arrays must be of one cluster"));
        }
        if self.stage.len() == other.stage.len() {
            Ok(())
        } else {
            Err(Error::mismatch(operation, self.shape(), other.shape()))
        }
    }

    /// Applies any array code that keeps the number of rows to each chunk. It fuses with the work before and after it.
    ///
    /// The closure is called from several threads. It is also called now, to learn the shape of its result: on a chunk
    /// of zeros, and on real rows if that fails. Its chunks may start at any row, so it should treat all rows alike. If
    /// it fails or panics, each pass gives an error.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![[3, 1], [0, 2]])?;
    /// assert_eq!(x.map_chunks(|chunk| chunk.argmax_axis(1)).collect()?, array![0, 1]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    pub fn map_chunks<U: Element>(
        &self,
        f: impl Fn(&NdArray<T>) -> NdArray<U> + Send + Sync + 'static,
    ) -> Chunked<U> {
        self.mapped("map_chunks", None, 0, Box::new(move |inputs| f(&typed(&inputs[0])).view))
    }

    /// Like [`map_chunks`](Self::map_chunks), with the same rows of `other`.
    ///
    /// # Panics
    /// If the arrays have different numbers of rows.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let (x, keep) = (Chunked::from_array(&cluster, &array![5, 6])?, Chunked::from_array(&cluster, &array![false, true])?);
    /// assert_eq!(x.zip_chunks(&keep, |x, keep| keep.if_else(x, 0)).collect()?, array![0, 6]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn zip_chunks<V: Element, U: Element>(
        &self,
        other: &Chunked<V>,
        f: impl Fn(&NdArray<T>, &NdArray<V>) -> NdArray<U> + Send + Sync + 'static,
    ) -> Chunked<U> {
        const NAME: &str = "zip_chunks";
        if let Err(error) = self.check_pair(NAME, other) {
            return self.misused(error, Some(&other.stage));
        }
        self.mapped(
            NAME,
            Some(&other.stage),
            0,
            Box::new(move |inputs| f(&typed(&inputs[0]), &typed(&inputs[1])).view),
        )
    }

    /// Like [`map_chunks`](Self::map_chunks), but each chunk comes with the `depth` rows before and after it, as far as
    /// the array has them. These extra rows are cut from the result. So it is as if the closure had seen the whole
    /// array, provided that it looks no further than `depth` from a row.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![1, 4, 9, 16])?.with_chunk_rows(2);
    /// let steps = x.map_overlap(1, |x| x - x.pad(&[(1, 0)], 0).slice(s![..-1]));
    /// assert_eq!(steps.collect()?, array![1, 3, 5, 7]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    pub fn map_overlap<U: Element>(
        &self,
        depth: usize,
        f: impl Fn(&NdArray<T>) -> NdArray<U> + Send + Sync + 'static,
    ) -> Chunked<U> {
        self.mapped("map_overlap", None, depth, Box::new(move |inputs| f(&typed(&inputs[0])).view))
    }

    /// Like [`NdArray::mapv`]. The closure is called once, now, to record it.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![2, 3])?;
    /// assert_eq!(x.mapv(|v| v * v).cast::<f32>().collect()?, array![4.0, 9.0]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    pub fn mapv<U: Element>(&self, f: impl Fn(Expr<T>) -> Expr<U>) -> Chunked<U> {
        guarded(|| Ok(recorded(f))).map_or_else(|error| self.failed(error), |f| self.map_chunks(f))
    }

    /// Like [`NdArray::cast`]. See [`mapv`](Self::mapv) for an example.
    #[must_use]
    pub fn cast<U: Element>(&self) -> Chunked<U> {
        self.map_chunks(NdArray::cast)
    }

    /// A range of the rows. The others are never read.
    ///
    /// # Panics
    /// If the range starts after its end, or reaches past the last row.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![1, 4, 9])?;
    /// assert_eq!((x.rows(1..) - x.rows(..2)).collect()?, array![3, 5]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn rows(&self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&row) => row,
            Bound::Excluded(&row) => row.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&row) => row.saturating_add(1),
            Bound::Excluded(&row) => row,
            Bound::Unbounded => self.stage.len(),
        };
        if start > end || self.shape().first().is_none_or(|&len| end > len) || self.stage.check().is_err() {
            return self.misused(
                Error::shape("rows", self.shape(), format!("the array has no rows {start}..{end}")),
                None,
            );
        }
        let (shape, inputs) = (self.stage.chunk_shape(end - start), vec![Arc::clone(&self.stage)]);
        self.with_stage(ChunkStage { dtype: T::DTYPE, shape, inputs, kind: StageKind::Shifted { start } })
    }

    /// Applies `f` to each chunk and `operand`. The operand is evaluated now and kept on the host, from where each
    /// device takes one copy.
    pub(super) fn with_operand(
        &self,
        operand: &NdArray<T>,
        f: fn(&NdArray<T>, &NdArray<T>) -> NdArray<T>,
    ) -> Self {
        match operand.eval().and_then(|operand| operand.to_host()) {
            Ok(operand) => self.map_chunks(move |chunk| f(chunk, &operand)),
            Err(error) => self.failed(error),
        }
    }
}

impl<T: Number> Chunked<T> {
    /// The lazy product with a matrix or a vector. Any pending work of `other` runs now.
    ///
    /// # Panics
    /// Unless this array has at least two axes, `other` has one or two, and the first axis of `other` is as long as the
    /// last axis of this array.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![[1, 2], [3, 4]])?;
    /// assert_eq!(x.dot(&array![10, 1]).collect()?, array![12, 34]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn dot(&self, other: &NdArray<T>) -> Self {
        match (self.shape(), other.shape()) {
            ([_, .., inner], [len] | [len, _]) if inner == len => {
                self.with_operand(other, |x, other| x.dot(other))
            }
            _ => self.misused(Error::mismatch("dot", self.shape(), other.shape()), None),
        }
    }
}
