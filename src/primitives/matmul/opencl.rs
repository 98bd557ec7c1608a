//! Matrix products; see `matmul.cl`, `matmul_tensor.cl` and `matmul_partials.cl`.

use std::sync::Arc;

use super::operand::{LEFT, MatrixOperand, RIGHT};
use super::tiling::{MatrixTiling, ProductShape, generic, on_tensor_cores, on_warpgroups, portable};
use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, Epilogue, TemplateLaunch, sum_type};
use crate::device::Invocation;
use crate::error::Result;
use crate::ir::FusedKernel;

/// An operand is worth copying to aligned rows if each of its elements is used this often.
const MIN_REUSE: usize = 512;
/// The least of K that is worth a group of its own.
const MIN_SHARE: usize = 128;

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    ranks: [[usize; 3]; 2],
    inputs: &[&DeviceBuffer],
    epilogue: Epilogue<'_>,
) -> Result<()> {
    let (dtype, limits) = (call.dtype(), &context.limits);
    let mut operands = [(0, &LEFT), (1, &RIGHT)]
        .map(|(index, role)| MatrixOperand::new(role, &call.inputs[index], ranks[index], inputs[index]));
    let ([batch, m, n], [_, _, k]) = ([0, 1, 2].map(|axis| call.shape()[axis]), operands[0].shape());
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
        let launch = launch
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
        let launch = operands.iter().fold(launch, |launch, operand| operand.add_to(launch, pack));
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
