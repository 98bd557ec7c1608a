//! Expressions as a graph of untyped nodes. Nothing here runs work.

mod claim;
mod node;
mod readers;
mod view;
mod weak;

/// The synchronisation types that `claim` uses. Its model-checking test substitutes loom's types for them.
mod sync {
    pub(super) use std::sync::Arc;
    pub(super) use std::sync::atomic::{Ordering, fence};

    pub(super) use parking_lot::{Mutex, MutexGuard};
}

pub(crate) use claim::NodeId;
pub(crate) use node::{Action, Arg, Monoid, Node, PrimitiveWork, Summary, Work};
pub(crate) use readers::{MIN_LARGE, is_much_smaller};
pub(crate) use view::View;
pub(crate) use weak::WeakList;

/// The pending work under some nodes, which no other thread can change.
pub(crate) type Graph = claim::Claim<Node>;
