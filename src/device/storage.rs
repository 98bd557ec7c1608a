//! What a buffer consists of: its memory, its copies on other devices, and its open checks.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Device;
use crate::backend::host::HostBuffer;
#[cfg(feature = "opencl")]
use crate::backend::opencl::DeviceBuffer;
use crate::error::Result;
use crate::layout::Layout;

/// Elements in memory. They are written only before the buffer is shared, or when it no longer is.
#[derive(Clone)]
pub(crate) struct Buffer(pub(super) Arc<Storage>);

pub(super) struct Storage {
    pub memory: Memory,
    /// The device that it belongs to although it is on the host, because that device lacks its type.
    pub owner: Option<Device>,
    pub mirrors: Mirrors,
    pub checks: Checks,
}

pub(crate) enum Memory {
    Host(HostBuffer),
    #[cfg(feature = "opencl")]
    OpenCl(DeviceBuffer),
}

/// The axis that indices were meant for.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub operation: &'static str,
    pub shape: Vec<usize>,
    pub axis: usize,
}

pub(super) enum CheckState {
    /// One `u64`: zero, or the bits of an index that is out of range.
    Open(Buffer, Bounds),
    Closed(Result<()>),
}

pub(super) struct DeferredCheck(pub Mutex<CheckState>);

#[derive(Default)]
pub(super) struct Checks(pub OnceLock<Box<Mutex<Vec<Arc<DeferredCheck>>>>>);

/// Copies on other devices, each with the layout that it was taken through.
pub(super) type List = Mutex<Vec<(Layout, Buffer)>>;

#[derive(Default)]
pub(super) struct Mirrors(pub OnceLock<Arc<List>>);
