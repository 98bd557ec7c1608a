//! Turns nodes into code, deciding for each whether it fuses or must be stored first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::domain::{Domain, MapId};
use super::{NodeId, Plan, Visit};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Action, Arg, Node, Work};
use crate::ir::{Access, Call, Kind, Store, Value};
use crate::layout::{Layout, Strides};

/// Below this many elements a second launch costs more than repeating any work.
const MIN_WORTH_STORING: usize = 1 << 16;
/// The weight of cheap work that is fused under each view of it: a few operations on stored arrays.
const MAX_DUPLICATED: usize = 4;

impl Plan<'_> {
    #[inline]
    pub(super) fn lower_roots(&mut self, roots: &[Arc<Node>]) -> Result<()> {
        if roots[0].len > 1 {
            self.domain = Domain::new(roots[0].len);
        }
        for root in roots {
            let id = self.meet(Arc::clone(root));
            let (value, map) = match (self.known(id, Domain::FLAT), root.pending_work()) {
                (_, None) => continue,
                (_, Some(Work { action: Action::Update(region), operands })) => {
                    self.update(id, &region, operands)?
                }
                (_, Some(Work { action: Action::Scan(monoid, target), operands })) => {
                    self.scan(id, &monoid, &target, operands)?
                }
                (_, Some(Work { action: Action::Primitive(call), operands })) => {
                    (self.take_source(id, call, operands)?, Domain::FLAT)
                }
                (Some(value), _) => (value, Domain::FLAT),
                (None, Some(work)) => (self.fuse(id, work, Domain::FLAT)?, Domain::FLAT),
            };
            self.store(id, value, map);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn meet(&mut self, node: Arc<Node>) -> NodeId {
        self.nodes.iter().position(|visit| Arc::ptr_eq(&visit.node, &node)).unwrap_or_else(|| {
            self.nodes.push(Visit { node, inputs: None });
            self.nodes.len() - 1
        })
    }

    #[inline]
    fn known(&self, id: NodeId, map: MapId) -> Option<Value> {
        self.values.iter().find(|known| known.0 == id as u16 && known.1 == map).map(|known| known.2)
    }

    #[inline]
    pub(super) fn access(&mut self, buffer: Option<usize>, dtype: DType, map: MapId) -> usize {
        self.kernel.accesses.push(Access::new(buffer, dtype, 0, Strides::new()));
        self.access_maps.push(map);
        self.access_maps.len() - 1
    }

    #[inline]
    pub(super) fn store(&mut self, id: NodeId, value: Value, map: MapId) {
        let access = self.access(None, self.node(id).dtype, map);
        self.kernel.stores.push(Store { access, value });
        self.outputs.push(id);
    }

    /// Asks for a node to be stored first, and gives a stand-in so that planning can find the others.
    #[cold]
    pub(super) fn block(&mut self, id: NodeId) -> Value {
        let node = Arc::clone(self.node(id));
        let value = self.kernel.code.push(node.dtype, Kind::Constant(0));
        if !self.blockers.iter().any(|known| Arc::ptr_eq(known, &node)) {
            self.blockers.push(node);
        }
        value
    }

    pub(super) fn is_assumed(&self, node: &Arc<Node>) -> bool {
        self.assumed.iter().any(|assumed| Arc::ptr_eq(assumed, node))
    }

    /// The value of a node at the position that `map` gives.
    #[inline]
    fn value(&mut self, id: NodeId, map: MapId) -> Result<Value> {
        let node = self.node(id);
        if node.summary.has_reduction
            && node.is_pending()
            && !self.is_assumed(node)
            && self.must_store_reduced(map)
        {
            return Ok(self.block(id));
        }
        if let Some(value) = self.known(id, map) {
            return Ok(value);
        }
        let node = self.node(id);
        match if self.is_assumed(node) { None } else { node.pending_work() } {
            None => self.load(id, map),
            Some(Work { action: Action::Primitive(call), operands })
                if self.may_be_source(id, &call, map) =>
            {
                self.take_source(id, call, operands)
            }
            Some(work) if self.must_store(id, &work, map) => Ok(self.block(id)),
            Some(work) => self.fuse(id, work, map),
        }
    }

    #[inline]
    fn must_store(&self, id: NodeId, work: &Work, map: MapId) -> bool {
        let Visit { node, inputs } = &self.nodes[id];
        if work.action.needs_own_kernel() || node.place.as_ref().is_some_and(|place| place != self.device) {
            return true;
        }
        if node.summary.costly && self.domain.len() >= MIN_WORTH_STORING && self.domain.repeats(map) {
            return true;
        }
        // Fusing anything through two maps would double the code at every step of a stencil loop.
        let is_slight = node.summary.weight <= MAX_DUPLICATED && !node.summary.costly;
        let is_reused = (inputs.is_some() && !is_slight && self.repeating == 0)
            || node.computed.load(Relaxed) >= node.len;
        is_reused && !node.summary.trivial
    }

    #[inline]
    fn load(&mut self, id: NodeId, map: MapId) -> Result<Value> {
        let node = &self.nodes[id].node;
        let (dtype, buffer, walk) = (node.dtype, node.buffer()?, self.domain.map(map));
        let is_argument = !self.device.is_host() && walk.strides.iter().all(|&stride| stride == 0);
        let value = match buffer.filter(|buffer| is_argument && buffer.on_host().is_some()) {
            Some(buffer) => self.kernel.code.scalar(buffer.element(dtype, walk.offset)?),
            None => {
                let slot = self.input_slot(id);
                let access = self.access(Some(slot), dtype, map);
                self.kernel.code.push(dtype, Kind::Load(access as u32))
            }
        };
        self.values.push((id as u16, map, value));
        Ok(value)
    }

    /// The place of a stored node among the kernel's buffers.
    #[inline]
    pub(super) fn input_slot(&mut self, id: NodeId) -> usize {
        self.inputs.iter().position(|&input| input == id).unwrap_or_else(|| {
            self.inputs.push(id);
            self.inputs.len() - 1
        })
    }

    fn fuse(&mut self, id: NodeId, Work { action, operands }: Work, map: MapId) -> Result<Value> {
        let value = match action {
            Action::Reduce(monoid, axis_len) => self.reduce(id, &monoid, axis_len, operands, map)?,
            Action::Gather => self.gather(id, operands, map)?,
            _ => match self.operands(id, operands, map)? {
                Some(args) => self.compute(id, action, &args),
                None => return Ok(self.block(id)),
            },
        };
        self.values.push((id as u16, map, value));
        Ok(value)
    }

    /// Adds the code of an elementwise node.
    #[inline]
    pub(super) fn compute(&mut self, id: NodeId, action: Action, args: &[Value]) -> Value {
        let (dtype, code) = (self.nodes[id].node.dtype, &mut self.kernel.code);
        match action {
            Action::Copy => args[0],
            Action::Apply(op) => code.apply(op, dtype, args),
            Action::Call(function, result) => code.inline(&function, args)[result],
            Action::Snippet(snippet, part) => code.output(Call { snippet, args: args.to_vec() }, part),
            _ => unreachable!("the others are planned in their own ways"),
        }
    }

    /// Notes that the kernel does a node's work, from these inputs.
    #[inline]
    pub(super) fn record(&mut self, id: NodeId, inputs: SmallVec<[u16; 4]>) {
        if self.nodes[id].inputs.replace(inputs).is_none() {
            self.fused.push(id as u16);
        }
    }

    /// The values of a node's operands, unless one of their views cannot be followed from `map`.
    #[inline]
    pub(super) fn operands(
        &mut self,
        id: NodeId,
        operands: SmallVec<[Arg; 2]>,
        map: MapId,
    ) -> Result<Option<SmallVec<[Value; 4]>>> {
        // All maps come first, since going down one operand may split the domain against another.
        let mut maps: SmallVec<[MapId; 4]> = SmallVec::new();
        for operand in &operands {
            let composed = match operand {
                Arg::Array(_, Some(layout)) | Arg::Position(_, Some(layout)) => {
                    self.domain.compose(map, layout)
                }
                _ => Some(map),
            };
            let Some(composed) = composed else { return Ok(None) };
            maps.push(composed);
        }
        let (mut args, mut inputs) = (SmallVec::new(), SmallVec::new());
        for (operand, map) in operands.into_iter().zip(maps) {
            args.push(match operand {
                Arg::Scalar(scalar) => self.kernel.code.scalar(scalar),
                Arg::Position(dtype, _) => {
                    let access = self.access(None, dtype, map);
                    self.kernel.code.push(dtype, Kind::Load(access as u32))
                }
                Arg::Array(node, _) => {
                    let input = self.meet(node);
                    inputs.push(input as u16);
                    self.value(input, map)?
                }
            });
        }
        self.record(id, inputs);
        Ok(Some(args))
    }

    /// Plans a write to a region as a kernel over that region alone.
    fn update(
        &mut self,
        id: NodeId,
        region: &Layout,
        mut operands: SmallVec<[Arg; 2]>,
    ) -> Result<(Value, MapId)> {
        self.domain = Domain::new(region.len());
        let target =
            self.domain.compose(Domain::FLAT, region).expect("a flat domain splits to fit any layout");
        let Arg::Array(base, None) = operands.remove(0) else { unreachable!("the base is a whole node") };
        let base = self.meet(base);
        self.base = Some(base);
        if self.node(base).buffer()?.is_none() && !self.is_assumed(self.node(base)) {
            return Ok((self.block(base), target));
        }
        let value = self.operands(id, operands, Domain::FLAT)?.expect("the value has no layout")[0];
        let inputs = self.nodes[id].inputs.get_or_insert_default();
        inputs.insert(0, base as u16);

        // The value may not read what the kernel overwrites, except each element its own.
        let (low, high) = region.span();
        let is_hazard = |&(node, map, _): &(u16, MapId, Value)| {
            let (first, last) = self.domain.layout(map).span();
            node == base as u16 && map != target && first <= high && low <= last
        };
        if self.values.iter().any(is_hazard) || self.gathered.iter().any(|gathered| gathered.0 == base) {
            self.block(self.nodes[id].inputs.as_ref().expect("just set")[1].into());
        }
        Ok((value, target))
    }
}
