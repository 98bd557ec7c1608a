//! The typed public interface: [`NdArray`] and [`Expr`], with a file for each family of operations.

mod compose;
mod display;
pub(crate) mod element;
mod expr;
mod interop;
pub(crate) mod make;
mod numbers;
pub(crate) mod operand;
mod random;
mod read;
mod reduce;
mod statistics;
mod trace;
mod views;
mod write;

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

pub use compose::correlate::Mode;
pub use compose::einsum::einsum;
pub(crate) use compose::join::joined;
pub use compose::join::{concatenate, stack};
pub use compose::pad::Padding;
pub use compose::repeat::{broadcast_arrays, meshgrid};
#[cfg(feature = "fft")]
pub(crate) use compose::transform;
pub use element::Element;
pub use expr::map::Zip;
pub(crate) use expr::map::recorded;
pub use expr::opencl_code::{OpenClCode, Outputs};
pub(crate) use numbers::Working;
pub use numbers::{Bitwise, Float, Inexact, Integer, Number, Real};
pub use operand::Operand;
pub use random::Rng;
pub use read::{Evaluate, eval};
pub(crate) use read::{dense_on_host, with_bytes};
pub use statistics::grouped::Grouped;
pub use statistics::masked::Masked;
pub use statistics::rolling::Rolling;
pub use trace::Expr;
pub(crate) use views::reshaped;
pub use write::SliceMut;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, checked, raise};
use crate::graph::{Node, View};

/// An n-dimensional array, on the host or on a device.
///
/// - **It is a value.** Cloning takes constant time, views are arrays that share storage, and a write
///   never changes another array.
/// - **It is lazy.** Operations build an expression; [`eval`](Self::eval) and every read run it, fused
///   into as few kernels as possible.
/// - **Shapes are checked at once.** Operators and methods that return an array panic on a wrong shape,
///   axis or index, except inside [`checked`](crate::checked). A failure while running work is returned
///   by whatever reads the result.
///
/// ```
/// # use ndfuse::prelude::*;
/// let x = array![[3.0, 0.0], [5.0, 1.0]].to_device(&Device::best())?;
/// let y = (&x * &x + x.t()).flip(0);
/// assert_eq!(y.to_vec()?, [25.0, 2.0, 12.0, 5.0]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub struct NdArray<T> {
    pub(crate) view: View,
    derived: OnceLock<Box<Derived>>,
    element: PhantomData<T>,
}

/// Values computed from an array's elements, cached until the elements change.
#[derive(Default)]
struct Derived {
    /// A row-major copy on the host, for indexing and `as_slice` to borrow from when they cannot borrow the array's own
    /// buffer.
    host_copy: OnceLock<View>,
    /// The positions where a mask is true. They are cached because one mask often filters several arrays.
    true_positions: OnceLock<View>,
}

// Pending work is only ever replaced by its result, so a panic leaves nothing half changed.
impl<T> std::panic::UnwindSafe for NdArray<T> {}
impl<T> std::panic::RefUnwindSafe for NdArray<T> {}

impl<T> Clone for NdArray<T> {
    fn clone(&self) -> Self {
        NdArray { view: self.view.clone(), derived: OnceLock::new(), element: PhantomData }
    }
}

/// The failed array that a call returns when it cannot return `error`. The error is also raised as misuse, unless
/// memory ran out or an input had already failed. In the latter case the array carries the input's error instead.
#[cold]
#[track_caller]
pub(crate) fn failure(error: Error, dtype: DType, inputs: &[&View]) -> View {
    let earlier = inputs.iter().find_map(|input| input.node.buffer().err());
    let is_misuse = !matches!(error, Error::OutOfMemory { .. });
    if earlier.is_none() && is_misuse {
        raise(&error);
    }
    let shape = inputs.first().map_or(&[][..], |input| input.shape());
    let place = inputs.first().and_then(|input| input.node.place.clone());
    View::whole(Arc::new(Node::failed(dtype, shape.iter().product(), place, earlier.unwrap_or(error))), shape)
}

/// The failed array that a call returns when it could not evaluate an argument to validate it. That is not the caller's
/// mistake, so the error is not raised.
#[cold]
pub(crate) fn unreadable(error: Error, dtype: DType, shape: &[usize]) -> View {
    View::whole(Arc::new(Node::failed(dtype, shape.iter().product(), None, error)), shape)
}

/// Runs an operation that is built from others, so that a shape or axis error names `operation` and not an inner one.
pub(crate) fn composite<R>(
    operation: &'static str,
    inputs: &[&View],
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let earlier = || inputs.iter().find_map(|input| input.node.buffer().err());
    checked(work).map_err(|error| earlier().unwrap_or_else(|| error.in_operation(operation)))
}

impl<T: Element> NdArray<T> {
    #[inline]
    pub(crate) fn new(view: View) -> Self {
        debug_assert_eq!(view.node.dtype, T::DTYPE);
        NdArray { view, derived: OnceLock::new(), element: PhantomData }
    }

    /// The view, for replacing it or changing its elements. This drops the cached values.
    pub(crate) fn view_mut(&mut self) -> &mut View {
        self.derived.take();
        &mut self.view
    }

    /// The view cached in `slot` of this array's [`Derived`]. `make` computes it on the first call.
    fn remembered(
        &self,
        slot: fn(&Derived) -> &OnceLock<View>,
        make: impl FnOnce() -> Result<View>,
    ) -> Result<&View> {
        let slot = slot(self.derived.get_or_init(Box::default));
        if slot.get().is_none() {
            _ = slot.set(make()?);
        }
        Ok(slot.get().expect("just set"))
    }

    /// Unwraps `result` for a call that cannot return an error. An error goes to [`failure`].
    #[inline]
    #[track_caller]
    pub(crate) fn or_raise(result: Result<View>, inputs: &[&View]) -> Self {
        match result {
            Ok(view) => NdArray::new(view),
            Err(error) => NdArray::new(failure(error, T::DTYPE, inputs)),
        }
    }

    /// Like [`or_raise`](Self::or_raise), for an operation whose only input is this array.
    #[inline]
    #[track_caller]
    pub(crate) fn derive<U: Element>(&self, make: impl FnOnce(&View) -> Result<View>) -> NdArray<U> {
        NdArray::or_raise(make(&self.view), &[&self.view])
    }

    /// Builds an array from other operations on this array and `others`; see [`composite`].
    #[track_caller]
    pub(crate) fn compose<U: Element>(
        &self,
        operation: &'static str,
        others: &[&View],
        make: impl FnOnce() -> Result<NdArray<U>>,
    ) -> NdArray<U> {
        let inputs = [&[&self.view], others].concat();
        NdArray::or_raise(composite(operation, &inputs, || Ok(make()?.view)), &inputs)
    }

    /// An array filled with `value`, on this array's device. If this array has failed, its error is returned.
    pub(crate) fn filled_here<U: Element>(&self, shape: &[usize], value: U) -> Result<NdArray<U>> {
        let filled = self.view.node.buffer().map(|_| NdArray::from_elem(shape, value))?;
        self.view.node.place.as_ref().map_or(Ok(filled.clone()), |place| filled.to_device(place))
    }

    /// The length of each axis.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2, 3], [4, 5, 6]].shape(), [2, 3]);
    /// ```
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// The distance in elements between neighbours along each axis. For a pending array, these are the strides that it
    /// will have once stored.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2, 3], [4, 5, 6]].flip(0).strides(), [-3, 1]);
    /// ```
    pub fn strides(&self) -> &[isize] {
        &self.view.layout.strides
    }

    /// The number of axes.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2, 3]].ndim(), 2);
    /// ```
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2, 3], [4, 5, 6]].len(), 6);
    /// ```
    pub fn len(&self) -> usize {
        self.view.layout.len()
    }

    /// Whether there are no elements.
    ///
    /// ```
    /// assert!(ndfuse::NdArray::<f32>::zeros((0, 3)).is_empty());
    /// ```
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of rows of a matrix.
    ///
    /// # Panics
    /// Unless the array has two axes.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2, 3]].nrows(), 1);
    /// ```
    #[track_caller]
    pub fn nrows(&self) -> usize {
        self.matrix_len("nrows", 0)
    }

    /// The number of columns of a matrix.
    ///
    /// # Panics
    /// Unless the array has two axes.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2, 3]].ncols(), 3);
    /// ```
    #[track_caller]
    pub fn ncols(&self) -> usize {
        self.matrix_len("ncols", 1)
    }

    #[track_caller]
    fn matrix_len(&self, operation: &'static str, axis: usize) -> usize {
        match self.matrix_shape(operation) {
            Ok(shape) => shape[axis],
            Err(error) => {
                failure(error, T::DTYPE, &[&self.view]);
                0
            }
        }
    }

    pub(crate) fn matrix_shape(&self, operation: &'static str) -> Result<[usize; 2]> {
        self.shape()
            .try_into()
            .map_err(|_| Error::shape(operation, self.shape(), "the array must have two axes"))
    }

    /// The element type.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![true].dtype(), ndfuse::DType::Bool);
    /// ```
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// The device where the elements are, or will be computed. A generated array, such as [`zeros`](Self::zeros),
    /// reports the host until [`to_device`](Self::to_device) assigns it a device.
    ///
    /// ```
    /// assert!(ndfuse::array![1, 2].device().is_host());
    /// ```
    pub fn device(&self) -> Device {
        self.view.node.device()
    }

    /// Describes the kernels that [`eval`](Self::eval) would run now, with their OpenCL source if they
    /// run on a device. It runs nothing. The text is for people, and may change.
    ///
    /// ```
    /// let y = (ndfuse::array![1.0, 2.0].flip(0) * 2.0).sqrt();
    /// assert!(y.explain().starts_with("kernel 1 of 1 on host"));
    /// ```
    pub fn explain(&self) -> String {
        crate::exec::explain(&self.view)
    }
}
