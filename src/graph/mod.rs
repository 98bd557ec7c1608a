//! Expressions as a graph of untyped nodes. Nothing here runs work.

mod claim;
mod node;
mod readers;
mod view;
mod weak;

/// What `claim` is built on. The model check puts loom's types in their place.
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
