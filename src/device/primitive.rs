//! The seam between the engine and the algorithms that are written by hand.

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
    /// What `explain` calls it.
    fn name(&self) -> &'static str;

    /// Whether the elements of its one result are sums. The host is then given halves as `f32`, and a device is
    /// given an epilogue: elementwise work to do on each sum before it is stored.
    fn adds_up(&self) -> bool {
        false
    }

    /// The input that its first result starts as, if it changes only some elements. That input must be whole. The
    /// result's buffer then has its elements already, and the input itself must not be read.
    fn overwrites(&self) -> Option<usize> {
        None
    }

    /// The indices that its first input is a verdict on, if it is a check.
    fn checks(&self) -> Option<&Bounds> {
        None
    }

    /// Computes the results. On failure, an input that it overwrites must be as it was.
    ///
    /// # Safety
    /// Each input's layout must lie inside initialised memory. Each output must have room for its result, be apart
    /// from the inputs that are read, and be used by nobody else.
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

/// A primitive with what it is applied to. Its results are in row-major order.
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

/// An invocation, with where the buffer of each input and result starts.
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
