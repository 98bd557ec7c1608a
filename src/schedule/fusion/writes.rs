//! Makes a write to a region a kernel over that region alone.

use super::Fuser;
use crate::graph::NodeId;
use crate::ir::Value;
use crate::schedule::domain::{Domain, MapId};
use crate::schedule::guards::target_layout;

impl Fuser<'_, '_> {
    /// The value that a write stores, and where. A write is always a root.
    pub(super) fn update(&mut self, id: NodeId) -> (Value, MapId) {
        let target = self.oracle.ask(move |domain, graph| {
            let region = target_layout(graph, id);
            *domain = Domain::new(region.len());
            domain.compose(Domain::FLAT, region).expect("a flat domain splits to fit any layout")
        });
        let base = self.structure.inputs(id)[0];
        self.draft.base = Some(base);
        self.require(base);
        let value = self.operands(id, 1, Domain::FLAT).expect("the value has no layout")[0];
        self.record(id);

        // The new value may read the overwritten region only at the position that is being written. Otherwise it is
        // stored first.
        let reads = self.draft.values.keys().filter(|&&(node, map)| node == base && map != target);
        let reads: Vec<MapId> = reads.map(|read| read.1).collect();
        let is_hazard = self.gathered.keys().any(|gathered| gathered.0 == base)
            || (!reads.is_empty()
                && self.oracle.ask(move |domain, graph| {
                    reads.iter().any(|&read| domain.layout(read).may_meet(target_layout(graph, id)))
                }));
        if is_hazard {
            self.require(self.structure.inputs(id)[1]);
        }
        (value, target)
    }
}
