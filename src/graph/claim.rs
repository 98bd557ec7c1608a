//! Locks the pending work under some nodes, so that no other thread can change it.
//!
//! A kernel may overwrite an input if every handle (`Arc`) to it belongs to work that is finished by then. To tell
//! that, the input's reference count is compared with the number of edges that lead to it, which is valid only while
//! those edges cannot change. So the protocol is:
//!
//! 1. Lock the work of every pending node, newest first. No other thread can then follow or drop its edges, and
//!    since a node is newer than its inputs, no two threads wait for each other.
//! 2. Count the edges in the locked work, and compare. A node with more handles than that is *held*. Handles are
//!    made from handles, so a node that is not held cannot become so while its readers stay locked.
//! 3. Unlock a node only once it is stored, once its work has been dropped because nothing needs it any more, or
//!    if nothing under it will be overwritten.
//!
//! A weak handle is the exception to the second rule, since it can be upgraded at any time. So code that upgrades one
//! may only claim the node as a root, must allow for the node having neither work nor a result, and must not read its
//! elements.
//!
//! The tests compile this file against loom's `Arc` and `Mutex`, so it names nothing else of the crate.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::sync::{Arc, Mutex, MutexGuard, Ordering, fence};

/// Up to this many nodes, a linear search is quicker than a hash table.
const MAX_SEARCHED: usize = 24;

/// A node of a graph whose edges are part of its pending work.
pub(crate) trait Claimable: Sized + 'static {
    type Work;

    /// The work, until the node is stored.
    fn work(&self) -> &Mutex<Option<Self::Work>>;
    fn inputs(work: &Self::Work) -> impl Iterator<Item = &Arc<Self>>;
    /// The node's serial number, which is unique and above those of its inputs. `None` once the node has a result.
    fn serial(&self) -> Option<u64>;
}

/// A node's index in a [`Claim`]. The roots come first, and the others in the order in which they were reached.
pub(crate) type NodeId = usize;

struct Claimed<N: Claimable> {
    /// This guard borrows from `node`, so it is declared first in order to be dropped first.
    work: Option<MutexGuard<'static, Option<N::Work>>>,
    node: Option<Arc<N>>,
    /// The range of [`Claim::edges`] that lists the node's inputs.
    inputs: Range<u32>,
    readers: u32,
    is_held: bool,
}

/// Some roots and all that is under them, with one handle to each node and the lock of each pending one.
pub(crate) struct Claim<N: Claimable> {
    members: SmallVec<[Claimed<N>; 12]>,
    edges: SmallVec<[NodeId; 16]>,
    /// The nodes that were pending, newest first.
    pub pending: SmallVec<[NodeId; 8]>,
    pub roots: usize,
    ids: FxHashMap<*const N, NodeId>,
}

impl<N: Claimable> Claim<N> {
    /// Waits for any thread that is running the same work.
    pub fn new<'a>(roots: impl IntoIterator<Item = &'a Arc<N>>) -> Claim<N> {
        let (members, edges, pending) = Default::default();
        let mut claim = Claim { members, edges, pending, roots: 0, ids: FxHashMap::default() };
        // The pending nodes that are still to be locked, sorted so that the newest is last.
        let mut unlocked: SmallVec<[(u64, NodeId); 8]> = SmallVec::new();
        roots.into_iter().for_each(|root| _ = claim.meet(root, &mut unlocked));
        claim.roots = claim.members.len();

        while let Some((_, id)) = unlocked.pop() {
            // SAFETY: the member's `Arc` keeps the node alive, and the guard is always dropped before that `Arc`.
            let work = unsafe { &*std::ptr::from_ref::<N>(claim.node(id)) }.work().lock();
            let Some(pending) = work.as_ref() else { continue };
            let first = claim.edges.len() as u32;
            for input in N::inputs(pending) {
                let input = claim.meet(input, &mut unlocked);
                claim.members[input].readers += 1;
                claim.edges.push(input);
            }
            claim.members[id].inputs = first..claim.edges.len() as u32;
            claim.members[id].work = Some(work);
            claim.pending.push(id);
        }
        for member in &mut claim.members {
            member.is_held = member.node.as_ref().map_or(0, Arc::strong_count) > 1 + member.readers as usize;
        }
        // Another thread's accesses before it dropped its handle must happen before a kernel's writes.
        fence(Ordering::Acquire);
        claim
    }

    #[inline]
    fn meet(&mut self, node: &Arc<N>, unlocked: &mut SmallVec<[(u64, NodeId); 8]>) -> NodeId {
        let (address, next) = (Arc::as_ptr(node), self.members.len());
        let is_it = |member: &Claimed<N>| member.node.as_ref().is_some_and(|known| Arc::ptr_eq(known, node));
        let id = match self.members[..next.min(MAX_SEARCHED)].iter().position(is_it) {
            Some(id) => id,
            None if next < MAX_SEARCHED => next,
            None => *self.ids.entry(address).or_insert(next),
        };
        if id == next {
            let node = Arc::clone(node);
            if let Some(serial) = node.serial() {
                unlocked.insert(unlocked.partition_point(|other| other.0 < serial), (serial, id));
            }
            self.members.push(Claimed {
                work: None,
                node: Some(node),
                inputs: 0..0,
                readers: 0,
                is_held: false,
            });
        }
        id
    }

    /// How many nodes there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// A node that has not been [released](Self::release).
    #[inline]
    pub fn node(&self, id: NodeId) -> &Arc<N> {
        self.members[id].node.as_ref().expect("the node is still needed")
    }

    /// The nodes that have not been released.
    pub fn remaining(&self) -> impl Iterator<Item = (NodeId, &Arc<N>)> {
        self.members.iter().enumerate().filter_map(|(id, member)| Some((id, member.node.as_ref()?)))
    }

    /// A node's work, while it is pending and locked.
    #[inline]
    pub fn work(&self, id: NodeId) -> Option<&N::Work> {
        self.members[id].work.as_ref()?.as_ref()
    }

    /// The nodes that a node's work reads, in the order of its operands.
    #[inline]
    pub fn inputs(&self, id: NodeId) -> &[NodeId] {
        let Range { start, end } = self.members[id].inputs;
        &self.edges[start as usize..end as usize]
    }

    /// Whether an array, another thread or work outside the claim has a handle to the node.
    #[inline]
    pub fn is_held(&self, id: NodeId) -> bool {
        self.members[id].is_held
    }

    /// Drops the work of a node that has been stored, or that nothing needs any more, and unlocks it.
    #[inline]
    pub fn finish(&mut self, id: NodeId) {
        if let Some(mut work) = self.members[id].work.take() {
            *work = None;
        }
    }

    /// Unlocks a node that stays pending. Nothing under it may be overwritten afterwards.
    pub fn unlock(&mut self, id: NodeId) {
        self.members[id].work = None;
    }

    /// Drops the claim's handle to a node that is stored, or that nothing needs any more.
    #[inline]
    pub fn release(&mut self, id: NodeId) {
        self.finish(id);
        self.members[id].node = None;
    }
}
