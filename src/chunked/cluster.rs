//! Where chunks run.

use std::fmt;
use std::sync::Arc;

use super::ranks::Ranks;
use crate::device::Device;
use crate::error::{Error, Result};

type ProgressReport = dyn Fn(usize, usize) + Send + Sync;

/// The devices, and under MPI the processes, that the chunks of a [`Chunked`](super::Chunked) array run on. Cloning is
/// cheap.
///
/// ```
/// use ndfuse::Device;
/// use ndfuse::chunked::Cluster;
/// let cluster = Cluster::local(&[Device::best(), Device::host()])?
///     .memory_limit(1 << 30)
///     .progress(|done, total| eprint!("\r{done} of {total} chunks"));
/// assert_eq!((cluster.rank(), cluster.size()), (0, 1));
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Cluster {
    pub(super) devices: Arc<[Device]>,
    pub(super) ranks: Ranks,
    pub(super) memory_limit: usize,
    pub(super) progress: Option<Arc<ProgressReport>>,
}

impl Cluster {
    /// A cluster of this process's `devices`. Each takes the next chunk when it is free, and a device that is listed
    /// twice counts once. See the [example](Cluster).
    ///
    /// # Errors
    /// If there is no device.
    pub fn local(devices: &[Device]) -> Result<Cluster> {
        if devices.is_empty() {
            return Err(Error::argument("Cluster::local", "it needs at least one device"));
        }
        let distinct =
            devices.iter().enumerate().filter(|&(place, device)| !devices[..place].contains(device));
        let devices = distinct.map(|(_, device)| device.clone()).collect();
        Ok(Cluster { devices, ranks: Ranks::ALONE, memory_limit: usize::MAX, progress: None })
    }

    /// The number of this process, from 0. See the [example](Cluster).
    pub fn rank(&self) -> usize {
        self.ranks.own
    }

    /// The number of processes, which is 1 without MPI. See the [example](Cluster).
    pub fn size(&self) -> usize {
        self.ranks.count
    }

    /// Limits the chunks that each device is working on to `bytes`, and likewise the chunks that one `persist` leaves
    /// on it. Work whose chunks do not fit even one at a time is refused. See the [example](Cluster).
    #[must_use]
    pub fn memory_limit(self, bytes: usize) -> Self {
        Cluster { memory_limit: bytes, ..self }
    }

    /// Calls `report` at the start of each pass over an array and after each chunk, with the number of this process's
    /// chunks that are done and their total. A GPU may still be working on a chunk that counts as done. The calls come
    /// from any thread, one at a time. See the [example](Cluster).
    #[must_use]
    pub fn progress(self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Cluster { progress: Some(Arc::new(report)), ..self }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cluster of {:?}, rank {} of {}", self.devices, self.rank(), self.size())
    }
}
