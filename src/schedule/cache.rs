//! The schedules of the graphs that were met last.

use std::sync::Arc;

use memoize::memoize;
use parking_lot::RwLock;

use super::key::{Description, Goal, GraphKey};
use super::planner::plan;
use super::step::{Schedule, Scheduled};
use crate::graph::Graph;

/// How many schedules one structure may have, for lengths that are planned differently.
const MAX_VARIANTS: usize = 12;

#[cfg(test)]
thread_local! {
    /// How many schedules this thread has planned.
    pub(crate) static PLANNED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// A structure's schedules, the newest last.
#[memoize(SharedCache, Capacity: 1024)]
fn variants(_key: GraphKey) -> Arc<RwLock<Vec<Arc<Schedule>>>> {
    Arc::default()
}

/// The schedule that reaches `goal`, bound to the graph's numbers. No node of the graph may be empty or have failed.
#[inline]
pub(crate) fn scheduled(graph: &Graph, goal: Goal) -> Scheduled {
    let Description { key, scalars, overused } = Description::of(graph, goal);
    let variants = variants(key);
    if let Some(bound) = variants.read().iter().rev().find_map(|schedule| schedule.bind(graph, &scalars)) {
        return bound;
    }
    #[cfg(test)]
    PLANNED.set(PLANNED.get() + 1);
    let schedule = Arc::new(plan(graph, goal, &overused));
    log::trace!("planned {} steps for {} nodes", schedule.steps.len(), graph.count());
    let bound = schedule.bind(graph, &scalars).expect("a schedule suits the graph that it was planned for");
    let mut variants = variants.write();
    if variants.len() == MAX_VARIANTS {
        variants.remove(0);
    }
    variants.push(schedule);
    bound
}
