//! What the processes of a job do together.
//!
//! Every rank makes the same calls in the same order, whatever has failed: an error is sent in place of the data. So no
//! rank is left waiting.

use std::io::{Read, Write};
use std::sync::Arc;

use crate::NdArray;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::io::{read_view, write_view};

/// Carries messages between ranks, in order. Either call may block until the other rank makes its own.
pub(super) trait Transport: Send + Sync {
    /// Fails if this thread may not use the link now.
    fn check(&self) -> Result<()>;
    fn send(&self, to: usize, write: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<()>;
    /// Any part of the message that `read` does not consume is discarded.
    fn receive(&self, from: usize, read: &mut dyn FnMut(&mut dyn Read) -> Result<()>) -> Result<()>;
}

/// Arrays, each with a number that says what it is.
pub(super) type Parcel = Vec<(usize, View)>;

/// This process's place in the job.
#[derive(Clone)]
pub(super) struct Ranks {
    pub own: usize,
    pub count: usize,
    /// The connection to the other ranks, which is `None` without MPI.
    pub link: Option<Arc<dyn Transport>>,
}

fn write_number(writer: &mut dyn Write, number: usize) -> Result<()> {
    Ok(writer.write_all(&(number as u64).to_le_bytes())?)
}

fn read_number(reader: &mut dyn Read) -> Result<usize> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes) as usize)
}

impl Ranks {
    pub const ALONE: Ranks = Ranks { own: 0, count: 1, link: None };

    fn link(&self) -> &dyn Transport {
        self.link.as_deref().expect("several ranks have a link")
    }

    /// Sends arrays that are on the host, or an error. A message starts with 0 for arrays, or for an error with the
    /// number of the failed rank plus one.
    pub fn send(&self, to: usize, parcel: &Result<Parcel>) -> Result<()> {
        self.link().send(to, &mut |writer| match parcel {
            Ok(arrays) => {
                write_number(writer, 0).and(write_number(writer, arrays.len()))?;
                arrays
                    .iter()
                    .try_for_each(|(label, view)| write_number(writer, *label).and(write_view(writer, view)))
            }
            Err(Error::Remote { rank, reason }) => {
                write_number(writer, rank + 1).and(Ok(write!(writer, "{reason}")?))
            }
            Err(error) => write_number(writer, self.own + 1).and(Ok(write!(writer, "{error}")?)),
        })
    }

    pub fn receive(&self, from: usize) -> Result<Parcel> {
        let mut arrays = Vec::new();
        self.link().receive(from, &mut |reader| {
            if let Some(rank) = read_number(reader)?.checked_sub(1) {
                return Err(Error::Remote { rank, reason: std::io::read_to_string(reader)? });
            }
            for _ in 0..read_number(reader)? {
                arrays.push((read_number(reader)?, read_view(reader)?));
            }
            Ok(())
        })?;
        Ok(arrays)
    }

    /// Brings all ranks' parcels to rank 0, up a binomial tree. `merge` joins the parcels of two adjacent ranges of
    /// ranks, and gets the lower range's first.
    fn gather(
        &self,
        mut parcel: Result<Parcel>,
        merge: &mut dyn FnMut(Parcel, Parcel) -> Result<Parcel>,
    ) -> Result<Parcel> {
        for step in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&step| step < self.count) {
            if self.own & step != 0 {
                return self.send(self.own - step, &parcel).and(parcel);
            }
            if self.own + step < self.count {
                let theirs = self.receive(self.own + step);
                parcel = parcel.and_then(|ours| merge(ours, theirs?));
            }
        }
        parcel
    }

    /// Gives every rank the `parcel` of `root`, down a binomial tree. A rank that has no memory for the parcel fails,
    /// and so do the ranks below it in the tree.
    pub fn broadcast(&self, root: usize, mut parcel: Result<Parcel>) -> Result<Parcel> {
        let place = (self.own + self.count - root) % self.count;
        let rank_at = |place: usize| (place + root) % self.count;
        let mut step = if place == 0 { self.count.next_power_of_two() } else { 1 << place.trailing_zeros() };
        if place > 0 {
            parcel = self.receive(rank_at(place - step));
        }
        while step > 1 {
            step /= 2;
            if place + step < self.count {
                parcel = self.send(rank_at(place + step), &parcel).and(parcel);
            }
        }
        parcel
    }

    /// Gives every rank the merged parcels of all ranks, or an error if any rank has one. A rank that failed returns
    /// its own error.
    pub fn merge(
        &self,
        parcel: Result<Parcel>,
        merge: &mut dyn FnMut(Parcel, Parcel) -> Result<Parcel>,
    ) -> Result<Parcel> {
        self.link.as_ref().map_or(Ok(()), |link| link.check())?;
        let own_error = parcel.as_ref().err().cloned();
        let merged = self.broadcast(0, self.gather(parcel, merge));
        own_error.map_or(merged, Err)
    }

    /// Gives `outcome` back if every rank's is a success, and otherwise an error on every rank.
    pub fn agree<R>(&self, outcome: Result<R>) -> Result<R> {
        let status = outcome.as_ref().map(|_| Vec::new()).map_err(Error::clone);
        self.merge(status, &mut |none, _| Ok(none)).and(outcome)
    }

    /// Like [`agree`](Self::agree), and the ranks must also give the same text.
    pub fn agree_on(&self, operation: &'static str, text: Result<String>) -> Result<()> {
        if self.count == 1 {
            return self.agree(text.map(drop));
        }
        let mut compare = |ours: Parcel, theirs: Parcel| match [&ours, &theirs].map(unpack_text) {
            [Ok(one), Ok(other)] if one != other => Err(Error::argument(
                operation,
                format!("all ranks must run the same program, but one has {one} and another {other}"),
            )),
            [one, other] => one.and(other).map(|_| ours),
        };
        self.merge(text.map(pack_text), &mut compare).map(drop)
    }
}

pub(super) fn pack_text(text: String) -> Parcel {
    vec![(0, NdArray::from(text.into_bytes()).view)]
}

pub(super) fn unpack_text(parcel: &Parcel) -> Result<String> {
    Ok(String::from_utf8_lossy(NdArray::<u8>::new(parcel[0].1.clone()).as_slice()?).into_owned())
}
