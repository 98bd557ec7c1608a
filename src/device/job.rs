//! Runs a job on a device, wherever its inputs are.

use super::{Backend, Buffer, Device};
use crate::backend::host;
#[cfg(feature = "opencl")]
use crate::backend::opencl::{self, Epilogue};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::{Algorithm, FusedKernel, Job};

/// Longer work is not worth a copy for each sum that a work-item holds.
#[cfg(feature = "opencl")]
const MAX_EPILOGUE: usize = 48;

impl Device {
    /// Whether `kernel` can be given the result of `job` as it is computed, whatever the kernel does with it.
    #[allow(unused_variables)]
    pub(crate) fn can_fuse(&self, job: &Job, kernel: &FusedKernel) -> bool {
        match &self.0 {
            Backend::Host => false,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                job.algorithm.is_linear()
                    && kernel.code.instrs.len() <= MAX_EPILOGUE
                    && (context.limits.has_f64 || !(job.uses_f64() || kernel.uses_f64()))
            }
        }
    }

    /// Runs `job`, and `kernel` on its result. Unless the two [can fuse](Self::can_fuse), the kernel must only
    /// store that, in its one buffer. On failure, nothing has been written.
    ///
    /// # Safety
    /// As for [`run`](Self::run). The job's layouts must lie inside its `inputs`, none of which is an output.
    #[allow(unused_variables)]
    pub(crate) unsafe fn run_job(
        &self,
        job: &Job,
        inputs: &[&Buffer],
        kernel: &mut FusedKernel,
        buffers: &[&Buffer],
    ) -> Result<()> {
        if let Algorithm::Check(bounds) = &job.algorithm {
            if self.is_host() {
                bounds.judge(inputs[0].element(DType::U64, 0)?.parts[0])?;
                // SAFETY: the caller's promise.
                return unsafe { buffers[0].write(0, &[0]) };
            }
            buffers[0].add_check(inputs[0], bounds);
            return Ok(());
        }
        let (job, inputs) = self.fetch_inputs(job, inputs)?;
        match &self.0 {
            Backend::Host => {
                let start = |buffer: &Buffer| buffer.on_host().expect("fetched").as_ptr();
                // SAFETY: the caller's promise.
                unsafe {
                    host::jobs::run(&job, &inputs.iter().map(start).collect::<Vec<_>>(), start(buffers[0]))
                }
            }
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) if job.uses_f64() && !context.limits.has_f64 => {
                log::info!("{self} has no f64; running a {} on the host", job.algorithm.name());
                context.counters.host_fallbacks.add(1);
                let result = Buffer::allocate(&Device::host(), job.dtype, job.len())?;
                // SAFETY: the caller's promise; the result is as large as the output.
                unsafe {
                    Device::host().run_job(&job, &inputs.iter().collect::<Vec<_>>(), kernel, &[&result])?;
                    buffers[0].write_all(&result)
                }
            }
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                let local = self.fetch(kernel, buffers)?;
                let [inputs, buffers] = [&inputs, &local]
                    .map(|buffers| buffers.iter().filter_map(Buffer::on_opencl).collect::<Vec<_>>());
                // SAFETY: the caller's promise.
                self.with_room(|| unsafe {
                    opencl::jobs::run(context, &job, &inputs, Epilogue { kernel, buffers: &buffers })
                })
            }
        }
    }
}
