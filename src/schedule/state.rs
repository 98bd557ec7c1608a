//! The graph as it will be after the steps planned so far.

use std::cell::RefCell;

use super::key::scalar_count;
use crate::device::Device;
use crate::dtype::DType;
use crate::graph::{Action, Graph, NodeId, Work};
use crate::op::Op;

/// The most weight that counts as trivial. Each reader recomputes a trivial chain of casts, so a long one would swell
/// every kernel that uses it.
const MAX_TRIVIAL_WEIGHT: usize = 16;

/// What it would take to compute a node inside another's kernel.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// Operations and stored inputs, counted once for each path to them.
    pub weight: usize,
    /// Whether computing an element again costs more than loading it.
    pub is_costly: bool,
    pub has_reduction: bool,
    pub has_gather: bool,
    /// Whether it is only a generator or a cast, and so never worth storing.
    pub is_trivial: bool,
}

const STORED: Cost =
    Cost { weight: 1, is_costly: false, has_reduction: false, has_gather: false, is_trivial: true };

/// Which nodes are stored, and which are still needed.
#[derive(Clone)]
pub(super) struct Liveness<'a> {
    graph: &'a Graph,
    is_stored: Vec<bool>,
    /// For each node, how many operands of pending nodes that are still needed read it.
    reads: Vec<u32>,
}

impl Liveness<'_> {
    pub fn is_pending(&self, id: NodeId) -> bool {
        !self.is_stored[id]
    }

    /// Whether work in the graph still has to read the node.
    pub fn is_read(&self, id: NodeId) -> bool {
        self.reads[id] > 0
    }

    pub fn is_needed(&self, id: NodeId) -> bool {
        self.is_read(id) || self.graph.is_held(id)
    }

    /// Whether the node's work still has to be done.
    pub fn is_wanted(&self, id: NodeId) -> bool {
        self.is_pending(id) && self.is_needed(id)
    }

    /// Marks a node as stored, and gives the nodes that this releases: those that no work reads any more, apart from
    /// held ones that are still pending.
    pub fn store(&mut self, id: NodeId) -> Vec<NodeId> {
        debug_assert!(self.is_wanted(id), "its inputs would be released twice");
        self.is_stored[id] = true;
        let (mut released, mut finished) = (Vec::new(), vec![id]);
        while let Some(reader) = finished.pop() {
            for &input in self.graph.inputs(reader) {
                self.reads[input] -= 1;
                if !self.is_read(input) && (self.is_stored[input] || !self.graph.is_held(input)) {
                    released.push(input);
                    finished.extend(self.is_pending(input).then_some(input));
                }
            }
        }
        released
    }
}

/// All of a graph's structure, and none of its lengths, offsets or scalars.
pub(super) struct Structure<'a> {
    graph: &'a Graph,
    pub live: Liveness<'a>,
    overused: &'a [bool],
    /// Where each node's scalars start among the graph's.
    first_scalars: Vec<usize>,
    costs: RefCell<Vec<Option<Cost>>>,
}

impl<'a> Structure<'a> {
    pub fn new(graph: &'a Graph, overused: &'a [bool]) -> Structure<'a> {
        let (ids, mut reads) = (0..graph.count(), vec![0; graph.count()]);
        ids.clone().flat_map(|id| graph.inputs(id)).for_each(|&input| reads[input] += 1);
        let counts = ids.clone().map(|id| graph.work(id).map_or(0, scalar_count));
        Structure {
            graph,
            live: Liveness { graph, is_stored: ids.map(|id| graph.work(id).is_none()).collect(), reads },
            overused,
            first_scalars: counts
                .scan(0, |next, count| Some(std::mem::replace(next, *next + count)))
                .collect(),
            costs: vec![None; graph.count()].into(),
        }
    }

    /// Moves on to the state after a step. The cached costs are cleared, since the step has stored nodes.
    pub fn advance(&mut self, live: Liveness<'a>) {
        self.live = live;
        self.costs.get_mut().fill(None);
    }

    pub fn count(&self) -> usize {
        self.graph.count()
    }

    /// The nodes that are pending and needed, newest first.
    pub fn pending(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        self.graph.pending.iter().copied().filter(|&id| self.live.is_wanted(id))
    }

    /// The work of a node that is still pending. Its layouts and the values of its scalars must not be looked at.
    pub fn work(&self, id: NodeId) -> Option<&'a Work> {
        self.graph.work(id).filter(|_| self.live.is_pending(id))
    }

    pub fn inputs(&self, id: NodeId) -> &'a [NodeId] {
        self.graph.inputs(id)
    }

    pub fn dtype(&self, id: NodeId) -> DType {
        self.graph.node(id).dtype
    }

    /// Where a node that was pending is computed, unless that is wherever it is used.
    pub fn place(&self, id: NodeId) -> Option<&'a Device> {
        self.graph.node(id).place.as_ref()
    }

    /// Whether a node's elements are sure to be on the host, once they are stored.
    pub fn is_on_host(&self, id: NodeId) -> bool {
        match self.graph.node(id).buffer() {
            Ok(Some(buffer)) => buffer.on_host().is_some(),
            _ => self.place(id).is_some_and(Device::is_host),
        }
    }

    pub fn is_held(&self, id: NodeId) -> bool {
        self.graph.is_held(id)
    }

    /// See [`is_overused`](super::key::is_overused).
    pub fn is_overused(&self, id: NodeId) -> bool {
        self.overused[id]
    }

    pub fn first_scalar(&self, id: NodeId) -> usize {
        self.first_scalars[id]
    }

    pub fn cost(&self, id: NodeId) -> Cost {
        let Some(work) = self.work(id) else { return STORED };
        if let Some(known) = self.costs.borrow()[id] {
            return known;
        }
        let has_reduction = matches!(work.action, Action::Reduce(..));
        let has_gather = matches!(work.action, Action::Gather);
        let mut cost = Cost {
            weight: work.weight(),
            is_costly: work.is_costly(),
            has_reduction,
            has_gather,
            is_trivial: true,
        };
        for &input in self.inputs(id) {
            let below = match self.work(input).map(|work| &work.action) {
                // A primitive may be computed in the same kernel, but its own inputs never are.
                Some(Action::Primitive(_)) => Cost { is_costly: true, is_trivial: false, ..STORED },
                Some(action) if action.needs_own_kernel() => STORED,
                _ => self.cost(input),
            };
            cost.weight = cost.weight.saturating_add(below.weight);
            cost.is_costly |= below.is_costly;
            cost.has_gather |= below.has_gather;
            cost.has_reduction |= below.has_reduction && !work.action.needs_own_kernel();
            cost.is_trivial &= below.is_trivial
                && below.weight <= MAX_TRIVIAL_WEIGHT
                && matches!(work.action, Action::Apply(Op::Cast));
        }
        self.costs.borrow_mut()[id] = Some(cost);
        cost
    }

    /// The stored nodes that a pending one is computed from.
    pub fn sources(&self, id: NodeId) -> Vec<NodeId> {
        self.under(&[id]).filter(|&id| self.work(id).is_none()).collect()
    }

    /// The operations and stored inputs under some nodes, each counted once.
    pub fn weight_under(&self, roots: &[NodeId]) -> usize {
        self.under(roots).map(|id| self.work(id).map_or(1, Work::weight)).sum()
    }

    /// Visits `roots`, the pending nodes under them and the stored nodes that those read, each once.
    fn under(&self, roots: &[NodeId]) -> impl Iterator<Item = NodeId> {
        let (mut is_seen, mut unvisited) = (vec![false; self.count()], roots.to_vec());
        std::iter::from_fn(move || {
            let id = std::iter::from_fn(|| unvisited.pop())
                .find(|&id| !std::mem::replace(&mut is_seen[id], true))?;
            unvisited.extend(self.work(id).map_or(&[][..], |_| self.inputs(id)));
            Some(id)
        })
    }
}
