//! Correlations; see `correlate.cl`.

use std::sync::Arc;

use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, Epilogue, TemplateLaunch, sum_type};
use crate::device::{Invocation, Tensor};
use crate::error::Result;

/// The length of equal pieces, of at most `most`, that cover `len`.
fn piece(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    before: [usize; 3],
    inputs: &[&DeviceBuffer],
    epilogue: Epilogue<'_>,
) -> Result<()> {
    let (x, mask, out, limits) =
        (&call.inputs[0].layout, &call.inputs[1].layout, call.shape(), &context.limits);
    let size = sum_type(call.dtype()).size();
    let piece_rows = piece(mask.shape[1], if out[1] == 1 { 1 } else { 7 });
    let piece_cols = piece(mask.shape[2], if piece_rows == 1 { 32 } else { 9 });
    let item_rows = if limits.is_gpu { (16 / size).min(1 << out[1].ilog2()) } else { 1 };
    let mut group = limits.group().min(256);
    let (tile_rows, tile_cols) = loop {
        let down = out[1].div_ceil(item_rows).next_power_of_two().min(8);
        let across = (group / down).clamp(1, out[2].div_ceil(4).next_power_of_two());
        let (rows, cols) = (group / across * item_rows, 4 * across);
        if ((rows + piece_rows) * (cols + piece_cols + 3) + 64) * size <= limits.usable_local_bytes()
            || group == 1
        {
            break (rows, cols);
        }
        group /= 2;
    };

    let (down, across) = (out[1].div_ceil(tile_rows), out[2].div_ceil(tile_cols));
    let mut launch = TemplateLaunch::new(kernel_file!("arithmetic", "correlate"))
        .arithmetic(call.dtype())
        .input("x", call.dtype(), inputs[0])
        .input("mask", call.dtype(), inputs[1])
        .value("x_offset", x.offset)
        .value("mask_offset", mask.offset)
        .define(
            "PADDED",
            (0..3).any(|axis| before[axis] > 0 || out[axis] + mask.shape[axis] > x.shape[axis] + 1),
        )
        .define("ESTIMATED", inputs.len() > 2)
        .define("TILE_COLS", tile_cols)
        .define("ITEM_ROWS", item_rows)
        .define("PIECE_ROWS", piece_rows)
        .define("PIECE_COLS", piece_cols)
        .divisor("TILES_DOWN", down)
        .divisor("TILES_ACROSS", across)
        .divisor("PIECES_DOWN", mask.shape[1].div_ceil(piece_rows))
        .divisor("PIECES_ACROSS", mask.shape[2].div_ceil(piece_cols))
        .emitting(epilogue, out[2] | 4);
    let names = [
        ["X0", "X_STEP0", "MASK0", "MASK_STEP0", "OUT0", "BEFORE0"],
        ["X1", "X_STEP1", "MASK1", "MASK_STEP1", "OUT1", "BEFORE1"],
        ["X2", "X_STEP2", "MASK2", "MASK_STEP2", "OUT2", "BEFORE2"],
    ];
    for (axis, [len, step, mask_len, mask_step, out_len, lead]) in names.into_iter().enumerate() {
        launch = launch.size(len, x.shape[axis]).size(step, x.strides[axis]).size(out_len, out[axis]);
        launch = launch
            .size(mask_len, mask.shape[axis])
            .size(mask_step, mask.strides[axis])
            .size(lead, before[axis]);
    }
    if let Some(Tensor { dtype, layout }) = call.inputs.get(2) {
        launch = launch.input("estimate", *dtype, inputs[2]).value("estimate_offset", layout.offset);
        let names = ["ESTIMATE_STEP0", "ESTIMATE_STEP1", "ESTIMATE_STEP2"];
        launch = names
            .into_iter()
            .zip(&layout.strides)
            .fold(launch, |launch, (name, &stride)| launch.size(name, stride));
    }
    // SAFETY: the caller's promise.
    unsafe { launch.run(context, out[0] * down * across, group) }
}
