//! Launches the kernels that are written by hand, through the same memoized programs as generated ones.

use std::sync::Arc;

use smallvec::smallvec;

use super::codegen::files::{Definition, KernelFile, Template};
use super::codegen::indexing::{Indices, Packs, Size, SizeList};
use super::codegen::key::{Choice, LaunchPlan, Tiling, needs_wide_indices, widest_pack};
use super::codegen::scalar::c_type;
use super::compile::memo::Request;
use super::{Context, DeviceBuffer, Variant};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::FusedKernel;

/// Enough definitions or values for nearly every kernel, so that a launch spends no time on growing its lists.
const ROOM: usize = 32;

/// Elementwise work that is fused onto a primitive's result. The kernel reads that result as its `Parameter`, and its
/// domain is the result's elements in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    pub kernel: &'a FusedKernel,
    pub buffers: &'a [&'a DeviceBuffer],
}

/// A builder for one launch of a hand-written kernel.
#[derive(Clone)]
pub(crate) struct TemplateLaunch<'a> {
    template: Template,
    sizes: SizeList,
    values: Vec<u64>,
    buffers: Vec<&'a DeviceBuffer>,
    /// The most elements in any buffer or [`work`](Self::work) size. It decides whether indices need 64 bits, and
    /// measures the launch's work.
    reach: usize,
    /// The largest [`size`](Self::size). A broadcast axis can be longer than any buffer, and so need 64 bits too.
    largest_size: usize,
    epilogue: Option<(Epilogue<'a>, usize)>,
    only_variant: Option<Variant>,
}

/// The type that products of `dtype` are added up in.
pub(crate) fn sum_type(dtype: DType) -> DType {
    match dtype.size() {
        _ if !dtype.is_integer() => dtype.widened(),
        8 => DType::U64,
        _ => DType::U32,
    }
}

impl<'a> TemplateLaunch<'a> {
    pub fn new(file: KernelFile) -> TemplateLaunch<'a> {
        let template = Template {
            file,
            definitions: Vec::with_capacity(ROOM),
            buffers: Vec::new(),
            values: Vec::with_capacity(ROOM),
            stages: Vec::new(),
        };
        TemplateLaunch {
            template,
            sizes: SizeList::default(),
            values: Vec::with_capacity(ROOM),
            buffers: Vec::new(),
            reach: 0,
            largest_size: 0,
            epilogue: None,
            only_variant: None,
        }
    }

    /// Takes the source from another file, which needs the same definitions.
    #[cfg(feature = "linalg")]
    pub fn with_file(self, file: KernelFile) -> Self {
        TemplateLaunch { template: Template { file, ..self.template }, ..self }
    }

    /// Always uses the tuned program, for a kernel whose sizes change at every launch.
    #[cfg(feature = "linalg")]
    pub fn never_specialised(self) -> Self {
        TemplateLaunch { only_variant: Some(Variant::Tuned), ..self }
    }

    /// Defines a macro in the source. Each distinct value needs a program of its own.
    pub fn define(mut self, name: &'static str, value: impl Into<usize>) -> Self {
        self.template.definitions.push((name, Definition::Number(value.into())));
        self
    }

    pub fn define_text(mut self, name: &'static str, text: &'static str) -> Self {
        self.template.definitions.push((name, Definition::Text(text)));
        self
    }

    pub fn define_type(self, name: &'static str, dtype: DType) -> Self {
        self.define_text(name, c_type(dtype))
    }

    pub fn define_bits(mut self, name: &'static str, bits: u64) -> Self {
        self.template.definitions.push((name, Definition::Bits(bits)));
        self
    }

    #[cfg(feature = "fft")]
    pub fn stages(mut self, stages: Vec<[usize; 3]>) -> Self {
        self.template.stages = stages;
        self
    }

    /// Defines what `arithmetic.cl` needs.
    pub fn arithmetic(self, dtype: DType) -> Self {
        let (kind, four) = match dtype {
            DType::F16 => ("HALF", "float4"),
            DType::BF16 => ("BRAIN_HALF", "float4"),
            DType::F32 => ("REAL", "float4"),
            DType::F64 => ("REAL", "double4"),
            DType::ComplexF32 => ("COMPLEX", "float8"),
            DType::ComplexF64 => ("COMPLEX", "double8"),
            DType::I64 | DType::U64 => ("INTEGER", "ulong4"),
            _ => ("INTEGER", "uint4"),
        };
        let texts = [("T", c_type(dtype)), ("ACC", c_type(sum_type(dtype))), ("ACC4", four), ("KIND", kind)];
        texts.into_iter().fold(self, |launch, (name, text)| launch.define_text(name, text))
    }

    /// Adds a length or a stride: a constant in a specialised program, and an argument in the others.
    pub fn size(mut self, name: &'static str, value: impl TryInto<i64> + Copy) -> Self {
        self.largest_size = self.largest_size.max(value.try_into().map_or(0, |value| value.max(0) as usize));
        self.sizes.add(Size::Named(name), value);
        self
    }

    /// Like [`size`](Self::size), and also defines the macro `BY_name(i)`, which divides by it.
    pub fn divisor(mut self, name: &'static str, value: usize) -> Self {
        self.sizes.add(Size::NamedDivisor(name), value);
        self
    }

    /// Adds a number that is always an argument, such as an offset.
    pub fn value(mut self, name: &'static str, value: usize) -> Self {
        self.template.values.push(name);
        self.values.push(value as u64);
        self
    }

    fn buffer(
        mut self,
        name: &'static str,
        dtype: DType,
        buffer: &'a DeviceBuffer,
        is_written: bool,
    ) -> Self {
        self.template.buffers.push((name, c_type(dtype), is_written));
        self.buffers.push(buffer);
        self.reach = self.reach.max(buffer.bytes() / dtype.size());
        self
    }

    pub fn input(self, name: &'static str, dtype: DType, buffer: &'a DeviceBuffer) -> Self {
        self.buffer(name, dtype, buffer, false)
    }

    pub fn output(self, name: &'static str, dtype: DType, buffer: &'a DeviceBuffer) -> Self {
        self.buffer(name, dtype, buffer, true)
    }

    /// Defines the macro `EMIT(position)`, which passes the kernel's `results[WIDTH]` to the epilogue. `WIDTH` is a
    /// power of two that divides `run`.
    pub fn emitting(self, epilogue: Epilogue<'a>, run: usize) -> Self {
        let width = (1 << run.trailing_zeros()).min(widest_pack(epilogue.kernel));
        TemplateLaunch { epilogue: Some((epilogue, width)), ..self }
    }

    /// Like [`value`](Self::value), for a count of elements that may exceed every buffer's length, as that of a
    /// broadcast input does.
    pub fn work(self, name: &'static str, len: usize) -> Self {
        TemplateLaunch { reach: self.reach.max(len), ..self }.value(name, len)
    }

    /// Queues one work-item for each of `len` elements, and passes `len` as `LEN`.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn run_for_each(self, context: &Arc<Context>, len: usize) -> Result<()> {
        let group = context.limits.group().min(256);
        // SAFETY: the caller's promise.
        unsafe { self.work("LEN", len).run(context, len.div_ceil(group), group) }
    }

    /// Queues `groups` groups of `group` work-items.
    ///
    /// # Safety
    /// The kernel must stay inside its buffers when run with these numbers.
    pub unsafe fn run(self, context: &Arc<Context>, groups: usize, group: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run_or(context, [groups, group], &|| None) }
    }

    /// Like [`run`](Self::run), but `generic` may supply a launch that serves all shapes, with its number of groups and
    /// their size. That launch stands in while this one's program is not built, so it must take the same buffers and
    /// give the same bits.
    ///
    /// # Safety
    /// As for `run`, for both launches.
    pub unsafe fn run_or(
        self,
        context: &Arc<Context>,
        [groups, group]: [usize; 2],
        generic: &dyn Fn() -> Option<(TemplateLaunch<'a>, [usize; 2])>,
    ) -> Result<()> {
        let none = FusedKernel::default();
        let (Epilogue { kernel, buffers }, width) =
            self.epilogue.unwrap_or((Epilogue { kernel: &none, buffers: &[] }, 1));
        let indices = || Indices { kernel, axes: smallvec![(0..kernel.shape.len()).collect()] };
        let choice = Choice {
            tiling: Tiling::Template(self.template),
            group,
            width,
            indices: indices(),
            packs: smallvec![Packs::whole(0, width); kernel.accesses.len()],
            sizes: self.sizes,
            groups,
        };
        let is_large = needs_wide_indices(self.reach.max(self.largest_size));
        let tuned = LaunchPlan { values: self.values, ..LaunchPlan::of(choice, is_large, false) };
        let generic = || {
            let (TemplateLaunch { template, sizes, values, .. }, groups) = generic()?;
            Some(LaunchPlan {
                values,
                ..LaunchPlan::for_any_shape(indices(), Tiling::Template(template), sizes, groups, is_large)
            })
        };
        let request = Request {
            tuned: &tuned,
            generic: &generic,
            is_generic_fast: false,
            only_variant: self.only_variant,
            work: self.reach.max(kernel.len()),
        };
        // SAFETY: the caller's promise.
        unsafe { context.launch(&request, kernel, buffers, &self.buffers) }
    }
}
