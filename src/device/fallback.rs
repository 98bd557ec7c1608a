//! The fallback for devices without `f64`.
//!
//! Arrays of `f64` are kept on the host, and the kernels that use the type run there. Of operands of other types, only
//! the elements that such a kernel reads or writes are transferred.

use super::{Backend, Buffer, Device, Invocation};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::ir::FusedKernel;
use crate::layout::Layout;

impl Device {
    fn count_fallback(&self) {
        if let Backend::OpenCl(context) = &self.0 {
            context.warn_of_no_f64();
            context.counters.host_fallbacks.add(1);
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    pub(super) unsafe fn run_on_host_instead(&self, kernel: &FusedKernel, buffers: &[&Buffer]) -> Result<()> {
        if !kernel.code.calls.is_empty() {
            let reason = format!("{self} has no f64, and OpenCL C cannot run on the host instead");
            return Err(Error::argument("OpenClCode", reason));
        }
        self.count_fallback();
        let (host, mut kernel) = (Device::host(), kernel.clone());
        let mut local: Vec<Buffer> = buffers.iter().map(|&buffer| buffer.clone()).collect();
        // An output that lives on the device is first written to a dense host buffer, and uploaded afterwards.
        let mut uploads = Vec::new();
        for access in kernel.stores.clone().iter().map(|store| store.access) {
            let there = kernel.layout(&kernel.accesses[access]).without_repeats();
            let (access, here) = (&mut kernel.accesses[access], Layout::standard(&there.shape));
            if let Some(slot) = access.buffer.filter(|&slot| !buffers[slot].is_on(&host)) {
                local[slot] = Buffer::allocate(&host, access.dtype, here.len())?;
                access.offset = 0;
                access.strides = here.axes().map(|(len, stride)| if len == 1 { 0 } else { stride }).collect();
                uploads.push((slot, access.dtype, here, there));
            }
        }
        // SAFETY: each new buffer has room for what is stored in it, and the caller vouches for the others.
        unsafe {
            host.run(&kernel.into(), &local.iter().collect::<Vec<_>>())?;
            uploads.iter().try_for_each(|(slot, dtype, here, there)| {
                self.upload(*dtype, (&local[*slot], here), (&buffers[*slot].for_overwriting(), there))
            })
        }
    }

    /// Moves all of a buffer on the host into a part of one on this device.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn upload(&self, dtype: DType, from: (&Buffer, &Layout), to: (&Buffer, &Layout)) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if to.1.is_standard() {
                return to.0.write_from(to.1.offset * dtype.size(), from.0);
            }
            if !self.lacks(dtype) {
                return self.copy(dtype, from, to);
            }
            // The device cannot even copy this type. Only a buffer that the user supplied holds it there.
            let whole = to.0.copy_all_to(&Device::host(), dtype)?;
            Device::host().copy(dtype, from, (&whole, to.1))?;
            to.0.write_from(0, &whole)
        }
    }

    /// # Safety
    /// As for [`invoke`](Self::invoke).
    pub(super) unsafe fn invoke_on_host_instead(
        &self,
        call: &Invocation,
        inputs: &[&Buffer],
        kernel: &FusedKernel,
        outputs: &[&Buffer],
    ) -> Result<()> {
        self.count_fallback();
        let host = Device::host();
        let on_host = |&output: &&Buffer| match call.primitive.overwrites() {
            _ if output.is_on(&host) => Ok(output.clone()),
            Some(_) => output.copy_all_to(&host, DType::U8),
            None => Buffer::allocate(&host, DType::U8, output.bytes()),
        };
        let results = outputs.iter().map(on_host).collect::<Result<Vec<_>>>()?;
        let mut moved = outputs.iter().zip(&results).filter(|(output, result)| !output.is_same(result));
        // SAFETY: the caller's promise; the results are as large as the outputs.
        unsafe {
            host.invoke(call, inputs, kernel, &results.iter().collect::<Vec<_>>())?;
            moved.try_for_each(|(output, result)| output.write_from(0, result))
        }
    }
}
