//! What a buffer consists of: its memory, its copies on other devices, and its open checks.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Device;
use crate::backend::host::HostBuffer;
#[cfg(feature = "opencl")]
use crate::backend::opencl::DeviceBuffer;
use crate::error::Result;
use crate::layout::Layout;

/// A reference-counted handle to elements in memory. They are written only while nobody else can read them.
#[derive(Clone)]
pub(crate) struct Buffer(pub(super) Arc<Storage>);

pub(super) struct Storage {
    pub memory: Memory,
    /// The device that owns this host memory, if the elements are here only because that device lacks their type.
    pub owner: Option<Device>,
    pub mirrors: Mirrors,
    pub checks: Checks,
}

pub(crate) enum Memory {
    Host(HostBuffer),
    #[cfg(feature = "opencl")]
    OpenCl(DeviceBuffer),
}

/// The operation, shape and axis that indices are checked against, for the error message.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub operation: &'static str,
    pub shape: Vec<usize>,
    pub axis: usize,
}

pub(super) enum CheckState {
    /// The status has not been read yet. The buffer holds one `u64`: zero, or the bits of an index that is out of
    /// range.
    Open(Buffer, Bounds),
    Closed(Result<()>),
}

pub(super) struct DeferredCheck(pub Mutex<CheckState>);

#[derive(Default)]
pub(super) struct Checks(pub OnceLock<Box<Mutex<Vec<Arc<DeferredCheck>>>>>);

/// A buffer's copies on other devices, each with the layout of the elements that were copied.
pub(super) type List = Mutex<Vec<(Layout, Buffer)>>;

#[derive(Default)]
pub(super) struct Mirrors(pub OnceLock<Arc<List>>);
