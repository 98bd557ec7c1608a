//! One pass over the chunks of an array.
//!
//! Each device has a few threads. A thread takes a chunk through every step in turn: reading, uploading, kernels,
//! downloading and writing. The steps overlap because the threads are at different ones.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;

use parking_lot::Mutex;

use super::cluster::Cluster;
use super::pipeline::Pipeline;
use super::stage::{ChunkStage, RowSource, StageKind};
use super::{RowRange, guarded, halos};
use crate::backend::host::runtime::parallel::{self, piece};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::graph::View;

/// Enough threads for one chunk to be read and one written while a third is on the device.
const MIN_STREAMS: usize = 3;
/// One thread copies from the page cache at a few gigabytes a second, so this many saturate any bus.
const MAX_STREAMS: usize = 12;

/// What is done with each chunk. The function gets the chunk's number, and the chunk's rows of each root.
pub(super) type Sink<'a> = &'a (dyn Fn(usize, Vec<View>) -> Result<()> + Sync);

/// How rows are cut into chunks, and how the chunks are divided among the ranks. An empty array has one chunk.
#[derive(Clone, Copy)]
pub(super) struct Chunking {
    pub rows: usize,
    pub chunk_rows: usize,
    pub ranks: usize,
}

impl Chunking {
    pub fn count(self) -> usize {
        self.rows.div_ceil(self.chunk_rows).max(1)
    }

    pub fn rows_of(self, chunk: usize) -> RowRange {
        piece(chunk, self.chunk_rows.min(self.rows), self.rows)
    }

    /// The chunks of a rank. They are consecutive, so only the neighbouring ranks have adjacent rows.
    pub fn chunks_at(self, rank: usize) -> std::ops::Range<usize> {
        let first = |rank: usize| (rank as u128 * self.count() as u128).div_ceil(self.ranks as u128) as usize;
        first(rank)..first(rank + 1)
    }

    pub fn rows_at(self, rank: usize) -> RowRange {
        let (chunks, row) =
            (self.chunks_at(rank), |chunk: usize| chunk.saturating_mul(self.chunk_rows).min(self.rows));
        row(chunks.start)..row(chunks.end)
    }
}

pub(super) struct Pass<'a> {
    pub operation: &'static str,
    pub cluster: &'a Cluster,
    pub chunking: Chunking,
    /// The most chunks that one device may take.
    pub quota: usize,
    /// The size of the result for each chunk, if that may be larger than the chunk.
    pub result_bytes: usize,
    pipeline: Pipeline<'a>,
}

impl<'a> Pass<'a> {
    /// Checks that no root has failed on any rank, and that all ranks describe the same pass. After this, a check that
    /// depends only on the roots fails on all ranks or on none.
    pub fn new(
        operation: &'static str,
        cluster: &'a Cluster,
        roots: &[&'a Arc<ChunkStage>],
        chunk_rows: usize,
    ) -> Result<Self> {
        let (pipeline, first) = (Pipeline::new(roots), roots[0]);
        let stages = pipeline.stages.len();
        let summary = || {
            format!(
                "{operation} of {stages} steps, {} {:?} in chunks of {chunk_rows}",
                first.dtype, first.shape
            )
        };
        cluster
            .ranks
            .agree_on(operation, roots.iter().try_for_each(|root| root.check()).map(|()| summary()))?;
        let chunking = Chunking { rows: first.len(), chunk_rows, ranks: cluster.size() };
        Ok(Pass { operation, cluster, chunking, quota: usize::MAX, result_bytes: 0, pipeline })
    }

    /// How many threads `device` gets, which is how many chunks it has under way.
    fn streams(&self, device: &Device) -> Result<usize> {
        // A chunk in the middle has overlaps on both sides.
        let (read, largest) = self.pipeline.footprint(self.chunking.rows_of((self.chunking.count() - 1) / 2));
        let limit = self.cluster.memory_limit;
        if read.max(largest) > limit {
            let (bytes, rows) = (read.max(largest), self.chunking.chunk_rows);
            let reason = format!(
                "a chunk of {rows} rows takes {bytes} bytes, which is past the memory limit of {limit}; use with_chunk_rows"
            );
            return Err(Error::argument(self.operation, reason));
        }
        let wanted = match read {
            // The host's kernels use all cores. A device's next kernels are queued while its last result comes back.
            0 => 1 + usize::from(!device.is_host()),
            _ => parallel::threads().clamp(MIN_STREAMS, MAX_STREAMS),
        };
        // Beside what it reads, a chunk gets room for one intermediate array and a result.
        let each = read.saturating_add(largest.max(read).max(self.result_bytes).saturating_mul(2));
        let left = self.sources().fold(limit, |left, source| left.saturating_sub(source.kept_bytes()));
        Ok((left / each.max(1)).clamp(1, wanted))
    }

    fn sources(&self) -> impl Iterator<Item = &dyn RowSource> {
        self.pipeline.stages.iter().filter_map(|stage| match &stage.kind {
            StageKind::Source(source) => Some(&**source),
            _ => None,
        })
    }

    /// Gives each of this rank's chunks to `sink`, and stops at the first error. The ranks have yet to agree on the
    /// outcome.
    pub fn run(&mut self, sink: Sink) -> Result<()> {
        let chunking = self.chunking;
        let share = |rank| (!chunking.chunks_at(rank).is_empty()).then(|| chunking.rows_at(rank));
        halos::exchange(&mut self.pipeline, &self.cluster.ranks, share)?;
        let outcome = self.work_through(sink);
        self.sources().for_each(RowSource::rest);
        outcome
    }

    fn work_through(&self, sink: Sink) -> Result<()> {
        let (devices, chunks) = (&self.cluster.devices, self.chunking.chunks_at(self.cluster.rank()));
        // Work on persisted chunks runs on the device that has them, so each device searches all chunks for its own.
        let is_placed = devices.len() > 1 && self.pipeline.persisted().next().is_some();
        let home = |chunk| {
            let home = self.pipeline.home(self.chunking.rows_of(chunk));
            devices.iter().position(|device| Some(device) == home.as_ref()).unwrap_or(0)
        };
        let is_full = |place| chunks.clone().filter(|&chunk| home(chunk) == place).count() > self.quota;
        if is_placed && self.quota < chunks.len() && (0..devices.len()).any(is_full) {
            return Err(Error::argument(self.operation, "one device's chunks are past the memory limit"));
        }
        let counters = || devices.iter().map(|_| AtomicUsize::new(0)).collect::<Vec<_>>();
        let (cursors, taken, done, failure) = (counters(), counters(), Mutex::new(0), OnceLock::new());
        let next = |place: usize| {
            let cursor = &cursors[if is_placed { place } else { 0 }];
            let mut offered = std::iter::from_fn(|| chunks.clone().nth(cursor.fetch_add(1, Relaxed)));
            let has_room = is_placed || taken[place].fetch_add(1, Relaxed) < self.quota;
            (has_room && failure.get().is_none())
                .then(|| offered.find(|&chunk| !is_placed || home(chunk) == place))
                .flatten()
        };
        let report = |more: usize| {
            let mut done = done.lock();
            *done += more;
            self.cluster.progress.iter().for_each(|progress| progress(*done, chunks.len()));
            Ok(())
        };
        let work = |place: usize| {
            while let Some(chunk) = next(place) {
                let make = || self.pipeline.chunks(self.chunking.rows_of(chunk), &devices[place]);
                if let Err(error) = guarded(|| sink(chunk, make()?).and_then(|()| report(1))) {
                    _ = failure.set(error);
                }
            }
        };
        let mut threads = Vec::new();
        for (place, device) in devices.iter().enumerate() {
            threads.extend(std::iter::repeat_n(place, self.streams(device)?.min(chunks.len())));
        }
        guarded(|| report(0))?;
        thread::scope(|scope| {
            // A rayon worker must not block here, or the jobs that our threads give to its pool might never run.
            let may_wait = rayon::current_thread_index().is_none();
            let start = |&&place: &&usize| {
                may_wait && thread::Builder::new().spawn_scoped(scope, move || work(place)).is_ok()
            };
            // This thread does the first thread's work, and that of any thread that cannot be started.
            let own: Vec<_> =
                threads.iter().take(1).chain(threads.iter().skip(1).filter(|place| !start(place))).collect();
            own.into_iter().for_each(|&place| work(place));
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}
