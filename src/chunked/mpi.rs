//! Ranks that talk through MPI.

use std::io::{self, BufWriter, Read, Write};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use mpi::environment::is_finalized;
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::{Communicator, Destination, MatchedReceiveVec, Source};

use super::cluster::Cluster;
use super::ranks::{Ranks, Transport};
use crate::device::Device;
use crate::error::{Error, Result};

/// The most bytes in one MPI message. Our messages are sent as packets of up to this size, followed by an empty one. So
/// they may have any length, and a rank with no memory for a whole message can still receive and discard it.
const PACKET: usize = 1 << 20;

struct MpiLink {
    /// A duplicate of the user's communicator, so that their messages and ours never mix.
    communicator: ManuallyDrop<SimpleCommunicator>,
    thread: ThreadId,
}

// SAFETY: the communicator is used and freed only on `thread`: each exchange starts with `check`, as does `drop`.
unsafe impl Send for MpiLink {}
// SAFETY: as above.
unsafe impl Sync for MpiLink {}

impl Drop for MpiLink {
    fn drop(&mut self) {
        // If this thread may not call MPI now, the communicator is left for MPI to free when it ends.
        if self.check().is_ok() {
            // SAFETY: the communicator is not used again.
            unsafe { ManuallyDrop::drop(&mut self.communicator) }
        }
    }
}

struct Outgoing<'a>(Process<'a>);

impl Write for Outgoing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let packet = &bytes[..bytes.len().min(PACKET)];
        if !packet.is_empty() {
            self.0.send(packet);
        }
        Ok(packet.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Incoming<'a> {
    sender: Process<'a>,
    packet: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for Incoming<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.packet.position() == self.packet.get_ref().len() as u64 {
            let (packet, _) = self.sender.matched_probe().matched_receive_vec();
            (self.has_ended, self.packet) = (packet.is_empty(), io::Cursor::new(packet));
        }
        self.packet.read(buffer)
    }
}

impl Transport for MpiLink {
    fn check(&self) -> Result<()> {
        let reason = match thread::current().id() == self.thread {
            false => "under MPI, chunked arrays run only on the thread that made their cluster",
            true if is_finalized() => "MPI has ended; keep its `Universe` for as long as the cluster is used",
            true => return Ok(()),
        };
        Err(Error::argument("Cluster::mpi", reason))
    }

    fn send(&self, to: usize, write: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.check()?;
        let receiver = self.communicator.process_at_rank(to as i32);
        let mut writer = BufWriter::new(Outgoing(receiver));
        let written = write(&mut writer).and(writer.flush().map_err(Error::from));
        receiver.send::<[u8]>(&[]);
        written
    }

    fn receive(&self, from: usize, read: &mut dyn FnMut(&mut dyn Read) -> Result<()>) -> Result<()> {
        self.check()?;
        let sender = self.communicator.process_at_rank(from as i32);
        let mut reader = Incoming { sender, packet: io::Cursor::default(), has_ended: false };
        let outcome = read(&mut reader);
        io::copy(&mut reader, &mut io::sink())?;
        outcome
    }
}

impl Cluster {
    /// The ranks of `world`, each with its own `device`. All of them must call this, and then run the same program.
    ///
    /// It needs the feature `mpi`.
    ///
    /// MPI is only called from this thread, which must therefore be the one that runs the chunked arrays. Other threads
    /// read and compute meanwhile, so start MPI with at least `Threading::Funneled`.
    ///
    /// # Errors
    /// If MPI has ended, or `world` joins two groups of ranks.
    ///
    /// ```no_run
    /// use ndfuse::chunked::{Chunked, Cluster};
    /// use ndfuse::{Device, mpi};
    /// let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    /// let cluster = Cluster::mpi(&universe.world(), &Device::best())?;
    /// let mean = Chunked::<f32>::open_npy(&cluster, "huge.npy")?.mean()?;
    /// println!("rank {} of {}: {mean}", cluster.rank(), cluster.size());
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn mpi(world: &impl Communicator, device: &Device) -> Result<Cluster> {
        if is_finalized() || world.test_inter() {
            return Err(Error::argument(
                "Cluster::mpi",
                "it needs the communicator of one group of running ranks",
            ));
        }
        let link =
            MpiLink { communicator: ManuallyDrop::new(world.duplicate()), thread: thread::current().id() };
        let ranks =
            Ranks { own: world.rank() as usize, count: world.size() as usize, link: Some(Arc::new(link)) };
        Ok(Cluster { ranks, ..Cluster::local(std::slice::from_ref(device))? })
    }
}
