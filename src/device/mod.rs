//! Devices and buffers, over both back ends.

mod buffer;
mod checks;
#[cfg(feature = "opencl")]
mod fallback;
mod fetch;
mod invoke;
mod launch;
mod mirror;
mod primitive;
mod storage;

use std::fmt;
#[cfg(feature = "opencl")]
use std::sync::Arc;

#[cfg(feature = "opencl")]
pub(crate) use crate::backend::opencl::group_cap::with_retries as with_smaller_groups;
pub(crate) use launch::PlannedKernel;
pub(crate) use storage::{Bounds, Buffer, Memory};

#[cfg(feature = "opencl")]
pub(crate) use primitive::OpenClCall;
pub(crate) use primitive::{HostCall, Invocation, Primitive, Tensor};

use crate::backend::host;
#[cfg(feature = "opencl")]
use crate::backend::opencl::Context;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::memory::{Counters, Stats};

/// Where arrays live and work runs: the host's cores, or an OpenCL device.
///
/// A `Device` is a cheap handle; clones refer to the same device and compare equal.
///
/// ```
/// # use ndfuse::prelude::*;
/// let device = Device::best();
/// let x = array![1.0f32, 2.0].to_device(&device)?;
/// assert_eq!((x * 2.0).device(), device);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(pub(crate) Backend);

#[derive(Clone)]
pub(crate) enum Backend {
    Host,
    #[cfg(feature = "opencl")]
    OpenCl(Arc<Context>),
}

impl Device {
    /// The host: all cores, through rayon.
    ///
    /// ```
    /// assert!(ndfuse::Device::host().is_host());
    /// ```
    #[inline]
    pub fn host() -> Device {
        Device(Backend::Host)
    }

    /// `"host"`, or the name that the driver gives.
    ///
    /// ```
    /// assert_eq!(ndfuse::Device::host().name(), "host");
    /// ```
    pub fn name(&self) -> &str {
        match &self.0 {
            Backend::Host => host::NAME,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => &context.name,
        }
    }

    /// Whether this is the host. An OpenCL driver that uses the same cores is not.
    ///
    /// ```
    /// assert!(ndfuse::Device::all()[0].is_host());
    /// ```
    #[inline]
    pub fn is_host(&self) -> bool {
        matches!(self.0, Backend::Host)
    }

    /// Whether this is a GPU.
    ///
    /// ```
    /// assert!(!ndfuse::Device::host().is_gpu());
    /// ```
    pub fn is_gpu(&self) -> bool {
        match &self.0 {
            Backend::Host => false,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => context.limits.is_gpu,
        }
    }

    /// Waits for the kernels already queued. Reading an array waits anyway, so this is mainly for timing.
    ///
    /// # Errors
    /// If the driver reports that queued work failed.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let device = Device::best();
    /// (array![1, 2].to_device(&device)? + 1).eval()?;
    /// device.finish()?;
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn finish(&self) -> Result<()> {
        match &self.0 {
            Backend::Host => Ok(()),
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => context.finish(),
        }
    }

    /// What this device has done so far.
    ///
    /// ```
    /// assert_eq!(ndfuse::Device::host().stats().programs_built, 0);
    /// ```
    pub fn stats(&self) -> Stats {
        match &self.0 {
            Backend::Host => host::stats(),
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => context.stats(),
        }
    }

    /// Gives back the memory kept only for speed: pooled buffers, and copies of other devices' arrays.
    ///
    /// ```
    /// let host = ndfuse::Device::host();
    /// host.release_cached_memory();
    /// assert_eq!(host.stats().bytes_pooled, 0);
    /// ```
    pub fn release_cached_memory(&self) {
        mirror::forget_all_on(self);
        match &self.0 {
            Backend::Host => host::release_cached_memory(),
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => context.release_cached_memory(),
        }
    }

    /// A number that identifies this device together with its current limit on the group size. It is unique within the
    /// process.
    #[inline]
    pub(crate) fn number(&self) -> u32 {
        match &self.0 {
            Backend::Host => 0,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => 1 + ((context.id as u32) << 4 | context.limits.group().ilog2()),
        }
    }

    /// Whether the device lacks the type `dtype`, so that such elements and all work on them stay on the host.
    #[inline]
    pub(crate) fn lacks(&self, #[allow(unused_variables)] dtype: DType) -> bool {
        match &self.0 {
            Backend::Host => false,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => !context.limits.has_f64 && dtype.part() == DType::F64,
        }
    }

    /// The counters that [`stats`](Self::stats) takes a snapshot of.
    pub(crate) fn counters(&self) -> &Counters {
        match &self.0 {
            Backend::Host => &host::COUNTERS,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => &context.counters,
        }
    }

    /// Runs `action`. If that runs out of memory, releases the cached memory and tries once more.
    #[inline]
    pub(crate) fn with_room<R>(&self, mut action: impl FnMut() -> Result<R>) -> Result<R> {
        match action() {
            Err(error @ Error::OutOfMemory { .. }) => {
                log::info!("{error}; releasing cached memory and trying again");
                self.release_cached_memory();
                action()
            }
            result => result,
        }
    }
}

/// Just runs `work`. Without OpenCL, no driver can refuse a group size, so there is nothing to retry.
#[cfg(not(feature = "opencl"))]
pub(crate) fn with_smaller_groups<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    work()
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Device) -> bool {
        match (&self.0, &other.0) {
            #[cfg(feature = "opencl")]
            (Backend::OpenCl(left), Backend::OpenCl(right)) => Arc::ptr_eq(left, right),
            _ => self.is_host() && other.is_host(),
        }
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
