//! Matrix products; see `matmul.cl`, `matmul_tensor.cl` and `matmul_partials.cl`.

use std::sync::Arc;

use super::tiling::{MatrixTiling, ProductShape, generic, on_tensor_cores, on_warpgroups, portable};
use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, Epilogue, TemplateLaunch, raw_type, sum_type};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::FusedKernel;
use crate::layout::Layout;

/// An operand is worth copying to aligned rows if each of its elements is used this often.
const MIN_REUSE: usize = 512;
/// The least of K that is worth a group of its own.
const MIN_SHARE: usize = 128;

/// One operand, as `[batch, side, k]`.
struct MatrixOperand<'a> {
    layout: Layout,
    buffer: &'a DeviceBuffer,
    /// Replaces the buffer, once the operand has been aligned.
    copy: Option<DeviceBuffer>,
    dtype: DType,
}

impl MatrixOperand<'_> {
    fn buffer(&self) -> &DeviceBuffer {
        self.copy.as_ref().unwrap_or(self.buffer)
    }

    fn is_along_k(&self) -> bool {
        self.layout.strides[2].unsigned_abs() <= self.layout.strides[1].unsigned_abs()
    }

    /// Whether the operand can be read in aligned packs of `width` elements. A row's last pack may reach past the row's
    /// end, but not past the buffer's.
    fn has_packs(&self, width: usize) -> bool {
        let (dense, Layout { strides, offset, .. }) = (1 + usize::from(self.is_along_k()), &self.layout);
        strides[dense] == 1
            && [strides[0], strides[3 - dense], *offset as isize]
                .iter()
                .all(|step| step % width as isize == 0)
            && (self.layout.span().1 + 1).next_multiple_of(width) <= self.buffer().bytes() / self.dtype.size()
    }

    /// Copies the operand to padded rows, unless it can already be read in aligned packs of `width`.
    fn align(&mut self, context: &Arc<Context>, width: usize) -> Result<()> {
        if self.has_packs(width) {
            return Ok(());
        }
        let mut from = self.layout.clone();
        from.shape[0] = if from.strides[0] == 0 { 1 } else { from.shape[0] };
        let order = if self.is_along_k() { [0, 1, 2] } else { [0, 2, 1] };
        let mut padded = from.pick(order).shape;
        // Each row is padded to whole cache lines.
        padded[2] = padded[2].next_multiple_of(8 * width);
        let to = Layout { shape: from.shape.clone(), ..Layout::standard(&padded).pick(order) };
        let copy = DeviceBuffer::allocate(context, padded.iter().product(), self.dtype.size())?;
        // SAFETY: both layouts lie inside their buffers, and the copy is new.
        unsafe {
            context.run(
                &FusedKernel::copy(self.dtype, &from, &to),
                &Default::default(),
                &[self.buffer, &copy],
            )
        }?;
        (self.layout, self.copy) = (to.broadcast("dot", &self.layout.shape)?, Some(copy));
        Ok(())
    }
}

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    inputs: &[&DeviceBuffer],
    epilogue: Epilogue<'_>,
) -> Result<()> {
    let (dtype, limits) = (call.dtype(), &context.limits);
    let mut operands = [(0, [0, 1, 2]), (1, [0, 2, 1])].map(|(index, order): (usize, _)| {
        let mut layout = call.inputs[index].layout.pick(order);
        layout.strides[0] *= isize::from(layout.shape[0] > 1);
        MatrixOperand { layout, buffer: inputs[index], copy: None, dtype }
    });
    let ([batch, m, n], k) = ([0, 1, 2].map(|axis| call.shape()[axis]), operands[0].layout.shape[2]);
    let (sizes, larger) = (ProductShape { batch, m, n, k }, &operands[usize::from(m < n)]);
    let tensor = on_warpgroups(dtype, sizes, limits)
        .filter(|_| context.has_sm_90a())
        .or_else(|| on_tensor_cores(dtype, sizes, larger.has_packs(16 / dtype.size()), limits));
    let must_align = tensor.is_some();
    let tiling = tensor.unwrap_or_else(|| portable(dtype, sizes, larger.is_along_k(), limits));
    let MatrixTiling { tile, resident, pack, run, .. } = tiling;
    for (operand, reuse) in operands.iter_mut().zip([n, m]) {
        if must_align || (reuse >= MIN_REUSE && k >= MIN_REUSE) {
            operand.align(context, pack)?;
        }
    }

    // With too few tiles to fill the device, K is split among several groups.
    let (down, across) = (m.div_ceil(tile[0]), n.div_ceil(tile[1]));
    let resident = limits.compute_units * resident;
    let share =
        k.div_ceil((resident / (batch * down * across)).max(1)).max(MIN_SHARE).next_multiple_of(tile[2]);
    let parts = k.div_ceil(share);

    let sized = |MatrixTiling { launch, tile, group, is_persistent, pack, .. }, is_even: bool| {
        let (down, across) = (m.div_ceil(tile[0]), n.div_ceil(tile[1]));
        let mut launch = launch
            .arithmetic(dtype)
            .define("TILE_M", tile[0])
            .define("TILE_N", tile[1])
            .define("DEPTH", tile[2])
            .define("EVEN", is_even)
            .size("M", m)
            .size("N", n)
            .size("K", k)
            .size("SHARE", share)
            .divisor("BATCH", batch)
            .divisor("TILES_DOWN", down)
            .divisor("TILES_ACROSS", across);
        let names = [
            ["a", "a_offset", "A_PACK", "A_RAW", "A_ALONG_K", "A_BATCH_STEP", "A_SIDE_STEP", "A_K_STEP"],
            ["b", "b_offset", "B_PACK", "B_RAW", "B_ALONG_K", "B_BATCH_STEP", "B_SIDE_STEP", "B_K_STEP"],
        ];
        for (operand, [name, offset, width, raw, along_k, steps @ ..]) in operands.iter().zip(names) {
            let pack = if operand.has_packs(pack) { pack } else { 1 };
            launch = (steps.into_iter().zip(&operand.layout.strides))
                .fold(launch, |launch, (name, &stride)| launch.size(name, stride))
                .input(name, dtype, operand.buffer())
                .value(offset, operand.layout.offset)
                .define(width, pack)
                .define_text(raw, raw_type(pack * dtype.size()))
                .define(along_k, operand.is_along_k());
        }
        let tiles = parts * batch * down * across;
        if is_persistent {
            (launch.value("tiles", tiles), [tiles.min(resident), group])
        } else {
            (launch, [tiles, group])
        }
    };
    let (launch, groups) = sized(tiling, k.is_multiple_of(tile[2]));
    // Complex products have no generic variant. Only some tilings pad K, and the padding would change a complex sum of
    // -0, so the variants could differ in their bits.
    let any_shape = || (!must_align && !dtype.is_complex()).then(|| sized(generic(dtype, limits), false));
    if parts == 1 {
        // SAFETY: the caller's promise.
        return unsafe { launch.emitting(epilogue, n | run).run_or(context, groups, &any_shape) };
    }

    let (sums, len) = (sum_type(dtype), call.len());
    let partials = DeviceBuffer::allocate(context, parts * len, sums.size())?;
    let keep = Epilogue { kernel: &FusedKernel::keeping_result(sums, parts * len), buffers: &[&partials] };
    let adders = limits.group().min(256);
    let team = (1 << (parts / 4).max(1).ilog2()).min(adders.div_ceil(16));
    let add_up = TemplateLaunch::new(kernel_file!("matmul_partials"))
        .define_type("ACC", sums)
        .size("TEAM", team)
        .size("PARTS", parts)
        .size("LEN", len)
        .input("partials", sums, &partials);
    // SAFETY: the caller's promise; there is room for every part.
    unsafe {
        launch.emitting(keep, n | run).run_or(context, groups, &any_shape)?;
        let groups = [len.div_ceil(adders / team), adders];
        add_up.clone().emitting(epilogue, 1).run_or(context, groups, &|| Some((add_up.clone(), groups)))
    }
}
