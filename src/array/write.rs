//! Writes. None of them changes another array or an earlier expression.

use std::fmt;
use std::sync::{Arc, Once};

use super::operand::OperandRef;
use super::{Element, NdArray, Operand};
use crate::error::Result;
use crate::exec::{self as engine, copy, defer, defer_at, evaluate};
use crate::graph::{self, Action, Node, View, Work};
use crate::layout::{IntoShape, Layout, SliceElem};
use crate::op::Op;

/// A region of an array that can be written to, from [`NdArray::slice_mut`].
///
/// It also has the assigning operators, such as `+=`. Writes are lazy like all work. Their cost is proportional to the
/// region, unless the storage is still shared when they run, in which case the whole array is copied.
///
/// ```
/// # use ndfuse::prelude::*;
/// let mut a = array![1, 2, 3, 4];
/// let mut tail = a.slice_mut(s![2..]);
/// tail *= 10;
/// assert_eq!(a, array![1, 2, 30, 40]);
/// ```
#[must_use = "nothing is written until `assign`, `fill` or an assigning operator is used"]
pub struct SliceMut<'a, T> {
    array: &'a mut NdArray<T>,
    /// The positions to write, as a layout over the array's node.
    region: Layout,
}

impl<T: Element> fmt::Debug for SliceMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        NdArray::<T>::new(self.array.view.with(self.region.clone())).fmt(f)
    }
}

/// Whether a write should first copy the view into compact storage. That is so if its elements share positions, or if
/// it is part of a larger node that is shared or pending, all of which would otherwise be copied or computed.
fn wants_own_storage(view: &View) -> bool {
    view.layout.may_overlap()
        || (view.layout.len() < view.node.len
            && (Arc::strong_count(&view.node) > 1 || view.node.is_pending()))
}

/// Warns, once per process, of a write to a view of a shared array. That is a mistake if the view is a temporary, but a
/// temporary cannot be told from a view that the caller keeps.
#[inline]
fn warn_if_part_of_another(view: &View) {
    static WARNING: Once = Once::new();
    if view.layout.len() < view.node.len && Arc::strong_count(&view.node) > 1 {
        WARNING.call_once(|| {
            log::warn!("a write to a view does not change the array that it is a part of; `set_slice` and `slice_mut` on that array do")
        });
    }
}

/// `op` of `current` and `right`, with the shape of `current`.
#[inline]
fn combined(operation: &'static str, op: Op, current: &View, right: &OperandRef<'_>) -> Result<View> {
    let work = Work::new(Action::Apply(op), [current.operand(), right.operand(operation, current.shape())?]);
    Ok(View::whole(defer(current.node.dtype, current.layout.len(), work), current.shape()))
}

/// The base for a write to `node`. If its elements are generated and shared, as in `vec![NdArray::zeros(n); 2]`, they
/// are generated again for the write, which is quicker than storing them and then copying them.
#[inline]
fn own_if_generated(node: &Arc<Node>) -> Arc<Node> {
    if node.is_generated() && Arc::strong_count(node) > 1 {
        copy(&View::whole(Arc::clone(node), &[node.len])).node
    } else {
        Arc::clone(node)
    }
}

/// `target` with the elements of its node in `region` replaced by `value`.
pub(super) fn written(
    operation: &'static str,
    target: &View,
    region: &Layout,
    value: &OperandRef<'_>,
) -> Result<View> {
    let (base, dtype) = (&target.node, target.node.dtype);
    let value = value.operand(operation, &region.shape)?;
    let node = match value {
        _ if region.len() == 0 => Arc::clone(base),
        _ if region.is_whole(base.len) && base.buffer().is_ok() => {
            defer_at(dtype, base.len, base.place.clone(), Work::new(Action::Copy, [value]))
        }
        _ => {
            // The value needs a node of its own, which serves as a temporary if the value overlaps the region.
            let value = match &value {
                graph::Arg::Array(node, layout) if layout.is_some() || Arc::ptr_eq(node, base) => {
                    graph::Arg::Array(defer(dtype, region.len(), Work::new(Action::Copy, [value])), None)
                }
                _ => value,
            };
            let operands = [graph::Arg::Array(own_if_generated(base), None), value];
            defer(dtype, base.len, Work::new(Action::Update(Arc::new(region.clone())), operands))
        }
    };
    Ok(View { node, layout: target.layout.clone() })
}

impl<T: Element> SliceMut<'_, T> {
    /// Overwrites the region with `value`, broadcast to its shape. The value may be a view of the same
    /// array, even one that overlaps the region.
    ///
    /// # Panics
    /// If `value` does not broadcast to the region.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let mut a = array![1, 2, 3, 4];
    /// let head = a.slice(s![..3]);
    /// a.slice_mut(s![1..]).assign(head);
    /// assert_eq!(a, array![1, 1, 2, 3]);
    /// ```
    #[track_caller]
    pub fn assign(&mut self, value: impl Operand<T>) {
        self.assign_as("assign", value);
    }

    #[track_caller]
    fn assign_as(&mut self, operation: &'static str, value: impl Operand<T>) {
        let operand = value.argument();
        self.replace(written(operation, &self.array.view, &self.region, &operand), &operand);
        self.run_if_small(value);
    }

    /// Ends a write by running it now if it is small. `value` is dropped first, since it may be a view of the array,
    /// which would force a copy.
    #[inline]
    pub(super) fn run_if_small(&self, value: impl Sized) {
        self.array.run_if_small(value);
    }

    /// Sets every element of the region to `value`.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let mut m = array![[1, 2], [3, 4]];
    /// m.slice_mut(s![.., 0]).fill(0);
    /// assert_eq!(m, array![[0, 2], [0, 4]]);
    /// ```
    pub fn fill(&mut self, value: T) {
        self.assign(value);
    }

    #[track_caller]
    pub(super) fn update(&mut self, operation: &'static str, op: Op, right: OperandRef<'_>) {
        let target = &self.array.view;
        let value = combined(operation, op, &target.with(self.region.clone()), &right);
        self.replace(
            value.and_then(|value| written(operation, target, &self.region, &OperandRef::array(&value))),
            &right,
        );
    }

    #[track_caller]
    fn replace(&mut self, result: Result<View>, value: &OperandRef<'_>) {
        if result.is_err() {
            // The failed array has a layout of its own, which the region may not lie in.
            self.region = Layout::standard(&[0]);
        }
        self.array.replace(result, value);
    }
}

impl<T: Element> NdArray<T> {
    #[inline]
    #[track_caller]
    fn replace(&mut self, result: Result<View>, value: &OperandRef<'_>) {
        *self = NdArray::or_raise(result, &[&self.view, value.view().unwrap_or(&self.view)]);
    }

    /// See [`SliceMut::run_if_small`].
    #[inline]
    pub(super) fn run_if_small(&self, value: impl Sized) {
        drop(value);
        engine::write_now(&self.view.node);
    }

    /// What the assigning operators do.
    #[track_caller]
    pub(super) fn update(&mut self, operation: &'static str, op: Op, right: OperandRef<'_>) {
        if self.view.is_whole()
            || self.view.node.is_pending()
            || Arc::strong_count(&self.view.node) > 1
            || wants_own_storage(&self.view)
        {
            // The result reuses this array's buffer if nothing else holds it when the work runs.
            self.replace(combined(operation, op, &self.view, &right), &right);
        } else {
            SliceMut { region: self.view.layout.clone(), array: self }.update(operation, op, right);
        }
    }

    /// A region to write to, described by [`s!`](crate::s).
    ///
    /// # Panics
    /// As [`slice`](Self::slice) does.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let mut m = NdArray::<i32>::zeros((2, 2));
    /// let before = m.clone();
    /// m.slice_mut(s![1]).assign(array![7, 8]);
    /// assert_eq!((before, m), (array![[0, 0], [0, 0]], array![[0, 0], [7, 8]]));
    /// ```
    #[track_caller]
    pub fn slice_mut(&mut self, slice: &[SliceElem]) -> SliceMut<'_, T> {
        self.region(|layout| layout.slice("slice_mut", slice))
    }

    #[inline]
    #[track_caller]
    fn region(&mut self, select: impl FnOnce(&Layout) -> Result<Layout>) -> SliceMut<'_, T> {
        self.derived.take();
        warn_if_part_of_another(&self.view);
        if wants_own_storage(&self.view) {
            let is_shared = !self.view.node.is_pending() && Arc::strong_count(&self.view.node) > 1;
            self.view = copy(&self.view);
            self.device().counters().bytes_copied_on_write.add(if is_shared {
                self.view.node.bytes()
            } else {
                0
            });
        }
        let region = match select(&self.view.layout) {
            Ok(region) => region,
            Err(error) => {
                *self = NdArray::or_raise(Err(error), &[&self.view]);
                Layout::standard(&[0])
            }
        };
        SliceMut { array: self, region }
    }

    /// Overwrites a region with `value`, broadcast to its shape. Unlike with [`slice_mut`](Self::slice_mut), the value
    /// can be made from this array in the same statement.
    ///
    /// # Panics
    /// As [`slice`](Self::slice) does, and if `value` does not broadcast to the region.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let mut p = array![[1, 2], [3, 4]];
    /// p.set_slice(s![0], p.row(1));
    /// assert_eq!(p, array![[3, 4], [3, 4]]);
    /// ```
    #[track_caller]
    pub fn set_slice(&mut self, slice: &[SliceElem], value: impl Operand<T>) {
        self.region(|layout| layout.slice("set_slice", slice)).assign_as("set_slice", value);
    }

    /// The [diagonal](Self::diag), to write to.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let mut m = array![[1, 2], [3, 4]];
    /// let mut diagonal = m.diag_mut();
    /// diagonal += 10;
    /// assert_eq!(m, array![[11, 2], [3, 14]]);
    /// ```
    pub fn diag_mut(&mut self) -> SliceMut<'_, T> {
        self.region(|layout| Ok(layout.diagonal()))
    }

    /// Sets one element, now. It takes constant time once the storage is this array's alone; on a
    /// device it also waits for queued work, so prefer [`slice_mut`](Self::slice_mut) there.
    ///
    /// Call it on the array that should change. A view is an array of its own, so `a.row(0).set(0, 3.0)` leaves `a` as
    /// it is.
    ///
    /// # Errors
    /// If the index is out of range, or pending work or a needed copy fails. The array is then unchanged.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let mut m = NdArray::zeros((2, 2));
    /// m.set([0, 1], 5)?;
    /// assert_eq!(m, array![[0, 5], [0, 0]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn set(&mut self, index: impl IntoShape, value: T) -> Result<()> {
        set(self.view_mut(), &index.dims(), bytemuck::bytes_of(&value))
    }
}

fn set(view: &mut View, index: &[usize], bytes: &[u8]) -> Result<()> {
    view.node.buffer()?;
    view.layout.position("set", index)?;
    warn_if_part_of_another(view);
    engine::make_exclusive(view)?;
    let position = view.layout.position("set", index)?;
    // SAFETY: nothing else holds the node or its buffer.
    unsafe { evaluate(&view.node)?.write(position * bytes.len(), bytes) }
}
