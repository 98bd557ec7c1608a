//! Scalars and arrays as arguments, and how they are broadcast together into the operands of a node.

use smallvec::SmallVec;

use super::element::erase;
use super::{Element, NdArray, failure};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::exec::defer;
use crate::graph::{self, Action, View, Work};
use crate::layout::{Dims, common_shape};
use crate::op::Op;

/// An [`Operand`] with its element type erased.
pub struct OperandRef<'a>(Form<'a>);

enum Form<'a> {
    Scalar(Scalar),
    Array(&'a View),
}

impl<'a> OperandRef<'a> {
    #[inline]
    pub(crate) fn array(view: &'a View) -> OperandRef<'a> {
        OperandRef(Form::Array(view))
    }

    pub(crate) fn scalar(scalar: Scalar) -> OperandRef<'a> {
        OperandRef(Form::Scalar(scalar))
    }

    /// The operand as an array. A scalar becomes an array with no axes.
    pub(crate) fn to_view(&self) -> View {
        match self.0 {
            Form::Scalar(scalar) => View::whole(
                defer(scalar.dtype, 1, Work::new(Action::Copy, [graph::Arg::Scalar(scalar)])),
                &[],
            ),
            Form::Array(view) => view.clone(),
        }
    }

    #[inline]
    pub(crate) fn view(&self) -> Option<&'a View> {
        match self.0 {
            Form::Scalar(_) => None,
            Form::Array(view) => Some(view),
        }
    }

    /// This operand as the input of a node of shape `shape`, if it needs no layout: a scalar, or a whole array of that
    /// shape.
    #[inline(always)]
    fn as_is(&self, shape: &[usize]) -> Option<graph::Arg> {
        match self.0 {
            Form::Scalar(scalar) => Some(graph::Arg::Scalar(scalar)),
            Form::Array(view) if view.is_whole() && view.shape().iter().eq(shape) => {
                Some(graph::Arg::Array(view.node.clone(), None))
            }
            Form::Array(_) => None,
        }
    }

    /// This argument as the input of a node of shape `shape`.
    #[inline]
    pub(crate) fn operand(&self, operation: &'static str, shape: &[usize]) -> Result<graph::Arg> {
        match self.0 {
            Form::Scalar(scalar) => Ok(graph::Arg::Scalar(scalar)),
            Form::Array(view) => view.broadcast_operand(operation, shape),
        }
    }
}

mod sealed {
    pub trait Operand<T> {}
}

/// A scalar, an array or a borrowed array with elements of type `T`.
///
/// ```
/// # use ndfuse::prelude::*;
/// let a = array![1, 5];
/// assert_eq!(a.maximum(3), a.maximum(&array![3, 3]));
/// ```
#[diagnostic::on_unimplemented(
    message = "expected a `{T}` or an array of them, found `{Self}`",
    note = "types never promote: write a float as `0.0`, and `cast` an array"
)]
pub trait Operand<T>: sealed::Operand<T> {
    #[doc(hidden)]
    fn argument(&self) -> OperandRef<'_>;
}

macro_rules! operands {
    ($($ty:ty: |$value:ident| $form:expr),*) => {$(
        impl<T: Element> sealed::Operand<T> for $ty {}
        impl<T: Element> Operand<T> for $ty {
            #[inline]
            fn argument(&self) -> OperandRef<'_> {
                let $value = self;
                OperandRef($form)
            }
        }
    )*};
}

operands!(T: |v| Form::Scalar(erase(*v)), NdArray<T>: |a| Form::Array(&a.view), &NdArray<T>: |a| Form::Array(&a.view));

/// A node for elementwise work on `args`, broadcast together.
#[inline]
pub(crate) fn combine(
    operation: &'static str,
    action: Action,
    dtype: DType,
    args: &[OperandRef<'_>],
) -> Result<View> {
    // The usual case, whole arrays of one shape or a scalar, has nothing to check or broadcast.
    if let [left, right] = args
        && let Some(view) = left.view().or(right.view())
        && let (Some(left), Some(right)) = (left.as_is(view.shape()), right.as_is(view.shape()))
    {
        let work = Work { action, operands: SmallVec::from_buf([left, right]) };
        return Ok(View::whole(defer(dtype, view.node.len, work), view.shape()));
    }
    let mut views = args.iter().filter_map(OperandRef::view);
    let first = views.next();
    let mut common: Option<Dims> = None;
    for view in views {
        let shape = common.as_deref().or(first.map(View::shape)).unwrap_or_default();
        if !shape.iter().eq(view.shape()) {
            common = Some(common_shape(operation, shape, view.shape())?);
        }
    }
    let shape = common.as_deref().or(first.map(View::shape)).unwrap_or_default();
    let mut operands = SmallVec::new();
    for arg in args {
        operands.push(arg.operand(operation, shape)?);
    }
    Ok(View::whole(defer(dtype, shape.iter().product(), Work { action, operands }), shape))
}

/// Like [`combine`], for a call that cannot return an error. Not generic, so it is compiled only once.
#[track_caller]
pub(crate) fn combine_or_raise(
    operation: &'static str,
    action: Action,
    dtype: DType,
    args: &[OperandRef<'_>],
) -> View {
    match combine(operation, action, dtype, args) {
        Ok(view) => view,
        Err(error) => failure(error, dtype, &args.iter().filter_map(OperandRef::view).collect::<Vec<_>>()),
    }
}

impl<T: Element> NdArray<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn apply(op: Op, args: &[OperandRef<'_>]) -> Self {
        NdArray::apply_as(op.name(), op, args)
    }

    /// Like [`apply`](Self::apply), for an operation that the caller knows by another name.
    #[inline]
    #[track_caller]
    pub(crate) fn apply_as(operation: &'static str, op: Op, args: &[OperandRef<'_>]) -> Self {
        NdArray::new(combine_or_raise(operation, Action::Apply(op), T::DTYPE, args))
    }
}
