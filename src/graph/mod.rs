//! Expressions as a graph of untyped nodes. Nothing here runs work.

mod claim;

/// What `claim` is built on. The model check puts loom's types in their place.
mod sync {
    pub(crate) use std::sync::Arc;
    pub(crate) use std::sync::atomic::{Ordering, fence};

    pub(crate) use parking_lot::{Mutex, MutexGuard};
}

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use claim::{Claim, Holder, Role};

use crate::device::{Buffer, Device, Invocation};
use crate::dtype::{DType, Scalar};
use crate::error::{Error, Result};
use crate::ir::{Function, Snippet};
use crate::layout::Layout;
use crate::op::Op;

/// A flat sequence of elements: stored, still to be computed, or failed.
pub(crate) struct Node {
    pub dtype: DType,
    pub len: usize,
    /// Where it is computed; `None` for generated elements, which are computed where they are used.
    pub place: Option<Device>,
    pub summary: Summary,
    /// How many elements earlier kernels computed from it without storing it.
    pub computed: AtomicUsize,
    /// Emptied once `result` is set. A thread claims the node by holding this lock while it computes.
    pub work: Mutex<Option<Work>>,
    pub result: OnceLock<Result<Buffer, Box<Error>>>,
}

/// What the pending work under a node was like when the node was made. Work that several paths lead
/// to may count several times, and some may have run since, so these are upper bounds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    /// Operations and stored inputs.
    pub weight: usize,
    /// The bytes of the stored inputs, and of the largest one.
    pub retained: usize,
    pub largest: usize,
    /// Whether computing an element again costs more than loading it.
    pub costly: bool,
    pub has_reduction: bool,
    /// Whether it is only a generator or a cast, and so never worth storing.
    pub trivial: bool,
}

#[derive(Clone)]
pub(crate) struct Work {
    pub action: Action,
    pub operands: SmallVec<[Arg; 2]>,
}

#[derive(Clone)]
pub(crate) enum Action {
    Copy,
    Apply(Op),
    /// One result of a function of the operands.
    Call(Arc<Function>, usize),
    /// One output of a user's OpenCL C.
    Snippet(Arc<Snippet>, usize),
    /// The elements of the first operand, a whole node of any length, at the positions that the second gives.
    Gather,
    /// An algorithm on the operands, which are whole nodes of any lengths.
    Primitive(Arc<Invocation>),
    /// The first operand, whole, with the elements in a region replaced by the second.
    Update(Arc<Layout>),
    /// One element for each row of the operands, whose index runs over all rows in turn. Their length is not 0.
    Reduce(Arc<Monoid>, usize),
    /// The running reduction of such rows, which the layout, whose last axis they are, takes to the node's positions.
    Scan(Arc<Monoid>, Arc<Layout>),
}

impl Action {
    /// Whether it decides its kernel's domain and where that stores, so that nothing can use it there.
    pub fn needs_own_kernel(&self) -> bool {
        matches!(self, Action::Primitive(_) | Action::Update(_) | Action::Scan(..))
    }
}

/// How to reduce rows, by way of a state of a few plain numbers.
#[derive(Clone)]
pub(crate) struct Monoid {
    pub identity: Function,
    /// From the operands to a state, from two states to one, and from a state to the result.
    pub lift: Function,
    pub combine: Arc<Function>,
    pub finish: Function,
    pub commutative: bool,
    /// See [`Reduction::is_moments`](crate::ir::Fold::is_moments).
    pub is_moments: bool,
}

/// An input of a node. A layout takes the node's own flat index, as a row-major index of the
/// layout's shape, to a position; no layout means the same position.
#[derive(Clone)]
pub(crate) enum Arg {
    Scalar(Scalar),
    /// The position itself, as an integer.
    Position(DType, Option<Arc<Layout>>),
    Array(Arc<Node>, Option<Arc<Layout>>),
}

impl Work {
    #[inline]
    pub fn new(action: Action, operands: impl IntoIterator<Item = Arg>) -> Work {
        Work { action, operands: operands.into_iter().collect() }
    }

    #[inline]
    pub fn inputs(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.operands.iter().filter_map(|operand| match operand {
            Arg::Array(node, _) => Some(node),
            _ => None,
        })
    }

    /// Its share of [`Summary::weight`]: at least one for each input that it joins to another.
    #[inline]
    pub fn weight(&self) -> usize {
        let joins = self.operands.len().saturating_sub(1).max(1);
        match &self.action {
            Action::Call(function, _) => joins.max(function.code.instrs.len().min(64) / 2),
            // Its state may take buffers of its own, in a kernel that is cut into segments.
            Action::Reduce(monoid, _) | Action::Scan(monoid, _) => joins + monoid.combine.results.len(),
            _ => joins,
        }
    }

    #[inline]
    fn is_costly(&self) -> bool {
        match &self.action {
            Action::Copy | Action::Gather => false,
            Action::Apply(op) => op.is_costly(),
            Action::Call(function, _) => function.is_costly(),
            Action::Snippet(..)
            | Action::Primitive(_)
            | Action::Update(_)
            | Action::Reduce(..)
            | Action::Scan(..) => true,
        }
    }
}

impl Node {
    #[inline]
    fn new(dtype: DType, len: usize, place: Option<Device>, summary: Summary, work: Option<Work>) -> Node {
        Node {
            dtype,
            len,
            place,
            summary,
            computed: AtomicUsize::new(0),
            work: Mutex::new(work),
            result: OnceLock::new(),
        }
    }

    pub fn stored(dtype: DType, buffer: Buffer) -> Node {
        let node =
            Node::new(dtype, buffer.bytes() / dtype.size(), Some(buffer.device()), Summary::default(), None);
        Node { result: Ok(buffer).into(), ..node }
    }

    pub fn failed(dtype: DType, len: usize, place: Option<Device>, error: Error) -> Node {
        Node { result: Err(Box::new(error)).into(), ..Node::new(dtype, len, place, Summary::default(), None) }
    }

    /// A node for `work`, placed on the device among its inputs, or else at `place`. It has failed
    /// already if an input has, or if the inputs are on two devices.
    #[inline(always)]
    pub fn pending(dtype: DType, len: usize, mut place: Option<Device>, work: Work) -> Node {
        let mut summary = Summary {
            weight: work.weight(),
            costly: work.is_costly(),
            has_reduction: matches!(work.action, Action::Reduce(..)),
            trivial: true,
            ..Summary::default()
        };
        let mut failure = None;
        for input in work.inputs() {
            let below = match input.result.get() {
                None => input.summary,
                Some(result) => {
                    failure = failure.or_else(|| result.as_ref().err().map(|error| (**error).clone()));
                    let bytes = result.as_ref().map_or(0, Buffer::bytes);
                    Summary {
                        weight: 1,
                        retained: bytes,
                        largest: bytes,
                        trivial: true,
                        ..Summary::default()
                    }
                }
            };
            summary.weight += below.weight;
            summary.retained = summary.retained.saturating_add(below.retained);
            summary.largest = summary.largest.max(below.largest);
            summary.has_reduction |= below.has_reduction && !work.action.needs_own_kernel();
            summary.costly |= below.costly;
            summary.trivial &=
                below.trivial && below.weight <= 16 && matches!(work.action, Action::Apply(Op::Cast));
            match (&place, &input.place) {
                (Some(left), Some(right)) if !left.is_host() && !right.is_host() && left != right => {
                    failure = failure
                        .or(Some(Error::DeviceMismatch { left: left.to_string(), right: right.to_string() }));
                }
                (Some(device), _) if !device.is_host() => {}
                (_, Some(device)) => place = Some(device.clone()),
                (_, None) => {}
            }
        }
        match failure {
            Some(error) => Node::failed(dtype, len, place, error),
            None => Node::new(dtype, len, place, summary, Some(work)),
        }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.result.get().is_none()
    }

    /// The elements, or `None` while they are pending.
    #[inline]
    pub fn buffer(&self) -> Result<Option<&Buffer>> {
        self.result.get().map(|result| result.as_ref().map_err(|error| (**error).clone())).transpose()
    }

    /// The elements, if they are stored and only this handle reaches them, so that they can be overwritten
    /// with elements of type `dtype`. Nobody else may be able to clone the handle.
    #[inline]
    pub fn exclusive_buffer(self: &Arc<Node>, dtype: DType) -> Option<&Buffer> {
        if Arc::strong_count(self) > 1 {
            return None;
        }
        // The node comes first: until its last other holder has gone, that could still share the buffer.
        sync::fence(sync::Ordering::Acquire);
        self.result.get()?.as_ref().ok().filter(|buffer| buffer.is_writable_as(dtype))
    }

    /// A copy of the pending work. If another thread is running it, waits and gives `None`.
    #[inline]
    pub fn pending_work(&self) -> Option<Work> {
        if self.is_pending() { self.work.lock().clone() } else { None }
    }

    pub fn device(&self) -> Device {
        self.place.clone().unwrap_or(Device::host())
    }
}

impl claim::Claimable for Node {
    type Work = Work;

    #[inline]
    fn work(&self) -> &Mutex<Option<Work>> {
        &self.work
    }

    #[inline]
    fn inputs(work: &Work) -> impl Iterator<Item = &Arc<Node>> {
        work.inputs()
    }
}

/// An array without its element type.
#[derive(Clone)]
pub(crate) struct View {
    pub node: Arc<Node>,
    pub layout: Layout,
}

impl View {
    /// All of `node`, in row-major order.
    #[inline]
    pub fn whole(node: Arc<Node>, shape: &[usize]) -> View {
        View { node, layout: Layout::standard(shape) }
    }

    pub fn with(&self, layout: Layout) -> View {
        View { node: Arc::clone(&self.node), layout }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.layout.is_whole(self.node.len)
    }

    /// This view as the input of a node of the same shape.
    #[inline(always)]
    pub fn operand(&self) -> Arg {
        Arg::Array(Arc::clone(&self.node), (!self.is_whole()).then(|| Arc::new(self.layout.clone())))
    }

    /// This view as the input of a node of shape `shape`.
    #[inline]
    pub fn broadcast_operand(&self, operation: &'static str, shape: &[usize]) -> Result<Arg> {
        if self.shape().iter().eq(shape) {
            Ok(self.operand())
        } else {
            Ok(self.with(self.layout.broadcast(operation, shape)?).operand())
        }
    }
}
