//! Schedules and their steps, which running, `explain` and compiling all read.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;

use super::domain::{Domain, MapId};
use super::guards::{Guards, operand_layout};
use crate::device::{Device, PlannedKernel};
use crate::graph::{Graph, NodeId};
use crate::ir::FusedKernel;

/// The steps that store some of a graph's nodes, for any numbers that pass its guards.
pub(crate) struct Schedule {
    pub steps: Vec<Step>,
    /// The nodes that are still pending after the last step.
    pub left_pending: Vec<NodeId>,
    /// Whether it has been run, so that its programs have been asked for.
    pub has_run: AtomicBool,
    /// The guards that belong to no step: the planner's own, and those of discarded drafts.
    pub(super) guards: Vec<Guards>,
}

/// One fused kernel, or one primitive with its epilogue.
pub(crate) struct Step {
    /// A node that is placed on the step's device; with none, that is the host.
    pub(super) place: Option<NodeId>,
    /// The node of each of the kernel's buffers: first those read, then those stored.
    pub inputs: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
    /// The node whose primitive gives the kernel its `Parameter`.
    pub primitive: Option<NodeId>,
    /// The node whose elements the last output starts with, since the step changes only some of them.
    pub base: Option<NodeId>,
    /// The inputs that nothing needs afterwards, so that the last output may take over the buffer of one.
    pub donors: Vec<NodeId>,
    /// For each output, the stored nodes that it is computed from.
    pub sources: Vec<Vec<NodeId>>,
    /// The held nodes that the step computes without storing them.
    pub recomputed: Vec<NodeId>,
    /// The nodes that can be dropped after the step, since neither later steps nor work left pending need them.
    pub releases: Vec<NodeId>,
    pub(super) template: KernelTemplate,
    pub(super) guards: Guards,
}

impl Step {
    #[inline]
    pub fn device(&self, graph: &Graph) -> Device {
        self.place.map_or(Device::host(), |id| graph.node(id).device())
    }

    /// How many buffers its kernel has.
    pub fn buffers(&self) -> usize {
        self.inputs.len() + self.outputs.len()
    }

    /// Whether the step has to copy its base, because the old elements are still needed.
    pub fn copies_base(&self) -> bool {
        self.base.is_some_and(|base| !self.donors.contains(&base))
    }
}

/// Where one of a kernel's scalars comes from.
#[derive(Clone, Copy)]
pub(super) enum ScalarSource {
    /// An index into the graph's [`Scalars`](super::key::Scalars).
    Graph(usize),
    /// The last position in a node.
    Last(NodeId),
    /// From the layout of a node's operand: its offset, and the length and the stride of one of its axes.
    Offset(NodeId, usize),
    Len(NodeId, usize, usize),
    Stride(NodeId, usize, usize),
    /// The real or imaginary part of the single element that a map reaches in a node on the host.
    Element(NodeId, MapId, usize),
}

/// A kernel without its numbers. Until it is bound, each access's offset holds a [`MapId`], and each scalar holds an
/// index into `scalars`.
#[derive(Clone, Default)]
pub(super) struct KernelTemplate {
    pub kernel: FusedKernel,
    pub scalars: Vec<ScalarSource>,
}

/// A kernel's scalar argument that is read from a node on the host. The node may not have been computed yet, so the
/// value is filled in when the step runs.
pub(crate) struct HostElement {
    pub scalar: usize,
    pub node: NodeId,
    pub position: usize,
    pub part: usize,
}

/// A step's kernel for one graph.
pub(crate) struct BoundKernel {
    pub planned: PlannedKernel,
    pub elements: Vec<HostElement>,
}

/// A schedule, with each step's kernel for one graph's numbers.
pub(crate) struct Scheduled {
    pub schedule: Arc<Schedule>,
    pub kernels: Vec<BoundKernel>,
}

impl KernelTemplate {
    /// The kernel over `domain`, with the scalars still to be filled in.
    #[inline]
    pub fn over(&self, domain: &Domain) -> FusedKernel {
        let mut kernel = self.kernel.clone();
        for access in &mut kernel.accesses {
            let map = domain.map(MapId(access.offset));
            (access.offset, access.strides) = (map.offset, SmallVec::from_slice(&map.strides));
        }
        (kernel.shape, kernel.reduced_rank) = (SmallVec::from_slice(&domain.shape), domain.reduced_rank);
        kernel.simplify();
        kernel
    }
}

impl Step {
    #[inline]
    fn bind(&self, graph: &Graph, scalars: &[u64]) -> Option<BoundKernel> {
        let domain = self.guards.check(graph)?;
        let (mut kernel, mut elements) = (self.template.over(&domain), Vec::new());
        let mut bind = |bits: &mut [u64]| {
            for (scalar, bits) in bits.iter_mut().enumerate() {
                *bits = match self.template.scalars[*bits as usize] {
                    ScalarSource::Graph(index) => scalars[index],
                    ScalarSource::Last(node) => graph.node(node).len as u64 - 1,
                    ScalarSource::Offset(node, operand) => operand_layout(graph, node, operand).offset as u64,
                    ScalarSource::Len(node, operand, axis) => {
                        operand_layout(graph, node, operand).shape[axis] as u64
                    }
                    ScalarSource::Stride(node, operand, axis) => {
                        operand_layout(graph, node, operand).strides[axis] as u64
                    }
                    ScalarSource::Element(node, map, part) => {
                        elements.push(HostElement { scalar, node, position: domain.map(map).offset, part });
                        0
                    }
                };
            }
        };
        bind(&mut kernel.code.scalars);
        for reduction in kernel.code.reductions.iter_mut().filter(|it| !it.combine.code.scalars.is_empty()) {
            bind(&mut Arc::make_mut(&mut reduction.combine).code.scalars);
        }
        Some(BoundKernel { planned: kernel.into(), elements })
    }
}

impl Schedule {
    /// Binds the schedule to a graph of the structure that it was planned for. Gives `None` if a guard fails.
    #[inline]
    pub(super) fn bind(self: &Arc<Self>, graph: &Graph, scalars: &[u64]) -> Option<Scheduled> {
        self.guards.iter().try_for_each(|guards| guards.check(graph).map(drop))?;
        let mut kernels = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            kernels.push(step.bind(graph, scalars)?);
        }
        Some(Scheduled { schedule: Arc::clone(self), kernels })
    }
}
