//! Queues generated kernels.

use ocl::core::{self as cl, ArgVal};

use super::codegen::key::LaunchPlan;
use super::codegen::{source, tiling_reduce};
use super::compile::memo;
use super::{Context, DeviceBuffer};
use crate::error::Result;
use crate::ir::FusedKernel;

impl Context {
    /// See [`tiling_reduce::segment`].
    pub fn segment(&self, kernel: &FusedKernel) -> Option<usize> {
        tiling_reduce::segment(kernel, &self.limits)
    }

    pub fn longest_held_row(&self) -> usize {
        tiling_reduce::longest_held_row(&self.limits)
    }

    /// The source of the program specialised for `kernel`.
    pub fn source(&self, kernel: &FusedKernel) -> String {
        let plan = LaunchPlan::new(kernel, &self.limits, true);
        source::source(&plan.key, Some(&plan.sizes), &self.limits)
    }

    /// Queues `kernel`. On failure, nothing has been written.
    ///
    /// # Safety
    /// Every access must stay inside its buffer.
    pub unsafe fn run(&self, kernel: &FusedKernel, buffers: &[&DeviceBuffer]) -> Result<()> {
        let plan = LaunchPlan::new(kernel, &self.limits, buffers.iter().all(|buffer| buffer.is_padded()));
        // SAFETY: the caller's promise.
        unsafe { self.launch(&plan, kernel, buffers, &[]) }
    }

    /// Queues a planned kernel, with the buffers of its template if it has one.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub(super) unsafe fn launch(
        &self,
        plan: &LaunchPlan,
        kernel: &FusedKernel,
        buffers: &[&DeviceBuffer],
        own: &[&DeviceBuffer],
    ) -> Result<()> {
        let (handles, (program, specialised)) = (self.handles()?, memo::find(self, kernel, plan)?);
        #[cfg(test)]
        crate::faults::step("launch a kernel")?;
        let words = plan.words(kernel, specialised);
        let largest = buffers.iter().chain(own).map(|buffer| buffer.bytes()).max().unwrap_or(0);
        let failure = self.failure("launch a kernel", largest);

        let spilled = plan.key.spills(words.len(), &self.limits).then(|| {
            // SAFETY: the words are copied before the call returns.
            unsafe {
                cl::create_buffer(
                    &handles.context,
                    cl::MEM_READ_ONLY | cl::MEM_COPY_HOST_PTR,
                    words.len(),
                    Some(&words),
                )
            }
        });
        let spilled = spilled.transpose().map_err(&failure)?;
        let words = match &spilled {
            Some(buffer) => ArgVal::mem(buffer),
            // SAFETY: the words outlive the argument, and have the layout of the program's struct.
            None => unsafe { ArgVal::from_raw(size_of_val(&words[..]), words.as_ptr().cast(), false) },
        };
        let buffers = own.iter().copied().chain(plan.key.buffers().map(|slot| buffers[slot]));
        let arguments = buffers.map(|buffer| ArgVal::mem(buffer.mem())).chain([words]);
        let group = plan.key.division.group;
        // SAFETY: the caller's promise.
        unsafe { program.launch(&handles.queue, arguments, &[plan.groups * group], Some(&[group])) }
            .map_err(&failure)?;
        self.after_launch(if own.is_empty() { kernel.len() } else { largest });
        Ok(())
    }
}
