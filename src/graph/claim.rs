//! Decides which buffers a kernel may overwrite, from a state that no other thread can change.
//!
//! A kernel may overwrite an input if every handle to it belongs either to the kernel's own plan or to work
//! that the kernel is about to finish. Handles are counted with `Arc::strong_count`, which means something
//! only while the edges that it is compared with stay as they are. So the protocol is:
//!
//! 1. Lock the work of every node that the kernel computes. No other thread can then follow or drop its edges.
//! 2. Give up if any of them has been stored since it was planned, because its edges are gone.
//! 3. Count the edges in the locked work, and compare. A handle is only ever made from another handle, so a
//!    node that has no others now cannot get any while the outputs stay locked.
//! 4. Unlock all but the outputs, which stay locked until they are stored.
//!
//! It follows that no `Weak` handle may be used to reach a node's work or result.
//!
//! The tests compile this file against loom's `Arc` and `Mutex`, so it names nothing else of the crate.

use smallvec::{SmallVec, smallvec};

use super::sync::{Arc, Mutex, MutexGuard, Ordering, fence};

/// A node of a graph whose edges are part of its pending work.
pub(crate) trait Claimable: Sized + 'static {
    type Work;

    /// The work, until the node is stored.
    fn work(&self) -> &Mutex<Option<Self::Work>>;
    fn inputs(work: &Self::Work) -> impl Iterator<Item = &Arc<Self>>;
    /// A number that no other live node has. Locking in its order means that no two threads wait for each other.
    fn rank(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// What a kernel does with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Read,
    /// It computes the node without storing it.
    Fused,
    Output,
}

/// Who can still use a node after the kernel has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    /// Only the work of the kernel's outputs, which is dropped when they are stored.
    Nobody,
    /// A fused node that outlives the kernel.
    FusedWork,
    /// An array, another thread, or work outside the plan.
    Outsider,
}

/// The right to store a kernel's outputs. While it lasts, a node that nobody holds stays so.
pub(crate) struct Claim<'a, N: Claimable> {
    outputs: SmallVec<[MutexGuard<'a, Option<N::Work>>; 2]>,
    /// Who holds each of the nodes, in the order in which they were given.
    pub holders: SmallVec<[Holder; 16]>,
}

impl<'a, N: Claimable> Claim<'a, N> {
    /// Claims a kernel's distinct nodes, each through the plan's only handle to it. Gives `None` if another
    /// thread has stored one that the kernel would compute, so that the plan is out of date.
    #[inline]
    pub fn new(nodes: &[(&'a Arc<N>, Role)]) -> Option<Claim<'a, N>> {
        let rank = |index: &usize| nodes[*index].0.rank();
        let mut order: SmallVec<[usize; 16]> = (0..nodes.len()).collect();
        order.sort_unstable_by_key(rank);

        let mut locked: SmallVec<[_; 8]> = SmallVec::new();
        let mut edges: SmallVec<[(usize, usize); 16]> = SmallVec::new();
        let mut expected: SmallVec<[usize; 16]> = smallvec![1; nodes.len()];
        for &user in order.iter().filter(|&&index| nodes[index].1 != Role::Read) {
            let (node, role) = nodes[user];
            let work = node.work().lock();
            for input in N::inputs(work.as_ref()?) {
                let Ok(place) = order.binary_search_by_key(&input.rank(), rank) else { continue };
                expected[order[place]] += 1;
                if role == Role::Fused {
                    edges.push((user, order[place]));
                }
            }
            locked.push((work, role));
        }

        let holder = |((node, _), expected): (&(&Arc<N>, Role), usize)| match Arc::strong_count(node) {
            count if count > expected => Holder::Outsider,
            _ => Holder::Nobody,
        };
        let mut holders: SmallVec<[Holder; 16]> = nodes.iter().zip(expected).map(holder).collect();
        // Whatever a thread did before it dropped its handle must come before what the kernel writes.
        fence(Ordering::Acquire);

        // Whoever holds a fused node can reach all that is under it.
        let mut held: SmallVec<[usize; 16]> =
            (0..nodes.len()).filter(|&index| holders[index] == Holder::Outsider).collect();
        while let Some(user) = held.pop() {
            for &(_, input) in edges.iter().filter(|edge| edge.0 == user) {
                if holders[input] == Holder::Nobody {
                    holders[input] = Holder::FusedWork;
                    held.push(input);
                }
            }
        }
        let outputs = locked.into_iter().filter(|(_, role)| *role == Role::Output).map(|(work, _)| work);
        Some(Claim { outputs: outputs.collect(), holders })
    }

    /// Drops the outputs' work, and with it their inputs. Their results must have been set.
    #[inline]
    pub fn finish(mut self) {
        self.outputs.iter_mut().for_each(|work| **work = None);
    }
}
