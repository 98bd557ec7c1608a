//! How a product's kernel reads an operand; see `matmul_operands.cl`.

use std::sync::Arc;

use super::MAX_NESTED;
use crate::backend::opencl::{Context, DeviceBuffer, TemplateLaunch, raw_type};
use crate::device::Tensor;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::FusedKernel;
use crate::layout::{Axes, Layout};

/// The kernel's names for the numbers of one axis.
pub(crate) struct AxisNames {
    pub step: &'static str,
    pub nesting: &'static str,
    runs_and_jumps: [[&'static str; 2]; MAX_NESTED - 1],
}

/// The kernel's names for one operand.
pub(crate) struct Role {
    pub buffer: &'static str,
    pub offset: &'static str,
    pub pack: &'static str,
    pub raw: &'static str,
    pub along_k: &'static str,
    /// For the batch, the side and K.
    pub axes: [AxisNames; 3],
    /// Which of the input's batch, rows and columns those three are.
    order: [usize; 3],
}

macro_rules! role {
    ($buffer:literal, $name:literal, $order:expr) => {
        Role {
            buffer: $buffer,
            offset: concat!($buffer, "_offset"),
            pack: concat!($name, "_PACK"),
            raw: concat!($name, "_RAW"),
            along_k: concat!($name, "_ALONG_K"),
            axes: [role!($name, "_BATCH"), role!($name, "_SIDE"), role!($name, "_K")],
            order: $order,
        }
    };
    ($name:literal, $axis:literal) => {
        AxisNames {
            step: concat!($name, $axis, "_STEP"),
            nesting: concat!($name, $axis, "_NESTING"),
            runs_and_jumps: [
                [concat!($name, $axis, "_RUN1"), concat!($name, $axis, "_JUMP1")],
                [concat!($name, $axis, "_RUN2"), concat!($name, $axis, "_JUMP2")],
                [concat!($name, $axis, "_RUN3"), concat!($name, $axis, "_JUMP3")],
            ],
        }
    };
}

pub(crate) static LEFT: Role = role!("a", "A", [0, 1, 2]);
pub(crate) static RIGHT: Role = role!("b", "B", [0, 2, 1]);

/// One operand, as `[batch, side, k]`.
pub(super) struct MatrixOperand<'a> {
    role: &'static Role,
    /// The axes in memory that each of the three runs over. There is at least one.
    groups: [Axes; 3],
    offset: usize,
    buffer: &'a DeviceBuffer,
    /// Replaces the buffer, once the operand has been aligned.
    copy: Option<DeviceBuffer>,
    dtype: DType,
}

impl<'a> MatrixOperand<'a> {
    /// `ranks` says how many of the input's axes make up its batch, its rows and its columns.
    pub fn new(role: &'static Role, input: &Tensor, ranks: [usize; 3], buffer: &'a DeviceBuffer) -> Self {
        let mut axes = input.layout.axes();
        let mut groups: [Axes; 3] = ranks.map(|rank| axes.by_ref().take(rank).collect());
        if let [(1, stride)] = &mut groups[0][..] {
            *stride = 0;
        }
        let groups = role.order.map(|axis| std::mem::take(&mut groups[axis]));
        MatrixOperand { role, groups, offset: input.layout.offset, buffer, copy: None, dtype: input.dtype }
    }

    pub fn shape(&self) -> [usize; 3] {
        self.groups.each_ref().map(|group| group.iter().map(|axis| axis.0).product())
    }

    fn layout(&self) -> Layout {
        Layout::from_axes(self.groups.iter().flatten().copied(), self.offset)
    }

    fn buffer(&self) -> &DeviceBuffer {
        self.copy.as_ref().unwrap_or(self.buffer)
    }

    fn innermost(&self, axis: usize) -> (usize, isize) {
        self.groups[axis][self.groups[axis].len() - 1]
    }

    pub fn is_along_k(&self) -> bool {
        self.innermost(2).1.unsigned_abs() <= self.innermost(1).1.unsigned_abs()
    }

    /// Whether the operand can be read in aligned packs of `width` elements. A row's last pack may reach past the row's
    /// end, but not past the buffer's.
    pub fn has_packs(&self, width: usize) -> bool {
        let (dense, layout) = (1 + usize::from(self.is_along_k()), self.layout());
        let (run, step) = self.innermost(dense);
        step == 1
            && (self.groups[dense].len() == 1 || run.is_multiple_of(width))
            && layout.has_aligned_runs(width)
            && (layout.span().1 + 1).next_multiple_of(width) <= self.buffer().bytes() / self.dtype.size()
    }

    /// Copies the operand to padded rows, unless it can already be read in aligned packs of `width`.
    pub fn align(&mut self, context: &Arc<Context>, width: usize) -> Result<()> {
        if self.has_packs(width) {
            return Ok(());
        }
        let (mut from, shape) = (self.layout(), self.shape());
        let mut distinct = shape;
        if let [(_, 0)] = self.groups[0][..] {
            (from.shape[0], distinct[0]) = (1, 1);
        }
        let order = if self.is_along_k() { [0, 1, 2] } else { [0, 2, 1] };
        let mut padded = order.map(|axis| distinct[axis]);
        // Each row is padded to whole cache lines.
        padded[2] = padded[2].next_multiple_of(8 * width);
        let to = Layout { shape: distinct[..].into(), ..Layout::standard(&padded).pick(order) };
        let split = to.reshape(&from.shape).expect("it only splits axes");
        let copy = DeviceBuffer::allocate(context, padded.iter().product(), self.dtype.size())?;
        // SAFETY: both layouts lie inside their buffers, and the copy is new.
        unsafe {
            context.run(
                &FusedKernel::copy(self.dtype, &from, &split),
                &Default::default(),
                &[self.buffer, &copy],
            )
        }?;
        let strides = to.broadcast("dot", &shape)?.strides;
        self.groups = [0, 1, 2].map(|axis| [(shape[axis], strides[axis])][..].into());
        (self.offset, self.copy) = (0, Some(copy));
        Ok(())
    }

    /// Gives the operand to a kernel that loads up to `pack` elements at a time.
    pub fn add_to<'b>(&'b self, mut launch: TemplateLaunch<'b>, pack: usize) -> TemplateLaunch<'b> {
        let (role, pack) = (self.role, if self.has_packs(pack) { pack } else { 1 });
        for (axis, (names, group)) in role.axes.iter().zip(&self.groups).enumerate() {
            launch = launch.size(names.step, self.innermost(axis).1).define(names.nesting, group.len() - 1);
            let mut inside = 1;
            for (pair, [run, jump]) in group.windows(2).rev().zip(names.runs_and_jumps) {
                let [(_, outer), (len, inner)] = [pair[0], pair[1]];
                inside *= len;
                launch = launch.divisor(run, inside).size(jump, outer - inner * len as isize);
            }
        }
        launch
            .input(role.buffer, self.dtype, self.buffer())
            .value(role.offset, self.offset)
            .define(role.pack, pack)
            .define_text(role.raw, raw_type(pack * self.dtype.size()))
            .define(role.along_k, self.is_along_k())
    }
}
