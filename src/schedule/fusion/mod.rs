//! Fuses pending work into one kernel.
//!
//! It starts at the nodes wanted and pushes an index map down through their pending inputs, writing code on the
//! way back up. A node that cannot be fused is loaded instead, and so has to be stored first.

mod elementwise;
mod gather;
mod primitives;
mod reductions;
mod writes;

use rustc_hash::FxHashMap;

use super::domain::{Domain, MapId};
use super::guards::Oracle;
use super::state::Structure;
use super::step::{KernelTemplate, ScalarSource};
use crate::device::Device;
use crate::dtype::DType;
use crate::graph::{Action, NodeId};
use crate::ir::{Access, FusedKernel, Store, Value};

/// A kernel, with the nodes that it reads, computes and stores.
#[derive(Default)]
pub(super) struct Draft {
    /// The node of each of the kernel's buffers: first those read, then those stored.
    pub inputs: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
    /// The nodes whose work it does, inputs first.
    pub fused: Vec<NodeId>,
    /// The pending nodes that must be stored before it can run, inputs first.
    pub prerequisites: Vec<NodeId>,
    /// See the fields of [`Step`](super::Step).
    pub primitive: Option<NodeId>,
    pub base: Option<NodeId>,
    /// Whether the domain was shaped for work that then could not be fused, so that the draft must be redone.
    pub is_misshapen: bool,
    /// The value of each node under each map that reached it.
    values: FxHashMap<(NodeId, MapId), Value>,
    /// The reductions that run along the domain's reduction axes: each one's node, the map to store it by, and its
    /// value.
    reductions: Vec<(NodeId, MapId, Value)>,
    template: KernelTemplate,
}

impl Draft {
    fn access(&mut self, buffer: Option<usize>, dtype: DType, map: MapId) -> usize {
        self.template.kernel.accesses.push(Access::new(buffer, dtype, map.0, Default::default()));
        self.template.kernel.accesses.len() - 1
    }

    /// The bits that stand for a scalar until the kernel is bound.
    fn placeholder(&mut self, source: ScalarSource) -> u64 {
        self.template.scalars.push(source);
        self.template.scalars.len() as u64 - 1
    }

    fn kernel(&mut self) -> &mut FusedKernel {
        &mut self.template.kernel
    }

    /// The nodes that the kernel reduces along its domain's reduction axes.
    pub fn reductions(&self) -> impl Iterator<Item = NodeId> {
        self.reductions.iter().map(|reduction| reduction.0)
    }

    /// The map and the value with which a fused node could be stored as a further output. That is possible for a
    /// reduction that the kernel needs, and, except in a write or a scan, for any node that is computed at the flat
    /// index. The kernel may need only the start of such a node, so `is_whole` must say that it is as long as the
    /// outputs.
    pub fn extra_store(&self, id: NodeId, is_whole: impl FnOnce() -> bool) -> Option<(MapId, Value)> {
        let kernel = &self.template.kernel;
        let joined = self.reductions.iter().find(|reduction| reduction.0 == id);
        let (map, value) = match joined {
            Some(&(_, map, value)) => (map, value),
            None if self.base.is_some() || kernel.is_scan() => return None,
            None => (Domain::FLAT, *self.values.get(&(id, Domain::FLAT))?),
        };
        // A value that a closure ignores is dead code, and was left out when the kernel was checked to fit.
        let is_needed = kernel.code.needed_by(kernel.stores.iter().map(|store| store.value))[value.index()];
        (is_needed && (joined.is_some() || is_whole())).then_some((map, value))
    }

    /// Adds an output before the others, so that the one that may overwrite an input stays last.
    pub fn store_first(&mut self, id: NodeId, dtype: DType, (map, value): (MapId, Value)) {
        let access = self.access(None, dtype, map);
        self.kernel().stores.insert(0, Store { access, value });
        self.outputs.insert(0, id);
    }

    /// The finished kernel.
    pub fn template(&self) -> KernelTemplate {
        let mut template = self.template.clone();
        for (slot, store) in (self.inputs.len()..).zip(&self.template.kernel.stores) {
            template.kernel.accesses[store.access].buffer = Some(slot);
        }
        template.kernel.remove_dead_code();
        template
    }
}

/// A [`Draft`] that is being written.
struct Fuser<'a, 'g> {
    structure: &'a Structure<'g>,
    oracle: &'a mut Oracle<'g>,
    device: &'a Device,
    draft: Draft,
    /// The value of each node at each computed position.
    gathered: FxHashMap<(NodeId, Value), Value>,
    /// The current depth of nesting in reductions along the domain's axes, in unrolled reductions, and in steps of
    /// unrolled reductions other than their first.
    reducing: usize,
    unrolling: usize,
    repeating: usize,
    /// A kernel *holds rows* if it uses a row's elements again after reducing them. These say whether that is allowed,
    /// whether it was tried, and whether it failed.
    may_hold_rows: bool,
    tried_holding: bool,
    holding_failed: bool,
}

/// One kernel for pending `roots` of one length. Gives `None` only if `may_hold_rows` is set and holding rows turned
/// out not to work.
pub(super) fn fuse<'g>(
    structure: &Structure<'g>,
    oracle: &mut Oracle<'g>,
    device: &Device,
    roots: &[NodeId],
    may_hold_rows: bool,
) -> Option<Draft> {
    let mut fuser = Fuser {
        structure,
        oracle,
        device,
        draft: Draft::default(),
        gathered: FxHashMap::default(),
        reducing: 0,
        unrolling: 0,
        repeating: 0,
        may_hold_rows,
        tried_holding: false,
        holding_failed: false,
    };
    let first = roots[0];
    fuser.oracle.ask(move |domain, graph| *domain = Domain::new(graph.node(first).len));
    roots.iter().for_each(|&root| fuser.root(root));
    fuser.check_epilogue();
    (!fuser.cannot_hold_rows()).then_some(fuser.draft)
}

impl Fuser<'_, '_> {
    fn root(&mut self, id: NodeId) {
        let work = self.structure.work(id).expect("a root is pending");
        let (value, map) = match &work.action {
            Action::Update(_) => self.update(id),
            Action::Scan(monoid, _) => self.scan(id, monoid),
            Action::Primitive(_) => (self.primitive(id), Domain::FLAT),
            Action::Result(..) => (self.later_result(id), Domain::FLAT),
            _ => match self.draft.values.get(&(id, Domain::FLAT)) {
                Some(&value) => (value, Domain::FLAT),
                None => (self.compute(id, work, Domain::FLAT), Domain::FLAT),
            },
        };
        let access = self.draft.access(None, self.structure.dtype(id), map);
        self.draft.kernel().stores.push(Store { access, value });
        self.draft.outputs.push(id);
    }
}
