//! Fourier transforms of views.

use super::lanes::round_axis;
use crate::dtype::DType;
use crate::error::Result;
use crate::exec::{dense, invoke};
use crate::graph::View;
use crate::layout::check_shape;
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
    let mut shape = view.layout.shape.clone();
    shape[axis] = kept;
    check_shape(operation, &shape)?;
    round_axis(view, axis, |signals| {
        let shape = [signals.shape()[0], kept, signals.shape()[2]];
        invoke(operation, Fft { len, inverse }, &[&dense(signals)], dtype, &shape)
    })
}

/// The transform of complex numbers over `axes`.
pub(crate) fn complex(operation: &'static str, view: &View, axes: &[usize], inverse: bool) -> Result<View> {
    axes.iter().try_fold(view.clone(), |view, &axis| {
        along(operation, &view, axis, [view.shape()[axis]; 2], inverse, view.node.dtype)
    })
}
