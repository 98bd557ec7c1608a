//! Fourier transforms of views.

use super::lanes::along_lanes;
use crate::dtype::DType;
use crate::error::Result;
use crate::exec::invoke;
use crate::graph::View;
use crate::primitives::fft::Fft;

/// Applies a transform of length `len` to each lane along `axis`, and keeps `kept` results of type `dtype`.
pub(crate) fn along(
    operation: &'static str,
    view: &View,
    axis: usize,
    [len, kept]: [usize; 2],
    inverse: bool,
    dtype: DType,
) -> Result<View> {
    along_lanes(operation, view, axis, |rows| {
        invoke(operation, Fft { len, inverse }, &[rows], dtype, &[rows.shape()[0], kept])
    })
}

/// The transform of complex numbers over `axes`.
pub(crate) fn complex(operation: &'static str, view: &View, axes: &[usize], inverse: bool) -> Result<View> {
    // The axis with the smallest stride goes first, since it needs no copy.
    let mut axes = axes.to_vec();
    axes.sort_by_key(|&axis| view.layout.strides[axis].unsigned_abs());
    axes.iter().try_fold(view.clone(), |view, &axis| {
        along(operation, &view, axis, [view.shape()[axis]; 2], inverse, view.node.dtype)
    })
}
