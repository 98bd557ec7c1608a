//! Makes the nodes of primitives.

use std::sync::Arc;

use smallvec::SmallVec;

use super::defer::{defer, defer_at};
use super::views::copy;
use crate::device::{Invocation, Primitive, Tensor};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{Action, Arg, Node, PrimitiveWork, View, Work};
use crate::layout::{Layout, check_shape};

/// Whether a primitive would be given a copy of this input. Of pending work, only the part that is read is computed,
/// unless that part is three quarters or more, or the work is of a kind that is always stored whole.
pub(crate) fn is_narrowed(view: &View) -> bool {
    view.node.is_pending()
        && view.layout.without_repeats().len() < view.node.len - view.node.len / 4
        && view.node.pending_work().is_some_and(|work| !work.action.needs_own_kernel())
}

/// The pending result of a primitive that has one; see [`invoke_all`].
pub(crate) fn invoke(
    operation: &'static str,
    primitive: impl Primitive + 'static,
    inputs: &[&View],
    dtype: DType,
    shape: &[usize],
) -> Result<View> {
    Ok(invoke_all(operation, Arc::new(primitive), inputs, &[(dtype, shape)])?.remove(0))
}

/// The pending results of `primitive`, which have these types and shapes. If any of them or an input has no
/// elements, they are all zeros.
pub(crate) fn invoke_all(
    operation: &'static str,
    primitive: Arc<dyn Primitive>,
    inputs: &[&View],
    results: &[(DType, &[usize])],
) -> Result<SmallVec<[View; 1]>> {
    let tensor = |&(dtype, shape): &(DType, &[usize])| {
        check_shape(operation, shape).map(|_| Tensor { dtype, layout: Layout::standard(shape) })
    };
    let results = results.iter().map(tensor).collect::<Result<_>>()?;
    let narrowed = |view: &&View| {
        if !is_narrowed(view) {
            return Ok((*view).clone());
        }
        let distinct = view.layout.without_repeats();
        let layout = Layout::standard(&distinct.shape).broadcast(operation, view.shape())?;
        Ok(copy(&view.with(distinct)).with(layout))
    };
    let inputs = inputs.iter().map(narrowed).collect::<Result<Vec<_>>>()?;
    let described = inputs.iter().map(|view| Tensor { dtype: view.node.dtype, layout: view.layout.clone() });
    let call = Invocation { primitive, inputs: described.collect(), results };
    let is_empty = call.inputs.iter().chain(&call.results).any(|tensor| tensor.layout.len() == 0);
    let (dtype, len, shared) =
        (call.dtype(), call.len(), Arc::new(PrimitiveWork { call, waiting: Default::default() }));
    let work = Work::new(
        Action::Primitive(shared.clone()),
        inputs.into_iter().map(|view| Arg::Array(view.node, None)),
    );
    let first =
        if is_empty { Arc::new(Node::pending(dtype, len, None, work)) } else { defer(dtype, len, work) };

    let result = |(index, Tensor { dtype, layout }): (usize, &Tensor)| {
        let node = match index.checked_sub(1) {
            // The zeros get the device that the primitive would have run on, or else its error.
            _ if is_empty && first.is_pending() => {
                let zeros = Work::new(Action::Copy, [Arg::Scalar(Scalar { dtype: *dtype, parts: [0; 2] })]);
                defer_at(*dtype, layout.len(), first.place.clone(), zeros)
            }
            None => first.clone(),
            Some(later) => defer(
                *dtype,
                layout.len(),
                Work::new(Action::Result(shared.clone(), later), [Arg::Array(first.clone(), None)]),
            ),
        };
        View { node, layout: layout.clone() }
    };
    Ok(shared.call.results.iter().enumerate().map(result).collect())
}
