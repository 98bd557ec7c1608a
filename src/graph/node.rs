//! The graph's nodes, and the pending work that computes them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::claim::Claimable;
use super::weak::WeakList;
use crate::device::{Buffer, Device, Invocation};
use crate::dtype::{DType, Scalar};
use crate::error::{Error, Result};
use crate::ir::{Function, Shortcut, Snippet};
use crate::layout::Layout;
use crate::op::Op;

/// The most instructions of a traced function that count towards its weight, so that a long one still fits a kernel.
const MAX_WEIGHED_INSTRS: usize = 64;

/// A flat sequence of elements: stored, still to be computed, or failed.
pub(crate) struct Node {
    pub dtype: DType,
    pub len: usize,
    /// The device that computes the node. `None` for generated elements, which are computed wherever they are used.
    pub place: Option<Device>,
    /// Increases with each pending node that is made, and so gives the order in which nodes are locked.
    serial: u64,
    pub summary: Summary,
    /// The [weight](Work::weight) of its own work.
    pub weight: u32,
    /// How many elements earlier kernels have computed from this node without storing it.
    pub computed: AtomicUsize,
    /// Emptied once `result` is set. A thread holds this lock while it computes the node; see `claim`.
    pub work: Mutex<Option<Work>>,
    pub result: OnceLock<Result<Buffer, Box<Error>>>,
    /// For a large node, the nodes that read it, listed once for each operand; see `readers`.
    pub(super) readers: Mutex<WeakList<Node>>,
}

/// The size of the pending work under a node, as of when the node was made. Work that several paths lead to may count
/// several times, and some may have run since, so these are upper bounds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    /// The number of operations and stored inputs.
    pub weight: usize,
    /// The total bytes of the inputs that are stored or will have to be, and the bytes of the largest one.
    pub retained: usize,
    pub largest: usize,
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
    /// The elements of the first operand, which is a whole node of any length, at the positions that the second gives.
    Gather,
    /// The first result of an algorithm on the operands, which are whole nodes of any lengths.
    Primitive(Arc<PrimitiveWork>),
    /// A result of a primitive other than its first. The only operand is the node of the first result.
    Result(Arc<PrimitiveWork>, usize),
    /// The first operand, whole, with the elements in a region replaced by the second.
    Update(Arc<Layout>),
    /// Reduces each row of the operands to one element. The rows follow each other in the operands' flat index, and
    /// have the given length, which is not 0.
    Reduce(Arc<Monoid>, usize),
    /// The running reduction along each row of the operands. The layout maps the operands' index to the node's
    /// positions, and its last axis runs along a row.
    Scan(Arc<Monoid>, Arc<Layout>),
}

impl Action {
    /// Whether the action determines its kernel's domain and stores, so that it cannot be fused like elementwise work.
    pub fn needs_own_kernel(&self) -> bool {
        matches!(self, Action::Primitive(_) | Action::Result(..) | Action::Update(_) | Action::Scan(..))
    }
}

/// A primitive's invocation, which the nodes of all its results share.
pub(crate) struct PrimitiveWork {
    pub call: Invocation,
    /// Holds each result after the first, from when it is computed until its node takes it.
    pub waiting: Mutex<Vec<Option<Buffer>>>,
}

/// A reduction, as functions on a state of a few scalars.
#[derive(Clone)]
pub(crate) struct Monoid {
    pub identity: Function,
    /// `lift` maps the operands to a state, `combine` merges two states, and `finish` maps a state to the result.
    pub lift: Function,
    pub combine: Arc<Function>,
    pub finish: Function,
    pub commutative: bool,
    pub shortcut: Option<Shortcut>,
}

/// An operand of a node. A layout reads the node's own flat index as a row-major index into the layout's shape, and
/// maps it to a position. Without a layout, the position is the flat index.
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

    /// This work's share of [`Summary::weight`](super::Summary::weight). It is at least 1, and at least 1 for each
    /// operand after the first.
    #[inline]
    pub fn weight(&self) -> usize {
        let joins = self.operands.len().saturating_sub(1).max(1);
        match &self.action {
            Action::Call(function, _) => joins.max(function.code.instrs.len().min(MAX_WEIGHED_INSTRS) / 2),
            // Each part of the state may need a buffer of its own, if the kernel's rows are cut into segments.
            Action::Reduce(monoid, _) | Action::Scan(monoid, _) => joins + monoid.combine.results.len(),
            _ => joins,
        }
    }

    #[inline]
    pub fn is_costly(&self) -> bool {
        match &self.action {
            Action::Copy | Action::Gather => false,
            Action::Apply(op) => op.is_costly(),
            Action::Call(function, _) => function.is_costly(),
            Action::Snippet(..)
            | Action::Primitive(_)
            | Action::Result(..)
            | Action::Update(_)
            | Action::Reduce(..)
            | Action::Scan(..) => true,
        }
    }
}

impl Node {
    #[inline]
    fn new(dtype: DType, len: usize, place: Option<Device>) -> Node {
        let (summary, computed, work, result, readers) = Default::default();
        Node { dtype, len, place, serial: 0, summary, weight: 1, computed, work, result, readers }
    }

    pub fn stored(dtype: DType, buffer: Buffer) -> Node {
        let node = Node::new(dtype, buffer.bytes() / dtype.size(), Some(buffer.device()));
        Node { result: Ok(buffer).into(), ..node }
    }

    pub fn failed(dtype: DType, len: usize, place: Option<Device>, error: Error) -> Node {
        Node { result: Err(Box::new(error)).into(), ..Node::new(dtype, len, place) }
    }

    /// A node for `work`. It is placed on the OpenCL device of its inputs if they have one, and otherwise at `place`.
    /// It has failed already if an input has, or if the inputs are on two such devices.
    #[inline(always)]
    pub fn pending(dtype: DType, len: usize, mut place: Option<Device>, work: Work) -> Node {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let weight = work.weight();
        let (mut summary, mut failure) = (Summary { weight, ..Summary::default() }, None);
        for input in work.inputs() {
            let below = match input.result.get() {
                None => input.summary,
                Some(Ok(_)) => Summary { weight: 1, retained: input.bytes(), largest: input.bytes() },
                Some(Err(error)) => {
                    failure.get_or_insert_with(|| (**error).clone());
                    Summary::default()
                }
            };
            summary.weight += below.weight;
            summary.retained = summary.retained.saturating_add(below.retained);
            summary.largest = summary.largest.max(below.largest);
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
        if let Some(error) = failure {
            return Node::failed(dtype, len, place, error);
        }
        if work.action.needs_own_kernel() {
            let bytes = len.saturating_mul(dtype.size());
            (summary.retained, summary.largest) = (summary.retained.max(bytes), summary.largest.max(bytes));
        }
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let work = Mutex::new(Some(work));
        Node { serial, summary, weight: weight as u32, work, ..Node::new(dtype, len, place) }
    }

    /// The bytes that its elements take, once they are stored.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.len.saturating_mul(self.dtype.size())
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.result.get().is_none()
    }

    /// Whether it is pending work that needs no buffer, such as `zeros` or a function of a `range`.
    #[inline]
    pub fn is_generated(&self) -> bool {
        self.is_pending() && self.summary.largest == 0
    }

    /// The elements, or `None` while they are pending.
    #[inline]
    pub fn buffer(&self) -> Result<Option<&Buffer>> {
        self.result.get().map(|result| result.as_ref().map_err(|error| (**error).clone())).transpose()
    }

    /// The node's buffer, if the node is stored and only this handle reaches it, so that it can be overwritten with
    /// elements of type `dtype`. The caller must ensure that no other thread can clone the handle.
    #[inline]
    pub fn exclusive_buffer(self: &Arc<Node>, dtype: DType) -> Option<&Buffer> {
        if Arc::strong_count(self) > 1 {
            return None;
        }
        // The node's reference count is read before the buffer's, since another holder of the node could share the
        // buffer right up to when it drops its handle.
        fence(Ordering::Acquire);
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

impl Claimable for Node {
    type Work = Work;

    #[inline]
    fn work(&self) -> &Mutex<Option<Work>> {
        &self.work
    }

    #[inline]
    fn inputs(work: &Work) -> impl Iterator<Item = &Arc<Node>> {
        work.inputs()
    }

    #[inline]
    fn serial(&self) -> Option<u64> {
        self.is_pending().then_some(self.serial)
    }
}
