//! Runs pending work, and keeps it from piling up.

mod explain;
mod limits;
mod primitives;
mod run;
mod small;
mod views;

use std::sync::Arc;

pub(crate) use explain::explain;
pub(crate) use limits::{defer, defer_at};
pub(crate) use primitives::invoke;
#[cfg(feature = "opencl")]
pub(crate) use views::write_into;
pub(crate) use views::{converted, copy, dense, make_exclusive, ready, standard, to_device};

use self::run::Tally;
use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::graph::Node;

/// The most outputs that one kernel is asked for.
const MAX_GROUP: usize = 8;

/// Computes `node` if it is pending. After a failure it stays pending, to be tried again.
#[inline]
pub(crate) fn evaluate(node: &Arc<Node>) -> Result<&Buffer> {
    if node.is_pending() {
        evaluate_group(std::slice::from_ref(node), &Device::host(), &mut Tally::default())?;
    }
    Ok(node.buffer()?.expect("just evaluated"))
}

/// Computes several nodes, sharing kernels where they can.
pub(crate) fn evaluate_all(nodes: Vec<Arc<Node>>) -> Result<()> {
    groups(nodes, |_| true)
        .iter()
        .try_for_each(|group| evaluate_group(group, &Device::host(), &mut Tally::default()))
}

/// Computes nodes of one length and place; generated ones are computed on `user`.
///
/// The recursion is as deep as the pending work, which `limits` bounds.
#[inline]
fn evaluate_group(group: &[Arc<Node>], user: &Device, tally: &mut Tally) -> Result<()> {
    let device = group[0].place.as_ref().unwrap_or(user);
    if let [node] = group {
        small::try_evaluate(node)?;
    }
    while group.iter().any(|node| node.is_pending()) {
        let blockers = run::attempt(group, device, tally, None)?;
        if !blockers.is_empty() {
            clear(blockers, group, device, tally)?;
        }
    }
    Ok(())
}

/// Computes the nodes that stand in the way of `blocked`.
#[inline(never)]
fn clear(blockers: Vec<Arc<Node>>, blocked: &[Arc<Node>], device: &Device, tally: &mut Tally) -> Result<()> {
    // Each group is dropped as soon as it is stored, so that the next can take over its buffers.
    blocker_groups(blockers, blocked).into_iter().try_for_each(|group| evaluate_group(&group, device, tally))
}

/// Blockers with reductions may share a pass over their input, unless that has just failed for all of them.
fn blocker_groups(blockers: Vec<Arc<Node>>, blocked: &[Arc<Node>]) -> Vec<Vec<Arc<Node>>> {
    let is_stuck = !blocked.is_empty()
        && blocked
            .iter()
            .all(|node| !node.is_pending() || blockers.iter().any(|blocker| Arc::ptr_eq(blocker, node)));
    groups(blockers, |node| node.summary.has_reduction && !is_stuck)
}

/// Sorts pending nodes into groups that might share a kernel, of those that `may_share`.
fn groups(nodes: Vec<Arc<Node>>, may_share: impl Fn(&Node) -> bool) -> Vec<Vec<Arc<Node>>> {
    let may_share = |node: &Node| {
        may_share(node) && node.work.lock().as_ref().is_some_and(|work| !work.action.needs_own_kernel())
    };
    let mut groups: Vec<(bool, Vec<Arc<Node>>)> = Vec::new();
    for node in nodes.into_iter().filter(|node| node.is_pending()) {
        if groups.iter().flat_map(|group| &group.1).any(|known| Arc::ptr_eq(known, &node)) {
            continue;
        }
        let shares = may_share(&node);
        let fits = |(open, group): &&mut (bool, Vec<Arc<Node>>)| {
            let is_alike = group[0].len == node.len && group[0].place == node.place;
            shares && *open && is_alike && group.len() < MAX_GROUP && limits::fit_one_kernel(group, &node)
        };
        match groups.iter_mut().find(fits) {
            Some((_, group)) => group.push(node),
            None => groups.push((shares, vec![node])),
        }
    }
    groups.into_iter().map(|group| group.1).collect()
}
