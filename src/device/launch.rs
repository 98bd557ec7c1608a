//! Runs a kernel on a device, wherever its inputs are.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::{Backend, Buffer, Device, with_smaller_groups};
use crate::backend::host;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::{FusedKernel, Snippet, Split};
use crate::layout::Layout;

/// A kernel for one device, with the split and the launch plan that the device has worked out, cached for later runs.
pub(crate) struct PlannedKernel {
    pub kernel: FusedKernel,
    split: OnceLock<Option<PlannedSplit>>,
    #[cfg(feature = "opencl")]
    plan: OnceLock<crate::backend::opencl::LaunchPlan>,
}

/// A [`Split`], ready to run.
struct PlannedSplit {
    temporaries: Vec<(DType, usize)>,
    parts: Vec<PlannedKernel>,
}

impl From<FusedKernel> for PlannedKernel {
    #[inline]
    fn from(kernel: FusedKernel) -> PlannedKernel {
        PlannedKernel {
            kernel,
            split: OnceLock::new(),
            #[cfg(feature = "opencl")]
            plan: OnceLock::new(),
        }
    }
}

impl Device {
    /// Runs a kernel, whose outputs must be on this device. On failure, nothing has been written.
    ///
    /// # Safety
    /// Every access must stay inside its buffer, and nobody else may be using the outputs.
    pub(crate) unsafe fn run(&self, planned: &PlannedKernel, buffers: &[&Buffer]) -> Result<()> {
        let kernel = &planned.kernel;
        assert!(kernel.accesses.iter().all(|access| {
            access
                .buffer
                .is_none_or(|buffer| kernel.furthest(access) < buffers[buffer].bytes() / access.dtype.size())
        }));
        #[cfg(feature = "opencl")]
        if self.lacks(DType::F64) && kernel.uses_f64() {
            // SAFETY: the caller's promise.
            return unsafe { self.run_on_host_instead(kernel, buffers) };
        }
        if !buffers.iter().all(|buffer| buffer.is_on(self)) {
            let (kernel, local) = self.fetch(kernel, buffers)?;
            // SAFETY: the accesses were rewritten to match the copies.
            return unsafe { self.run(&kernel.into_owned().into(), &local.iter().collect::<Vec<_>>()) };
        }
        let split = || {
            let Split { temporaries, kernels } = self.split(kernel, buffers.len())?;
            Some(PlannedSplit { temporaries, parts: kernels.into_iter().map(PlannedKernel::from).collect() })
        };
        if kernel.reduced_rank > 0
            && let Some(PlannedSplit { temporaries, parts }) = planned.split.get_or_init(split)
        {
            let temporaries = temporaries
                .iter()
                .map(|&(dtype, len)| Buffer::allocate(self, dtype, len))
                .collect::<Result<Vec<_>>>()?;
            let buffers: Vec<&Buffer> = buffers.iter().copied().chain(&temporaries).collect();
            // SAFETY: the temporaries have the lengths asked for, and only the last kernel writes outputs.
            return parts.iter().try_for_each(|part| unsafe { self.run(part, &buffers) });
        }
        match &self.0 {
            Backend::Host => {
                let memory: SmallVec<[_; 8]> =
                    buffers.iter().filter_map(|buffer| Some(buffer.on_host()?.as_ptr())).collect();
                // SAFETY: the caller's promise.
                unsafe { host::run(kernel, &memory) }
            }
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                let memory: SmallVec<[_; 8]> =
                    buffers.iter().filter_map(|buffer| buffer.on_opencl()).collect();
                // SAFETY: the caller's promise.
                self.with_room(|| unsafe { context.run(kernel, &planned.plan, &memory) })
            }
        }
    }

    /// Copies elements between layouts of one shape that is not empty.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub(crate) unsafe fn copy(
        &self,
        dtype: DType,
        from: (&Buffer, &Layout),
        to: (&Buffer, &Layout),
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        with_smaller_groups(|| unsafe {
            self.run(&FusedKernel::copy(dtype, from.1, to.1).into(), &[from.0, to.0])
        })
    }

    /// Builds all the missing programs of `kernels` together, which is quicker than one by one. Each kernel is paired
    /// with its number of buffers.
    #[allow(unused_variables)]
    pub(crate) fn prepare<'a>(&self, kernels: impl Iterator<Item = (&'a FusedKernel, usize)>) -> Result<()> {
        #[cfg(feature = "opencl")]
        if let Backend::OpenCl(context) = &self.0 {
            let runs_here = kernels.filter(|(kernel, _)| context.limits.has_f64 || !kernel.uses_f64());
            return context.prepare(
                &runs_here.flat_map(|(kernel, buffers)| self.parts(kernel, buffers)).collect::<Vec<_>>(),
            );
        }
        Ok(())
    }

    /// The kernels that are really launched for `kernel`, after any splitting. `buffers` is its number of buffers.
    pub(crate) fn parts(&self, kernel: &FusedKernel, buffers: usize) -> Vec<FusedKernel> {
        let Some(Split { temporaries, kernels }) = self.split(kernel, buffers) else {
            return vec![kernel.clone()];
        };
        kernels.iter().flat_map(|part| self.parts(part, buffers + temporaries.len())).collect()
    }

    /// Cuts a kernel's rows into segments, if whole rows would not fill this device or would lose accuracy in their
    /// sums.
    #[inline]
    fn split(&self, kernel: &FusedKernel, buffers: usize) -> Option<Split> {
        let segment = match &self.0 {
            _ if kernel.reduced_rank == 0 || kernel.segment.is_some() => None,
            Backend::Host => host::segment(kernel),
            // A kernel that falls back to the host is split there, by the host's rules.
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                (context.limits.has_f64 || !kernel.uses_f64()).then(|| context.segment(kernel)).flatten()
            }
        };
        segment.map(|segment| kernel.split(segment, buffers))
    }

    /// The longest row that one kernel can reduce while keeping its elements for further use.
    pub(crate) fn longest_held_row(&self) -> usize {
        match &self.0 {
            Backend::Host => host::LONGEST_HELD_ROW,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => context.longest_held_row(),
        }
    }

    /// Compiles a user's snippet on its own, so that its errors are reported at once.
    pub(crate) fn check(&self, #[allow(unused_variables)] snippet: &Snippet) -> Result<()> {
        match &self.0 {
            Backend::Host => Ok(()),
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => context.check(snippet),
        }
    }

    /// The source of the program that would run `kernel`, if this device needs one.
    pub(crate) fn source(&self, kernel: &FusedKernel) -> Option<String> {
        match &self.0 {
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) if context.limits.has_f64 || !kernel.uses_f64() => {
                Some(context.source(kernel))
            }
            _ => {
                let _ = kernel;
                None
            }
        }
    }
}
