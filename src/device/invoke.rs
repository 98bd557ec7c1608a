//! Runs a primitive on a device, wherever its inputs are.

#[cfg(feature = "opencl")]
use super::OpenClCall;
use super::{Backend, Buffer, Device, HostCall, Invocation, Tensor};
use crate::backend::host::{self, HostBuffer};
#[cfg(feature = "opencl")]
use crate::backend::opencl::Epilogue;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::FusedKernel;
use crate::layout::Layout;

/// The most instructions in an epilogue. Its code is repeated for each sum that a work-item holds, which does not pay
/// for longer code.
#[cfg(feature = "opencl")]
const MAX_EPILOGUE: usize = 48;

impl Device {
    /// Whether `kernel` can run as the epilogue of `call`, and so take each result without it being stored first.
    #[allow(unused_variables)]
    pub(crate) fn can_fuse(&self, call: &Invocation, kernel: &FusedKernel) -> bool {
        match &self.0 {
            Backend::Host => false,
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                call.primitive.adds_up()
                    && kernel.code.instrs.len() <= MAX_EPILOGUE
                    && (context.limits.has_f64 || !(call.uses_f64() || kernel.uses_f64()))
            }
        }
    }

    /// Runs `call`, and then `kernel` on its result. Unless the two [can fuse](Self::can_fuse), the kernel must do
    /// nothing but store the result in its buffer. On failure, nothing has been written.
    ///
    /// # Safety
    /// As for [`run`](Self::run). The primitive's layouts must lie inside its `inputs`, none of which is an output.
    #[allow(unused_variables)]
    pub(crate) unsafe fn invoke(
        &self,
        call: &Invocation,
        inputs: &[&Buffer],
        kernel: &FusedKernel,
        buffers: &[&Buffer],
    ) -> Result<()> {
        let is_inside = |(input, buffer): (&Tensor, &&Buffer)| {
            input.layout.span().1 < buffer.bytes() / input.dtype.size()
        };
        assert!(call.inputs.iter().zip(inputs).all(is_inside));
        if let Some(bounds) = call.primitive.checks().filter(|_| !self.is_host()) {
            buffers[0].add_check(inputs[0], bounds);
        }
        #[cfg(feature = "opencl")]
        if self.lacks(DType::F64) && call.uses_f64() {
            // SAFETY: the caller's promise.
            return unsafe { self.invoke_on_host_instead(call, inputs, kernel, buffers) };
        }
        let (call, inputs) = self.fetch_inputs(call, inputs)?;
        match &self.0 {
            Backend::Host => {
                let start = |buffer: &Buffer| buffer.on_host().expect("fetched").as_ptr();
                let inputs: Vec<_> = inputs.iter().map(start).collect();
                let outputs: Vec<_> = buffers.iter().copied().map(start).collect();
                // SAFETY: the caller's promise.
                unsafe { run_on_host(&call, &inputs, &outputs) }
            }
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => {
                let (kernel, local) = self.fetch(kernel, buffers)?;
                let [inputs, buffers] = [&inputs, &local]
                    .map(|buffers| buffers.iter().filter_map(Buffer::on_opencl).collect::<Vec<_>>());
                // SAFETY: the caller's promise.
                let launches = || unsafe {
                    let outputs = Epilogue { kernel: &kernel, buffers: &buffers };
                    call.primitive.run_on_opencl(OpenClCall {
                        context,
                        call: &call,
                        inputs: &inputs,
                        outputs,
                    })
                };
                self.with_room(|| context.in_one_build(launches))
            }
        }
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](super::Primitive::run_on_host).
unsafe fn run_on_host(call: &Invocation, inputs: &[*mut u8], outputs: &[*mut u8]) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if call.primitive.adds_up() && call.dtype().is_half() {
            return run_widened(call, inputs, outputs[0]);
        }
        host::COUNTERS.launches.add(call.primitive.checks().is_none().into());
        call.primitive.run_on_host(HostCall { call, inputs, outputs })
    }
}

/// Runs a primitive on halves by way of `f32` copies.
///
/// # Safety
/// As for [`run_on_host`].
unsafe fn run_widened(call: &Invocation, inputs: &[*mut u8], output: *mut u8) -> Result<()> {
    let (mut wide, mut inputs, mut copies) = (call.clone(), inputs.to_vec(), Vec::new());
    wide.results[0].dtype = DType::F32;
    let (result, flat) =
        (HostBuffer::allocate(call.len(), size_of::<f32>())?, Layout::standard(&[call.len()]));
    // SAFETY: the caller's promise; each copy is new, and as large as its layout.
    unsafe {
        for (input, start) in
            wide.inputs.iter_mut().zip(&mut inputs).filter(|(input, _)| input.dtype.is_half())
        {
            let distinct = input.layout.without_repeats();
            let (copy, dense) =
                (HostBuffer::allocate(distinct.len(), size_of::<f32>())?, Layout::standard(&distinct.shape));
            host::run(
                &FusedKernel::convert([input.dtype, DType::F32], &distinct, &dense),
                &[*start, copy.as_ptr()],
            )?;
            *input = Tensor { dtype: DType::F32, layout: dense.broadcast("widen", &input.layout.shape)? };
            *start = copy.as_ptr();
            copies.push(copy);
        }
        run_on_host(&wide, &inputs, &[result.as_ptr()])?;
        host::run(&FusedKernel::convert([DType::F32, call.dtype()], &flat, &flat), &[result.as_ptr(), output])
    }
}
