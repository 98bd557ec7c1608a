//! Running the user's own OpenCL kernels on arrays.

use std::fmt;

use ocl::core::{self as cl, ArgVal};
use ocl::ffi::{self, cl_program};

use super::{context_of, device_buffer, from_start, in_device_memory};
use crate::backend::opencl::{Program, property};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::layout::{Dims, IntoShape};
use crate::{Element, NdArray, exec};

const NAME: &str = "Kernel";

/// Your own OpenCL kernel, for work that is not elementwise. Threads may share it.
///
/// ```
/// use ndfuse::{Device, NdArray, array, opencl::Kernel};
/// # let Ok(device) = Device::find("opencl") else { return Ok(()) };
/// let source = "kernel void count(global const int *x, global int *bins, int width) {
///     atomic_inc(bins + x[get_global_id(0)] / width);
/// }";
/// let (x, mut bins) = (array![3, 25, 11, 29], NdArray::<i32>::zeros(3));
/// // SAFETY: there is a work-item for each element, and a bin for each value.
/// unsafe {
///     let count = Kernel::from_source(&device, source, "count")?;
///     count.launch(x.len()).local_size(2).input(&x).output(&mut bins).scalar(10).run()?;
/// }
/// assert_eq!(bins.to_vec()?, [1, 1, 2]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub struct Kernel {
    device: Device,
    name: String,
    program: Program,
}

/// The work sizes and arguments of one run of a [`Kernel`], which has an example.
#[must_use = "nothing happens until `run`"]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    global: Dims,
    local: Option<Dims>,
    arguments: Vec<Argument<'a>>,
}

enum Argument<'a> {
    Input(View),
    Output(&'a mut View),
    Scalar(Vec<u8>),
    Local(usize),
}

impl Kernel {
    /// Builds `source`, or loads it from the disk cache, and takes the kernel called `name`. See the
    /// [example](Kernel).
    ///
    /// # Safety
    /// The source goes to the driver's compiler, inside this process, so it must be trusted.
    ///
    /// # Errors
    /// If the device is the host, the source does not compile, or it has no such kernel.
    pub unsafe fn from_source(device: &Device, source: &str, name: &str) -> Result<Kernel> {
        Kernel::new(device, &context_of(NAME, device)?.compile(source)?, name)
    }

    /// Takes the kernel called `name` from a program that you have built.
    ///
    /// # Safety
    /// `program` must be null or a live program.
    ///
    /// # Errors
    /// If the device is the host, or the program belongs to another context or has no such kernel.
    ///
    /// ```
    /// use ndfuse::opencl::{self, Kernel, ocl::core as cl};
    /// # let Ok(device) = ndfuse::Device::find("opencl") else { return Ok(()) };
    /// let source = c"kernel void seven(global int *y) { *y = 7; }";
    /// let mut y = ndfuse::array![0];
    /// // SAFETY: the handles are live, and the kernel writes the only element.
    /// unsafe {
    ///     let program = cl::create_program_with_source(&opencl::raw_context(&device)?, &[source.into()])?;
    ///     cl::build_program(&program, Some(&[opencl::raw_device(&device)?]), &c"".into(), None, None)?;
    ///     Kernel::from_program(&device, program.as_ptr(), "seven")?.launch(1).output(&mut y).run()?;
    /// }
    /// assert_eq!(y.to_vec()?, [7]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub unsafe fn from_program(device: &Device, program: cl_program, name: &str) -> Result<Kernel> {
        // SAFETY: the caller's promise.
        unsafe {
            let owner = property(ffi::clGetProgramInfo, program, ffi::CL_PROGRAM_CONTEXT);
            context_of(NAME, device)?.check_owns(NAME, "program", owner)?;
            Kernel::new(device, &cl::Program::from_raw_copied_ptr(program), name)
        }
    }

    fn new(device: &Device, program: &cl::Program, name: &str) -> Result<Kernel> {
        let context = context_of(NAME, device)?;
        let program =
            Program::new(&context.limits, program, name).map_err(|error| match error.api_status() {
                Some(cl::Status::CL_INVALID_KERNEL_NAME) => {
                    Error::argument(NAME, format!("the program has no kernel {name:?}"))
                }
                _ => context.failure("create a kernel", 0)(error),
            })?;
        Ok(Kernel { device: device.clone(), name: name.to_owned(), program })
    }

    /// Starts a launch of `global_size` work-items, in one to three dimensions. Add the arguments in the
    /// kernel's order. See the [example](Kernel).
    pub fn launch(&self, global_size: impl IntoShape) -> Launch<'_> {
        Launch { kernel: self, global: global_size.dims(), local: None, arguments: Vec::new() }
    }
}

impl<'a> Launch<'a> {
    fn with(mut self, argument: Argument<'a>) -> Self {
        self.arguments.push(argument);
        self
    }

    /// Sets the size of a work-group, which is otherwise the driver's choice. See the [example](Kernel).
    pub fn local_size(self, size: impl IntoShape) -> Self {
        Launch { local: Some(size.dims()), ..self }
    }

    /// Adds a `global const` pointer to the elements of `array`, in row-major order. See the
    /// [example](Kernel).
    pub fn input<T: Element>(self, array: &NdArray<T>) -> Self {
        self.with(Argument::Input(array.view.clone()))
    }

    /// Adds a `global` pointer to the elements of `array`, in row-major order, to read and write. The array
    /// moves to the device, and is copied first if it shares its storage. See the [example](Kernel).
    pub fn output<T: Element>(self, array: &'a mut NdArray<T>) -> Self {
        self.with(Argument::Output(array.view_mut()))
    }

    /// Adds a number, whose type must have the same size as the kernel's parameter. See the [example](Kernel).
    pub fn scalar<T: Element>(self, value: T) -> Self {
        self.with(Argument::Scalar(bytemuck::bytes_of(&value).to_vec()))
    }

    /// Adds a `local` pointer to `len` elements for each work-group.
    ///
    /// ```
    /// use ndfuse::{Device, NdArray, opencl::Kernel};
    /// # let Ok(device) = Device::find("opencl") else { return Ok(()) };
    /// let source = "kernel void swap(global int *y, local int *pair) {
    ///     pair[get_local_id(0)] = get_global_id(0);
    ///     barrier(CLK_LOCAL_MEM_FENCE);
    ///     y[get_global_id(0)] = pair[1 - get_local_id(0)];
    /// }";
    /// let mut y = NdArray::<i32>::zeros(4);
    /// // SAFETY: each work-item has an element of `y` and of `pair`.
    /// unsafe {
    ///     let swap = Kernel::from_source(&device, source, "swap")?;
    ///     swap.launch(4).local_size(2).output(&mut y).local_memory::<i32>(2).run()?;
    /// }
    /// assert_eq!(y.to_vec()?, [1, 0, 3, 2]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn local_memory<T: Element>(self, len: usize) -> Self {
        self.with(Argument::Local(len.saturating_mul(size_of::<T>())))
    }

    /// Evaluates the arrays and queues the kernel. See the [example](Kernel).
    ///
    /// # Safety
    /// The arguments must have the types of the kernel's parameters. The kernel must end, stay inside its
    /// arrays, write only to its outputs, and leave every `bool` 0 or 1.
    ///
    /// # Errors
    /// If an array's work fails, or the arguments or work sizes do not suit the kernel or the device.
    pub unsafe fn run(mut self) -> Result<()> {
        let Kernel { device, name, program } = self.kernel;
        let (context, rank) = (context_of(NAME, device)?, self.global.len());
        if !(1..=3).contains(&rank) || self.local.as_ref().is_some_and(|local| local.len() != rank) {
            return Err(Error::shape(
                NAME,
                &self.global,
                "the work sizes need 1 to 3 dimensions, and as many each",
            ));
        }
        if program.parameters() != self.arguments.len() {
            let (wanted, given) = (program.parameters(), self.arguments.len());
            return Err(Error::argument(NAME, format!("{name} takes {wanted} arguments, not {given}")));
        }
        for argument in &mut self.arguments {
            match argument {
                Argument::Input(view) => {
                    *view = in_device_memory(from_start(&exec::to_device(view, device)?)?)?
                }
                Argument::Output(view) => {
                    **view = from_start(&exec::to_device(view, device)?)?;
                    exec::make_exclusive(view)?;
                    **view = in_device_memory(view.clone())?;
                }
                _ => {}
            }
        }
        let values = self.arguments.iter().map(|argument| match argument {
            Argument::Input(view) => Ok(ArgVal::mem(device_buffer(view)?.mem())),
            Argument::Output(view) => Ok(ArgVal::mem(device_buffer(view)?.mem())),
            Argument::Scalar(bytes) => {
                // SAFETY: the bytes outlive the launch.
                Ok(unsafe { ArgVal::from_raw(bytes.len(), bytes.as_ptr().cast(), false) })
            }
            Argument::Local(bytes) => Ok(ArgVal::local::<u8>(bytes)),
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        if self.global.contains(&0) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { program.launch(&context.handles()?.queue, values, &self.global, self.local.as_deref()) }
            .map_err(context.failure("launch a kernel", 0))?;
        context.after_launch(usize::MAX);
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(NAME).field("name", &self.name).field("device", &self.device).finish()
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("kernel", self.kernel)
            .field("global_size", &self.global)
            .finish_non_exhaustive()
    }
}
