//! Passes that keep the chunks: on their devices, or as one array.

use parking_lot::Mutex;

use super::array::Chunked;
use super::stage::{ChunkStage, Slab, StageKind};
use crate::backend::host::{filled_vec, try_collect, try_push};
use crate::error::{Error, Result};
use crate::exec::standard;
use crate::{Element, NdArray};

impl<T: Element> Chunked<T> {
    /// Computes the chunks, and keeps each on the device that made it. Later work on a chunk runs there. The result no
    /// longer refers to its sources, so the graph does not grow in a loop that persists each step.
    ///
    /// # Errors
    /// If the chunks are past the [memory limit](super::Cluster::memory_limit), or the [pass](Self::reduce_chunks)
    /// fails.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let mut x = Chunked::from_array(&cluster, &array![1, 2])?;
    /// for _ in 0..10 {
    ///     x = (&x + &x).persist()?;
    /// }
    /// assert_eq!(x.collect()?, array![1024, 2048]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn persist(&self) -> Result<Self> {
        let mut pass = self.pass("persist")?;
        let (chunking, limit, devices) =
            (pass.chunking, self.cluster.memory_limit, self.cluster.devices.len());
        pass.quota = limit.checked_div(self.stage.bytes(chunking.rows_of(0).len())).unwrap_or(usize::MAX);
        let (own, slabs) = (self.cluster.rank(), Mutex::new(Vec::new()));
        let bytes = self.stage.bytes(chunking.rows_at(own).len());
        // One device may also take a last, shorter chunk.
        if bytes <= limit {
            pass.quota = pass.quota.max(chunking.chunks_at(own).len());
        }
        let room = match chunking.chunks_at(own).len().div_ceil(devices) <= pass.quota {
            true => Ok(()),
            false => Err(Error::argument(
                "persist",
                format!("its {bytes} bytes are past the memory limit of {limit} for each device"),
            )),
        };
        self.cluster.ranks.agree(room)?;
        self.cluster.ranks.agree(pass.run(&|chunk, views| {
            let view = standard(&views[0])?;
            try_push(&mut slabs.lock(), Slab { rows: chunking.rows_of(chunk), view })
        }))?;
        let mut slabs = slabs.into_inner();
        slabs.sort_unstable_by_key(|slab| slab.rows.start);
        let kind = StageKind::Persisted {
            slabs,
            owners: (0..chunking.ranks).map(|rank| chunking.rows_at(rank)).collect(),
        };
        Ok(self.with_stage(ChunkStage {
            dtype: T::DTYPE,
            shape: self.shape().into(),
            inputs: Vec::new(),
            kind,
        }))
    }

    /// Gives every rank the whole array, on the host. See [`persist`](Self::persist) for an example.
    ///
    /// # Errors
    /// If it does not fit in memory, or the [pass](Self::reduce_chunks) fails.
    pub fn collect(&self) -> Result<NdArray<T>> {
        let (mut pass, ranks) = (self.pass("collect")?, &self.cluster.ranks);
        let chunking = pass.chunking;
        let mut elements = ranks.agree(filled_vec(self.shape().iter().product(), T::default()))?;
        let chunk_len = self.stage.chunk_shape(chunking.rows_of(0).len()).iter().product::<usize>();
        let places = ranks.agree(try_collect(elements.chunks_mut(chunk_len.max(1)).map(Mutex::new)))?;
        let fill = |chunk: usize, view| {
            NdArray::<T>::new(view).with_elements(|part| {
                places.get(chunk).inspect(|place| place.lock().copy_from_slice(part));
                Ok(())
            })
        };
        let mut outcome = ranks.agree(pass.run(&|chunk, mut views| fill(chunk, views.remove(0))));
        if ranks.count > 1 && outcome.is_ok() {
            for (owner, chunk) in
                (0..ranks.count).flat_map(|rank| chunking.chunks_at(rank).map(move |chunk| (rank, chunk)))
            {
                let own = places
                    .get(chunk)
                    .filter(|_| owner == ranks.own)
                    .map(|place| try_collect(place.lock().iter().copied()));
                let parcel = own.into_iter().map(|part| Ok((chunk, NdArray::from_vec(part?).view))).collect();
                let filled = ranks
                    .broadcast(owner, parcel)
                    .and_then(|parcel| parcel.into_iter().try_for_each(|(chunk, view)| fill(chunk, view)));
                outcome = outcome.and(filled);
            }
        }
        ranks.agree(outcome)?;
        NdArray::from_shape_vec(self.shape(), elements)
    }
}
