//! Makes the nodes of primitives.

use std::sync::Arc;

use super::{copy, defer, defer_at};
use crate::device::Primitive;
use crate::device::{Invocation, Tensor};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{Action, Arg, Node, View, Work};
use crate::layout::{Layout, check_shape};

/// The pending result of `primitive`. If it or an input has no elements, it is all zeros.
pub(crate) fn invoke(
    operation: &'static str,
    primitive: impl Primitive + 'static,
    inputs: &[&View],
    dtype: DType,
    shape: &[usize],
) -> Result<View> {
    let len = check_shape(operation, shape)?;
    // Of pending work, only what is read is computed.
    let narrowed = |view: &&View| {
        let distinct = view.layout.without_repeats();
        if !view.node.is_pending() || distinct.len() >= view.node.len {
            return Ok((*view).clone());
        }
        let layout = Layout::standard(&distinct.shape).broadcast(operation, view.shape())?;
        Ok(copy(&view.with(distinct)).with(layout))
    };
    let inputs = inputs.iter().map(narrowed).collect::<Result<Vec<_>>>()?;
    let described = inputs.iter().map(|view| Tensor { dtype: view.node.dtype, layout: view.layout.clone() });
    let call = Invocation {
        primitive: Arc::new(primitive),
        inputs: described.collect(),
        results: [Tensor { dtype, layout: Layout::standard(shape) }].into(),
    };
    let work = Work::new(
        Action::Primitive(Arc::new(call)),
        inputs.iter().map(|view| Arg::Array(view.node.clone(), None)),
    );
    if len > 0 && inputs.iter().all(|view| view.layout.len() > 0) {
        return Ok(View::whole(defer(dtype, len, work), shape));
    }
    // The zeros still have the place that the primitive would, or its failure.
    let node = Node::pending(dtype, len, None, work);
    let zeros = Work::new(Action::Copy, [Arg::Scalar(Scalar { dtype, parts: [0; 2] })]);
    Ok(View::whole(
        if node.is_pending() { defer_at(dtype, len, node.place, zeros) } else { Arc::new(node) },
        shape,
    ))
}
