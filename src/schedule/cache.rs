//! Caches the schedules of the most recently evaluated graphs, by their structure.

use std::collections::VecDeque;
use std::sync::Arc;

use memoize::memoize;
use parking_lot::RwLock;

use super::key::{Description, Goal, GraphKey, Numbers};
use super::planner::plan;
use super::step::{Schedule, Scheduled};
use crate::graph::Graph;

/// How many schedules one structure may have, for lengths that are planned differently.
const MAX_VARIANTS: usize = 12;
/// How many sets of [`Numbers`] one structure keeps bound kernels for.
const MAX_BOUND: usize = 4;

#[cfg(test)]
thread_local! {
    /// How many schedules this thread has planned.
    pub(crate) static PLANNED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// The cached schedules and bound kernels of one structure, the newest last.
#[derive(Default)]
struct Variants {
    schedules: VecDeque<Arc<Schedule>>,
    /// Many loops repeat the same lengths, offsets and scalars, and can then reuse the bound kernels as they are.
    bound: VecDeque<(Numbers, Arc<Scheduled>)>,
}

// The LRU list behind `Capacity` breaks Miri's aliasing rules.
#[cfg_attr(miri, memoize(SharedCache))]
#[cfg_attr(not(miri), memoize(SharedCache, Capacity: 1024))]
fn variants(_key: GraphKey) -> Arc<RwLock<Variants>> {
    Arc::default()
}

/// The schedule that reaches `goal`, bound to the graph's numbers. No node of the graph may be empty or have failed.
pub(crate) fn scheduled(graph: &Graph, goal: Goal) -> Arc<Scheduled> {
    let Description { key, numbers, overused } = Description::of(graph, goal);
    let variants = variants(key);
    let known = variants.read();
    if let Some((_, scheduled)) = known.bound.iter().rfind(|bound| bound.0 == numbers) {
        return Arc::clone(scheduled);
    }
    let scheduled = known.schedules.iter().rev().find_map(|schedule| schedule.bind(graph, &numbers.scalars));
    drop(known);
    let scheduled = Arc::new(scheduled.unwrap_or_else(|| {
        #[cfg(test)]
        PLANNED.set(PLANNED.get() + 1);
        let schedule = Arc::new(plan(graph, goal, &overused));
        log::trace!("planned {} steps for {} nodes", schedule.steps.len(), graph.count());
        remember(&mut variants.write().schedules, Arc::clone(&schedule), MAX_VARIANTS);
        schedule.bind(graph, &numbers.scalars).expect("a schedule suits the graph that it was planned for")
    }));
    remember(&mut variants.write().bound, (numbers, Arc::clone(&scheduled)), MAX_BOUND);
    scheduled
}

fn remember<T>(newest: &mut VecDeque<T>, item: T, most: usize) {
    if newest.len() == most {
        newest.pop_front();
    }
    newest.push_back(item);
}
