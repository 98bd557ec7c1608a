//! Decides which nodes are stored, by which kernels, and in what order.

use super::MAX_WEIGHT;
use super::fusion::{Draft, fuse};
use super::guards::{Guards, Oracle};
use super::key::Goal;
use super::state::{Liveness, Structure};
use super::step::{Schedule, Step};
use crate::device::Device;
use crate::graph::{Action, Graph, NodeId};

/// The most outputs that one kernel is asked for.
const MAX_GROUP: usize = 8;
/// Up to this weight, shared work is recomputed by each kernel that needs it, as that is cheaper than storing it.
const MAX_REPEATED: usize = 8;

struct Planner<'a> {
    graph: &'a Graph,
    structure: Structure<'a>,
    /// Answers the questions that belong to no particular kernel.
    oracle: Oracle<'a>,
    /// The guards of drafts that were discarded. They steered the planning, so the schedule must check them too.
    abandoned: Vec<Guards>,
    steps: Vec<Step>,
    /// The nodes whose steps are waiting for others to be planned.
    waiting: Vec<NodeId>,
    /// The reductions of the drafts that are waiting for their prerequisites.
    promised: Vec<NodeId>,
}

/// Plans the steps that reach `goal`. `overused` says of each node whether it [is overused](super::key::is_overused).
pub(super) fn plan(graph: &Graph, goal: Goal, overused: &[bool]) -> Schedule {
    let (structure, oracle) = (Structure::new(graph, overused), Oracle::new(graph));
    let (abandoned, steps, waiting, promised) = Default::default();
    let mut planner = Planner { graph, structure, oracle, abandoned, steps, waiting, promised };
    let place = planner.place(0, None);
    match goal {
        Goal::Roots => {
            // The roots are stored oldest first, since in program order an array's readers come before whatever
            // overwrites it.
            let roots = planner.structure.pending().rev().filter(|&id| id < graph.roots).collect();
            planner.store_all(roots, None, |_, _| true);
        }
        Goal::Prerequisites => {
            planner.waiting.push(0);
            loop {
                let (draft, oracle) = planner.draft(&[0], place);
                planner.abandoned.push(oracle.guards);
                planner.store_prerequisites(&draft, place);
                if !draft.prerequisites.iter().any(|&id| planner.structure.live.is_wanted(id)) {
                    break;
                }
            }
        }
        Goal::Cut => {
            let inputs = graph.inputs(0).iter().copied().filter(|&input| graph.work(input).is_some());
            let heaviest = inputs.max_by_key(|&input| planner.structure.weight_under(&[input]));
            planner.waiting.push(0);
            planner.store(heaviest.into_iter().collect(), place);
        }
    }
    let Planner { structure, oracle, mut abandoned, steps, .. } = planner;
    // The planner's own guards are checked first, since the drafts' questions rely on their answers.
    abandoned.insert(0, oracle.guards);
    Schedule { steps, left_pending: structure.pending().collect(), has_run: false.into(), guards: abandoned }
}

impl<'a> Planner<'a> {
    /// The node whose device computes `id`. That is `id` itself, or `user` if `id` is generated and so has no device.
    fn place(&self, id: NodeId, user: Option<NodeId>) -> Option<NodeId> {
        self.structure.place(id).map(|_| id).or(user)
    }

    fn device(&self, place: Option<NodeId>) -> Device {
        place.and_then(|id| self.structure.place(id)).cloned().unwrap_or(Device::host())
    }

    /// Stores `nodes` in turn, sharing kernels among those that `may_share`.
    fn store_all(
        &mut self,
        nodes: Vec<NodeId>,
        user: Option<NodeId>,
        may_share: impl Fn(&Structure<'_>, NodeId) -> bool,
    ) {
        let mut groups: Vec<(bool, Vec<NodeId>)> = Vec::new();
        for id in nodes {
            let Some(work) = self.structure.work(id) else { continue };
            let shares = !work.action.needs_own_kernel() && may_share(&self.structure, id);
            let fits = |(is_open, group): &&mut (bool, Vec<NodeId>)| {
                let first = group[0];
                shares
                    && *is_open
                    && group.len() < MAX_GROUP
                    && self.structure.place(first) == self.structure.place(id)
                    && self.oracle.ask(move |_, graph| graph.node(first).len == graph.node(id).len)
                    && self.structure.weight_under(&[&group[..], &[id]].concat()) <= MAX_WEIGHT
            };
            match groups.iter_mut().find(fits) {
                Some((_, group)) => group.push(id),
                None => groups.push((shares, vec![id])),
            }
        }
        groups.into_iter().for_each(|(_, group)| self.store(group, user));
    }

    fn draft(&mut self, group: &[NodeId], place: Option<NodeId>) -> (Draft, Oracle<'a>) {
        let device = self.device(place);
        let attempt = |may_hold_rows| {
            let mut oracle = Oracle::new(self.graph);
            let draft = fuse(&self.structure, &mut oracle, &device, group, may_hold_rows);
            match draft {
                Some(draft) => return Some((draft, oracle)),
                None => self.abandoned.push(oracle.guards),
            }
            None
        };
        [true, false].into_iter().find_map(attempt).expect("a kernel that holds no rows always fits")
    }

    /// Plans the steps that store a draft's prerequisites. Those with reductions may share a kernel, and so a pass over
    /// their input, unless the draft was itself a failed attempt to share one among all its outputs.
    fn store_prerequisites(&mut self, draft: &Draft, place: Option<NodeId>) {
        let is_stuck = draft.outputs.iter().all(|output| draft.prerequisites.contains(output));
        let may_share = |structure: &Structure<'_>, id| structure.cost(id).has_reduction && !is_stuck;
        let depth = self.promised.len();
        self.promised.extend(draft.reductions());
        self.store_all(draft.prerequisites.clone(), place, may_share);
        self.promised.truncate(depth);
    }

    /// Whether a reduction that determined a waiting draft's reduction axes has been stored since. That draft must then
    /// be redone before anything else is stored for it, since it may now fuse reductions that were its prerequisites.
    fn is_overtaken(&self) -> bool {
        self.promised.iter().any(|&id| !self.structure.live.is_pending(id))
    }

    /// Plans the steps that store nodes of one length and place. It recurses as deep as the graph is.
    fn store(&mut self, mut group: Vec<NodeId>, user: Option<NodeId>) {
        let depth = self.waiting.len();
        self.waiting.extend(&group);
        while !self.is_overtaken() {
            group.retain(|&id| self.structure.live.is_wanted(id));
            let Some(&first) = group.first() else { break };
            let place = self.place(first, user);
            let (mut draft, mut oracle) = self.draft(&group, place);
            self.store_prerequisites(&draft, place);
            if self.is_current(&draft) {
                let earlier = self.share_work(&mut draft, &mut oracle);
                let earlier =
                    if earlier.is_empty() { self.readers_in_the_way(&draft, &mut oracle) } else { earlier };
                self.store_all(earlier, place, |_, _| true);
            }
            if self.is_current(&draft) {
                self.commit(&draft, oracle.guards, place);
            } else {
                self.abandoned.push(oracle.guards);
            }
        }
        self.waiting.truncate(depth);
    }

    /// Whether a draft can be committed. It must be redone if it is misshapen, or if some of its work has been stored
    /// since it was made. The same goes for an output whose last reader has been stored, as its inputs are then gone.
    fn is_current(&self, draft: &Draft) -> bool {
        !draft.is_misshapen
            && !self.is_overtaken()
            && draft.fused.iter().all(|&id| self.structure.live.is_pending(id))
            && draft.outputs.iter().all(|&id| self.structure.live.is_wanted(id))
    }

    /// The liveness after `draft` has run, and the nodes that can then be released.
    fn after(&self, draft: &Draft) -> (Liveness<'a>, Vec<NodeId>) {
        let mut live = self.structure.live.clone();
        // An output that feeds another is marked as stored first, so that it is not mistaken for unneeded work.
        let outputs = draft.fused.iter().filter(|id| draft.outputs.contains(id));
        let released = outputs.flat_map(|&output| live.store(output)).collect();
        (live, released)
    }

    /// Adds to the draft's outputs the fused nodes that are needed again and too costly to compute twice. If the kernel
    /// cannot store such a node, returns that node, which must be stored first.
    fn share_work(&self, draft: &mut Draft, oracle: &mut Oracle<'a>) -> Vec<NodeId> {
        let mut live = self.after(draft).0;
        // Storing a node saves recomputing all that is under it, so the nodes nearest to the outputs are tried first.
        for id in draft.fused.clone().into_iter().rev() {
            if !live.is_wanted(id) {
                continue;
            }
            let action = &self.structure.work(id).expect("it is pending").action;
            let is_precious = matches!(action, Action::Reduce(..) | Action::Primitive(_));
            // An array that only the user holds may never be read again.
            let is_shared = self.structure.cost(id).weight > MAX_REPEATED
                && self.structure.pending().any(|reader| {
                    !draft.fused.contains(&reader) && self.structure.inputs(reader).contains(&id)
                });
            if !is_precious && !is_shared && !self.frees_buffers(draft, id, oracle) {
                continue;
            }
            let (first, is_reduction) =
                (draft.outputs[draft.outputs.len() - 1], matches!(action, Action::Reduce(..)));
            let is_whole = || oracle.ask(move |_, graph| graph.node(id).len == graph.node(first).len);
            match draft.extra_store(id, is_whole) {
                Some(store) => {
                    draft.store_first(id, self.structure.dtype(id), store);
                    live = self.after(draft).0;
                }
                None if is_shared || (is_precious && !is_reduction) => return vec![id],
                None => {}
            }
        }
        Vec::new()
    }

    /// The stored nodes that the fused node `id` is computed from. The search treats `stops_at` as if it were stored.
    fn sources(&self, draft: &Draft, id: NodeId, stops_at: Option<NodeId>) -> Vec<NodeId> {
        let is_inner = |id: &NodeId| draft.fused.contains(id) && Some(*id) != stops_at;
        let mut under = vec![id];
        for id in draft.fused.iter().rev().filter(|id| is_inner(id)) {
            if under.contains(id) {
                under.extend(self.structure.inputs(*id));
            }
        }
        under.retain(|id| !is_inner(id));
        under.sort_unstable();
        under.dedup();
        under
    }

    /// Whether storing a node would free several buffers of its length that no array holds, as it does for the state of
    /// an iteration. Otherwise a separate kernel would later recompute the node from those buffers.
    fn frees_buffers(&self, draft: &Draft, id: NodeId, oracle: &mut Oracle<'a>) -> bool {
        let mut sources = self.sources(draft, id, draft.primitive);
        sources.retain(|&source| !self.structure.is_held(source));
        sources.len() > 1
            && oracle.ask(move |_, graph| {
                sources.iter().filter(|&&source| graph.node(source).len == graph.node(id).len).count() > 1
            })
    }

    /// The pending readers of a write's base, or results computed from them, to store first so that the write need not
    /// copy the base. The list is empty if they would have more elements than the copy, or cannot run yet.
    fn readers_in_the_way(&self, draft: &Draft, oracle: &mut Oracle<'a>) -> Vec<NodeId> {
        let (structure, live) = (&self.structure, self.after(draft).0);
        let Some(base) = draft.base.filter(|&base| live.is_read(base) && !structure.is_held(base)) else {
            return Vec::new();
        };
        let mut must_wait = vec![false; structure.count()];
        for id in structure.pending().rev() {
            must_wait[id] =
                self.waiting.contains(&id) || structure.inputs(id).iter().any(|&input| must_wait[input]);
        }
        let readers = |id: NodeId| -> Vec<NodeId> {
            structure
                .pending()
                .filter(|&reader| live.is_wanted(reader))
                .filter(|&reader| structure.inputs(reader).contains(&id))
                .collect()
        };
        let mut chosen = Vec::new();
        for mut id in readers(base) {
            if must_wait[id] {
                return Vec::new();
            }
            // Following a chain of sole readers to its end lets one kernel compute the whole expression.
            while let [next] = readers(id)[..]
                && !structure.is_held(id)
                && !must_wait[next]
                && oracle.ask(move |_, graph| graph.node(next).len <= graph.node(id).len)
            {
                id = next;
            }
            chosen.extend((!chosen.contains(&id)).then_some(id));
        }
        let stored = chosen.clone();
        let pays = oracle.ask(move |_, graph| {
            stored.iter().map(|&id| graph.node(id).len).fold(0, usize::saturating_add) <= graph.node(base).len
        });
        if pays { chosen } else { Vec::new() }
    }

    fn commit(&mut self, draft: &Draft, guards: Guards, place: Option<NodeId>) {
        let (structure, (live, releases)) = (&self.structure, self.after(draft));
        // A primitive reads its inputs in any order, so the only one of them that can be a donor is the one that it
        // declares it overwrites.
        let mut unordered = draft.primitive.map_or(Vec::new(), |id| structure.inputs(id).to_vec());
        if let Some(at) = unordered.iter().position(|&input| Some(input) == draft.base) {
            unordered.remove(at);
        }
        let candidates = draft.base.as_ref().map_or(&draft.inputs[..], std::slice::from_ref);
        let donors =
            candidates.iter().copied().filter(|input| !live.is_needed(*input) && !unordered.contains(input));
        self.steps.push(Step {
            place,
            inputs: draft.inputs.clone(),
            outputs: draft.outputs.clone(),
            primitive: draft.primitive,
            base: draft.base,
            donors: donors.collect(),
            sources: draft.outputs.iter().map(|&output| self.sources(draft, output, None)).collect(),
            recomputed: draft
                .fused
                .iter()
                .copied()
                .filter(|&id| live.is_pending(id) && structure.is_held(id))
                .collect(),
            releases,
            template: draft.template(),
            guards,
        });
        self.structure.advance(live);
    }
}
