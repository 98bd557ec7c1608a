//! The interface between the engine and the hand-written algorithms.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Bounds;
#[cfg(feature = "opencl")]
use crate::backend::opencl::{Context, DeviceBuffer, Epilogue};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;

/// An algorithm on whole arrays. No input or result is ever empty.
pub(crate) trait Primitive: Send + Sync {
    /// The name that `explain` shows.
    fn name(&self) -> &'static str;

    /// Whether the primitive has a single result whose elements are sums. If so, halves are widened to `f32` before the
    /// host runs it, and a device is given an epilogue: elementwise work to do on each sum before it is stored.
    fn adds_up(&self) -> bool {
        false
    }

    /// For a primitive that changes only some elements of an input, the number of that input. The input must cover its
    /// whole buffer in row-major order. The first result's buffer already holds its elements when the primitive runs,
    /// and the input itself must not be read.
    fn overwrites(&self) -> Option<usize> {
        None
    }

    /// For a check of indices, the bounds that they were checked against. The first input is then the check's status.
    fn checks(&self) -> Option<&Bounds> {
        None
    }

    /// Computes the results. On failure, an input that the primitive overwrites must be unchanged.
    ///
    /// # Safety
    /// Each input's layout must lie inside initialised memory. Each output must have room for its result, must not
    /// overlap an input that is read, and must be used by nobody else.
    unsafe fn run_on_host(&self, call: HostCall<'_>) -> Result<()>;

    /// Like [`run_on_host`](Self::run_on_host), but queues the work on a device.
    ///
    /// # Safety
    /// As for `run_on_host`, and the epilogue's accesses must stay inside their buffers.
    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(&self, call: OpenClCall<'_>) -> Result<()>;
}

/// The type and layout of a primitive's input or result.
#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub dtype: DType,
    pub layout: Layout,
}

/// A primitive with the types and layouts of its inputs and results. The results are in row-major order.
#[derive(Clone)]
pub(crate) struct Invocation {
    pub primitive: Arc<dyn Primitive>,
    pub inputs: Vec<Tensor>,
    pub results: SmallVec<[Tensor; 1]>,
}

impl Invocation {
    /// The type of the first result.
    pub fn dtype(&self) -> DType {
        self.results[0].dtype
    }

    /// The shape of the first result.
    pub fn shape(&self) -> &[usize] {
        &self.results[0].layout.shape
    }

    pub fn len(&self) -> usize {
        self.results[0].layout.len()
    }

    #[cfg(feature = "opencl")]
    pub fn uses_f64(&self) -> bool {
        self.inputs.iter().chain(&self.results).any(|tensor| tensor.dtype.part() == DType::F64)
    }
}

/// An invocation, with a pointer to the start of each input's and each result's buffer.
pub(crate) struct HostCall<'a> {
    pub call: &'a Invocation,
    pub inputs: &'a [*mut u8],
    pub outputs: &'a [*mut u8],
}

/// An invocation, with its buffers on a device.
#[cfg(feature = "opencl")]
pub(crate) struct OpenClCall<'a> {
    pub context: &'a Arc<Context>,
    pub call: &'a Invocation,
    pub inputs: &'a [&'a DeviceBuffer],
    /// Unless the primitive [adds up](Primitive::adds_up), these are just the results' buffers.
    pub outputs: Epilogue<'a>,
}
