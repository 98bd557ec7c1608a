//! Cuts the graph into kernels.
//!
//! Planning starts at the nodes wanted and pushes an index map down through their pending inputs,
//! writing code on the way back up. It ends in one kernel, or in the nodes to store before trying again.

mod domain;
mod epilogue;
mod gather;
mod holders;
mod lower;
mod reductions;

use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use epilogue::Producer;

use self::domain::{Domain, MapId};
use crate::device::Device;
use crate::error::Result;
use crate::graph::Node;
use crate::ir::{FusedKernel, Value};

/// A node that planning met; its place in [`Plan::nodes`].
pub(crate) type NodeId = usize;

pub(crate) struct Visit {
    pub node: Arc<Node>,
    /// Set once its work has been fused: an entry for each of its operands that is a node.
    inputs: Option<SmallVec<[u16; 4]>>,
}

/// One kernel, with the nodes it reads, computes and stores.
pub(crate) struct Plan<'a> {
    pub device: &'a Device,
    /// Pending nodes to treat as stored, for looking ahead.
    assumed: &'a [Arc<Node>],
    domain: Domain,
    pub nodes: SmallVec<[Visit; 10]>,
    /// The fused nodes, inputs first.
    fused: SmallVec<[u16; 12]>,
    /// The value of each node under each map that reached it.
    values: SmallVec<[(u16, MapId, Value); 12]>,
    /// The value of each node at each computed position.
    gathered: Vec<(NodeId, Value, Value)>,
    /// The map of each of the kernel's accesses, whose strides are final only when the domain is.
    access_maps: SmallVec<[MapId; 8]>,
    /// The node of each of the kernel's buffers: first those read, then those stored.
    pub inputs: SmallVec<[NodeId; 4]>,
    pub outputs: SmallVec<[NodeId; 2]>,
    /// For a write to a region, the node whose other elements the output keeps.
    pub base: Option<NodeId>,
    pub source: Option<Producer>,
    /// Nodes that must be stored first, inputs first. If there are any, there is no kernel.
    pub blockers: Vec<Arc<Node>>,
    kernel: FusedKernel,
    /// The reductions that run along the row, with where they would be stored.
    reductions: Vec<(NodeId, MapId, Value)>,
    /// How many such reductions, unrolled reductions, and later steps of unrolled reductions planning is now inside.
    reducing: usize,
    unrolling: usize,
    repeating: usize,
    /// Whether elements may be used again after a reduction, whether that was tried, and whether it failed.
    may_hold_rows: bool,
    tried_holding: bool,
    holding_failed: bool,
}

impl<'a> Plan<'a> {
    #[inline]
    pub fn new(device: &'a Device, assumed: &'a [Arc<Node>]) -> Plan<'a> {
        Plan {
            device,
            assumed,
            domain: Domain::new(1),
            nodes: SmallVec::new(),
            fused: SmallVec::new(),
            values: SmallVec::new(),
            gathered: Vec::new(),
            access_maps: SmallVec::new(),
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            base: None,
            source: None,
            blockers: Vec::new(),
            kernel: FusedKernel::default(),
            reductions: Vec::new(),
            reducing: 0,
            unrolling: 0,
            repeating: 0,
            may_hold_rows: true,
            tried_holding: false,
            holding_failed: false,
        }
    }

    /// Plans `roots`, which have one length that is not 0. Those no longer pending are left out.
    #[inline]
    pub fn add_roots(&mut self, roots: &[Arc<Node>]) -> Result<()> {
        self.lower_roots(roots)?;
        if self.cannot_hold_rows() {
            *self = Plan { may_hold_rows: false, ..Plan::new(self.device, self.assumed) };
            self.lower_roots(roots)?;
        }
        self.check_source();
        Ok(())
    }

    /// Completes the kernel, and hands it over.
    #[inline]
    pub fn finish(&mut self) -> FusedKernel {
        let mut kernel = std::mem::take(&mut self.kernel);
        self.complete(&mut kernel);
        kernel
    }

    #[inline]
    fn complete(&self, kernel: &mut FusedKernel) {
        for (slot, store) in (self.inputs.len()..).zip(&kernel.stores) {
            kernel.accesses[store.access].buffer = Some(slot);
        }
        for (access, &map) in kernel.accesses.iter_mut().zip(&self.access_maps) {
            let map = self.domain.map(map);
            access.offset = map.offset;
            access.strides.extend_from_slice(&map.strides);
        }
        kernel.shape.extend_from_slice(&self.domain.shape);
        kernel.reduced_rank = self.domain.reduced_rank;
        kernel.simplify();
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Arc<Node> {
        &self.nodes[id].node
    }

    /// The nodes whose work the kernel does, inputs first.
    #[inline]
    pub fn fused(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        self.fused.iter().map(|&id| id.into())
    }

    /// The second operand of a region's write, if it is a node that the kernel computes.
    pub fn written_value(&self) -> Option<NodeId> {
        let inputs = self.nodes[*self.outputs.last()?].inputs.as_ref()?;
        inputs.get(1).map(|&id| id.into()).filter(|&id: &NodeId| self.nodes[id].inputs.is_some())
    }
}
