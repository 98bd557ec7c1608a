//! The structure of a graph, which is the key of the schedule cache. It has all that planning may look at without
//! asking the oracle.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::device::Device;
use crate::graph::{Action, Arg, Graph, Node, Work};
use crate::ir::Function;
use crate::layout::Layout;

/// What a schedule is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Goal {
    /// Storing the roots.
    Roots,
    /// Storing only what would have to be stored before the one root could be.
    Prerequisites,
    /// Storing the input of the one root that has the most work under it.
    Cut,
}

/// A graph's whole structure and not only its hash, so that a collision cannot give the wrong schedule.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct GraphKey {
    hash: u64,
    words: Vec<u32>,
}

impl Hash for GraphKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// A `Hasher` that records its input instead of mixing it, so that `Hash` implementations can write the key.
struct Recorder(Vec<u32>);

impl Hasher for Recorder {
    fn write(&mut self, bytes: &[u8]) {
        self.0.push(bytes.len() as u32);
        self.0
            .extend(bytes.chunks(4).map(|word| word.iter().fold(0, |all, &byte| all << 8 | u32::from(byte))));
    }

    #[inline]
    fn write_u8(&mut self, number: u8) {
        self.0.push(number.into());
    }

    #[inline]
    fn write_u32(&mut self, number: u32) {
        self.0.push(number);
    }

    /// 32 bits are enough, since these are only enum discriminants and counts of nodes, operands and the like.
    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.0.push(number as u32);
    }

    fn finish(&self) -> u64 {
        FxBuildHasher.hash_one(&self.0)
    }
}

/// Whether earlier kernels have recomputed at least as many elements as the node has, so that it is now worth storing.
#[inline]
pub(crate) fn is_overused(node: &Node) -> bool {
    node.computed.load(Relaxed) >= node.len
}

/// The traced functions of an action.
#[inline]
pub(super) fn functions(action: &Action) -> SmallVec<[&Function; 4]> {
    match action {
        Action::Call(function, _) => [&**function].into_iter().collect(),
        Action::Reduce(monoid, _) | Action::Scan(monoid, _) => {
            [&monoid.identity, &monoid.lift, &monoid.combine, &monoid.finish].into()
        }
        _ => SmallVec::new(),
    }
}

/// The bits of all scalars in a graph's work. For each node, the scalar operands come first, and then the scalars of
/// its functions.
pub(super) type Scalars = SmallVec<[u64; 16]>;

/// All that a graph's kernels depend on besides its structure.
#[derive(PartialEq)]
pub(super) struct Numbers {
    pub scalars: Scalars,
    /// The lengths of nodes and of reductions, and each layout's offset, shape and strides.
    sizes: Vec<usize>,
}

impl Numbers {
    #[inline]
    fn add_layout(&mut self, layout: &Layout) {
        self.sizes.extend([layout.offset, layout.rank()]);
        layout.axes().for_each(|(len, stride)| self.sizes.extend([len, stride as usize]));
    }
}

/// A graph's structure and numbers, collected in one pass.
pub(super) struct Description {
    pub key: GraphKey,
    pub numbers: Numbers,
    /// For each node, whether it [is overused](is_overused). That can change at any time, so it is read once.
    pub overused: SmallVec<[bool; 32]>,
}

impl Description {
    #[inline]
    pub fn of(graph: &Graph, goal: Goal) -> Description {
        let mut key = Recorder(Vec::with_capacity(8 * graph.count() + 64));
        let mut numbers = Numbers { scalars: Scalars::new(), sizes: Vec::with_capacity(8 * graph.count()) };
        let mut overused = SmallVec::new();
        (goal, graph.roots, graph.count()).hash(&mut key);
        for id in 0..graph.count() {
            let (node, work) = (graph.node(id), graph.work(id));
            numbers.sizes.push(node.len);
            overused.push(work.is_some() && is_overused(node));
            let is_on_host =
                work.is_none() && matches!(node.buffer(), Ok(Some(buffer)) if buffer.on_host().is_some());
            let flags = [work.is_some(), graph.is_held(id), overused[id], is_on_host];
            key.write_u32(
                flags.into_iter().fold(node.dtype as u32, |word, flag| word << 1 | u32::from(flag)),
            );
            if let Some(work) = work {
                key.write_u32(node.place.as_ref().map_or(0, |place| 1 + Device::number(place)));
                record(work, &mut key, &mut numbers);
                graph.inputs(id).iter().for_each(|&input| key.write_usize(input));
            }
        }
        graph.pending.iter().for_each(|&id| key.write_usize(id));
        Description { key: GraphKey { hash: key.finish(), words: key.0 }, numbers, overused }
    }
}

#[inline]
fn record(Work { action, operands }: &Work, key: &mut Recorder, numbers: &mut Numbers) {
    (std::mem::discriminant(action), operands.len()).hash(key);
    for operand in operands {
        if let Arg::Array(_, Some(layout)) | Arg::Position(_, Some(layout)) = operand {
            numbers.add_layout(layout);
        }
        key.write_u32(match operand {
            Arg::Array(_, layout) => layout.is_some().into(),
            Arg::Position(dtype, layout) => (*dtype as u32) << 3 | 2 | u32::from(layout.is_some()),
            Arg::Scalar(scalar) => {
                numbers.scalars.extend_from_slice(&scalar.parts);
                (scalar.dtype as u32) << 3 | 4
            }
        });
    }
    match action {
        Action::Update(layout) | Action::Scan(_, layout) => numbers.add_layout(layout),
        Action::Reduce(_, len) => numbers.sizes.push(*len),
        _ => {}
    }
    match action {
        Action::Copy | Action::Gather | Action::Update(_) | Action::Result(..) => return,
        Action::Apply(op) => return op.hash(key),
        Action::Call(_, result) => result.hash(key),
        Action::Snippet(snippet, part) => (snippet, part).hash(key),
        Action::Reduce(monoid, _) | Action::Scan(monoid, _) => {
            (monoid.commutative, monoid.shortcut).hash(key)
        }
        Action::Primitive(work) => {
            let primitive = &work.call.primitive;
            (primitive.adds_up(), primitive.overwrites(), work.call.results.len()).hash(key);
        }
    }
    for function in functions(action) {
        (function, function.code.scalars.len()).hash(key);
        numbers.scalars.extend_from_slice(&function.code.scalars);
    }
}

/// How many entries of the graph's [`Scalars`] belong to `work`. A scalar operand takes two, in case it is complex.
pub(super) fn scalar_count(work: &Work) -> usize {
    let in_functions: usize =
        functions(&work.action).iter().map(|function| function.code.scalars.len()).sum();
    2 * work.operands.iter().filter(|operand| matches!(operand, Arg::Scalar(_))).count() + in_functions
}
