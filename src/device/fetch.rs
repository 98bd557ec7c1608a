//! Brings what a kernel or a primitive reads to the device that runs it.

use std::borrow::Cow;

use super::{Buffer, Device, Invocation};
use crate::error::Result;
use crate::ir::FusedKernel;
use crate::layout::Layout;

impl Device {
    /// Replaces each input that is on another device by a local copy of the elements that `kernel` reads from it.
    #[cold]
    pub(super) fn fetch<'a>(
        &self,
        kernel: &'a FusedKernel,
        buffers: &[&Buffer],
    ) -> Result<(Cow<'a, FusedKernel>, Vec<Buffer>)> {
        let mut kernel = Cow::Borrowed(kernel);
        let mut local: Vec<Buffer> = buffers.iter().map(|&buffer| buffer.clone()).collect();
        for (slot, buffer) in buffers.iter().enumerate().filter(|(_, buffer)| !buffer.is_on(self)) {
            let accesses =
                kernel.accesses.iter().enumerate().filter(|(_, access)| access.buffer == Some(slot));
            let reads: Vec<_> =
                accesses.map(|(index, access)| (index, kernel.layout(access).without_repeats())).collect();
            let Some(dtype) = reads.first().map(|read| kernel.accesses[read.0].dtype) else {
                // The kernel does not read this buffer, so any buffer on this device can fill its slot.
                local[slot] = buffers[buffers.len() - 1].clone();
                continue;
            };
            let whole = Layout::standard(&[buffer.bytes() / dtype.size()]);
            let size = |(index, layout): &(usize, Layout)| {
                if kernel.accesses[*index].is_gathered { whole.len() } else { layout.len() }
            };
            let wanted = reads.iter().map(size).fold(0, usize::saturating_add);
            if wanted >= whole.len() || reads.len() > 4 || buffer.mirrors().find(self, &whole).is_some() {
                local[slot] = buffer.mirror(self, dtype, &whole)?;
                continue;
            }
            for (count, (index, layout)) in reads.iter().enumerate() {
                let (copy, access) =
                    (buffer.mirror(self, dtype, layout)?, &mut kernel.to_mut().accesses[*index]);
                let dense = Layout::standard(&layout.shape);
                access.strides =
                    dense.axes().map(|(len, stride)| if len == 1 { 0 } else { stride }).collect();
                access.offset = 0;
                if count == 0 {
                    local[slot] = copy;
                } else {
                    access.buffer = Some(local.len());
                    local.push(copy);
                }
            }
        }
        Ok((kernel, local))
    }

    /// Replaces each input that is on another device by a local copy of the elements that `call` reads from it.
    pub(super) fn fetch_inputs<'a>(
        &self,
        call: &'a Invocation,
        inputs: &[&Buffer],
    ) -> Result<(Cow<'a, Invocation>, Vec<Buffer>)> {
        let (mut call, mut local) = (Cow::Borrowed(call), Vec::new());
        for (index, &buffer) in inputs.iter().enumerate() {
            let (dtype, distinct) = (call.inputs[index].dtype, call.inputs[index].layout.without_repeats());
            let whole = Layout::standard(&[buffer.bytes() / dtype.size()]);
            local.push(if buffer.is_on(self) {
                buffer.clone()
            } else if distinct.len() >= whole.len() {
                buffer.mirror(self, dtype, &whole)?
            } else {
                let layout = &mut call.to_mut().inputs[index].layout;
                *layout = Layout::standard(&distinct.shape).broadcast("to_device", &layout.shape)?;
                buffer.mirror(self, dtype, &distinct)?
            });
        }
        Ok((call, local))
    }
}
