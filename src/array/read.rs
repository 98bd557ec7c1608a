//! Running work, moving arrays, and getting at their elements.

use std::ops::Index;
use std::sync::Arc;

use super::element::placeholder;
use super::operand::OperandRef;
use super::{Element, NdArray};
use crate::backend::host::uninitialised_vec;
use crate::device::Device;
use crate::error::{Error, Result, raise};
use crate::exec::{self as engine, evaluate};
use crate::graph::View;
use crate::layout::{IntoShape, Layout};

mod sealed {
    pub trait Evaluate {}
}

/// An array of any element type, for [`eval`](fn@eval).
///
/// ```
/// # use ndfuse::prelude::*;
/// let (numbers, flags) = (array![1] + 1, !array![true]);
/// let both: [&dyn ndfuse::Evaluate; 2] = [&numbers, &flags];
/// ndfuse::eval(&both)?;
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub trait Evaluate: sealed::Evaluate {
    #[doc(hidden)]
    fn erased(&self) -> OperandRef<'_>;
}

impl<T: Element> sealed::Evaluate for NdArray<T> {}
impl<T: Element> Evaluate for NdArray<T> {
    fn erased(&self) -> OperandRef<'_> {
        OperandRef::array(&self.view)
    }
}

/// Runs the pending work of several arrays. Arrays with the same number of elements on the same device share kernels,
/// at most eight to a kernel, and so read their common inputs once. Scans, writes, products, sorts and transforms get
/// their own kernels. Unlike [`NdArray::eval`], this does not copy a view into standard layout.
///
/// # Errors
/// If any of the work fails.
///
/// ```
/// # use ndfuse::prelude::*;
/// let x = array![0.0, 1.0];
/// let (sine, positive) = (x.sin(), x.greater(0.0));
/// ndfuse::eval(&[&sine, &positive])?;
/// assert_eq!(sine.explain(), "nothing to run\n");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn eval(arrays: &[&dyn Evaluate]) -> Result<()> {
    let nodes = || arrays.iter().filter_map(|array| Some(&array.erased().view()?.node));
    engine::evaluate_all(nodes())?;
    nodes().try_for_each(|node| node.buffer().map(drop))
}

/// Copies the elements of `view` to `to`, in row-major order.
///
/// # Safety
/// `to` must have room for all the elements.
unsafe fn read_into(view: &View, to: *mut u8) -> Result<()> {
    let view = engine::readable(view)?;
    // SAFETY: a view lies inside its node; the rest is the caller's promise.
    unsafe { evaluate(&view.node)?.read(view.node.dtype, &view.layout, to) }
}

/// The elements of `view`, stored on the host in row-major order.
pub(crate) fn dense_on_host(view: &View) -> Result<View> {
    engine::standard(&engine::to_device(&engine::standard(view)?, &Device::host())?)
}

/// Calls `f` with the bytes of the view's elements in row-major order. They are copied only if they are not already on
/// the host in that order.
pub(crate) fn with_bytes<R>(view: &View, f: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
    let view = dense_on_host(view)?;
    let len = view.layout.len() * view.node.dtype.size();
    match host_address(&view, view.layout.offset).filter(|_| len > 0) {
        // SAFETY: the elements are contiguous and have no padding, and nobody writes them while `view` shares them.
        Some(start) => f(unsafe { std::slice::from_raw_parts(start, len) }),
        None => f(&[]),
    }
}

/// The address of the element at `position`, if the view's node is stored on the host.
#[inline]
fn host_address(view: &View, position: usize) -> Option<*mut u8> {
    let buffer = view.node.result.get()?.as_ref().ok()?.on_host()?;
    Some(buffer.as_ptr().wrapping_add(position.wrapping_mul(view.node.dtype.size())))
}

impl<T: Element> NdArray<T> {
    /// Runs pending work and gives the result in standard layout, so a flipped, permuted, stepped or
    /// broadcast view is copied. On a device the work is only queued; reads wait for it.
    ///
    /// # Errors
    /// If the work fails. It then stays pending, and can be tried again.
    ///
    /// ```
    /// let flipped = ndfuse::array![1, 2, 3].flip(0);
    /// assert_eq!((flipped.strides(), flipped.eval()?.strides()), (&[-1][..], &[1][..]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn eval(&self) -> Result<Self> {
        engine::standard(&self.view).map(NdArray::new)
    }

    /// This array on `device`. Pending work runs on the array's current device, and only the elements that the view
    /// covers are moved. A generated array, such as [`zeros`](Self::zeros), moves nothing: it is generated on `device`.
    ///
    /// # Errors
    /// If pending work or the transfer fails.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let device = Device::best();
    /// assert_eq!(array![1, 2].to_device(&device)?.device(), device);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        engine::to_device(&self.view, device).map(NdArray::new)
    }

    /// This array on the host; see [`to_device`](Self::to_device).
    ///
    /// # Errors
    /// If pending work or the transfer fails.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert!(array![1, 2].to_device(&Device::best())?.to_host()?.device().is_host());
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn to_host(&self) -> Result<Self> {
        self.to_device(&Device::host())
    }

    /// The elements in row-major order, whatever the strides.
    ///
    /// # Errors
    /// If pending work fails or memory runs out.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].t().to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let view = engine::readable(&self.view)?;
        let mut elements = uninitialised_vec::<T>(self.len())?;
        // SAFETY: the vector has room for the elements, and reading initialises them all.
        unsafe {
            read_into(&view, elements.as_mut_ptr().cast())?;
            elements.set_len(self.len());
        }
        Ok(elements)
    }

    /// Like [`to_vec`](Self::to_vec), but hands back the `Vec` that the array was made from, without
    /// copying, if nothing else shares it.
    ///
    /// # Errors
    /// If pending work fails or memory runs out.
    ///
    /// ```
    /// let elements = vec![1, 2, 3];
    /// let address = elements.as_ptr();
    /// let doubled = ndfuse::NdArray::from_vec(elements) * 2;
    /// let doubled = doubled.into_vec()?;
    /// assert_eq!((&doubled[..], doubled.as_ptr()), (&[2, 4, 6][..], address));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn into_vec(self) -> Result<Vec<T>> {
        if self.view.is_whole() {
            evaluate(&self.view.node)?;
            // Weak references may remain from when the node was pending, so `Arc::get_mut` could fail. Unwrapping the
            // `Arc` does not mind them.
            let View { node, layout } = self.view;
            let mut node = match Arc::try_unwrap(node) {
                Ok(node) => node,
                Err(node) => return NdArray::new(View { node, layout }).to_vec(),
            };
            let buffer = node.result.get_mut().and_then(|result| result.as_mut().ok()?.host_mut());
            // SAFETY: the buffer holds this array's elements.
            let elements = buffer.and_then(|buffer| unsafe { buffer.take_vec() });
            return elements.map_or_else(|| NdArray::new(View { node: Arc::new(node), layout }).to_vec(), Ok);
        }
        self.to_vec()
    }

    /// The elements in row-major order. They are not copied if they are stored on the host in that order. Otherwise
    /// the first call makes a copy there, which the array keeps until it is written to or dropped.
    ///
    /// # Errors
    /// If pending work fails or memory runs out.
    ///
    /// ```
    /// let m = ndfuse::array![[1, 2], [3, 4]];
    /// assert_eq!((m.as_slice()?, m.t().as_slice()?), (&[1, 2, 3, 4][..], &[1, 3, 2, 4][..]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn as_slice(&self) -> Result<&[T]> {
        let is_in_place = self.view.layout.is_standard() && host_address(&self.view, 0).is_some();
        let view = if is_in_place { &self.view } else { self.host_copy()? };
        Ok(match host_address(view, view.layout.offset).filter(|_| !self.is_empty()) {
            // SAFETY: the elements follow each other, and nobody writes them while this array shares them.
            Some(start) => unsafe { std::slice::from_raw_parts(start.cast(), self.len()) },
            None => &[],
        })
    }

    /// The only element.
    ///
    /// # Errors
    /// Unless the array has exactly one element, or if pending work fails.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[7]].item()?, 7);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn item(&self) -> Result<T> {
        self.view.node.buffer()?;
        if self.len() != 1 {
            return Err(Error::shape("item", self.shape(), "the array must have exactly one element"));
        }
        self.element(self.view.layout.offset)
    }

    /// The element at `index`. If elementwise work is pending, only this element is computed.
    ///
    /// # Errors
    /// If the index is out of range, or pending work fails.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].get([1, 0])?, 3);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn get(&self, index: impl IntoShape) -> Result<T> {
        self.view.node.buffer()?;
        self.element(self.view.layout.position("get", &index.dims())?)
    }

    fn element(&self, position: usize) -> Result<T> {
        let mut element = T::default();
        // SAFETY: the position is one of this array's, and `element` has room for what is there.
        unsafe {
            match host_address(&self.view, position) {
                Some(address) => element = address.cast::<T>().read(),
                None => {
                    read_into(&self.view.with(Layout::from_axes([], position)), (&raw mut element).cast())?
                }
            }
        }
        Ok(element)
    }

    /// Calls `f` with the elements in row-major order. They are copied only if they are not already on the host in that
    /// order.
    pub(crate) fn with_elements<R>(&self, f: impl FnOnce(&[T]) -> Result<R>) -> Result<R> {
        let view = dense_on_host(&self.view)?;
        match host_address(&view, view.layout.offset).filter(|_| !self.is_empty()) {
            // SAFETY: the elements follow each other, and nobody writes them while `view` shares them.
            Some(start) => f(unsafe { std::slice::from_raw_parts(start.cast(), self.len()) }),
            None => f(&[]),
        }
    }

    /// A view of this array's elements on the host that lives as long as the array is unchanged.
    fn host_view(&self) -> Result<&View> {
        if host_address(&self.view, 0).is_some() { Ok(&self.view) } else { self.host_copy() }
    }

    /// The elements on the host in row-major order, kept for as long as the array is unchanged.
    fn host_copy(&self) -> Result<&View> {
        self.remembered(|derived| &derived.host_copy, || dense_on_host(&self.view))
    }

    /// The elements in row-major order, by value, from a copy on the host.
    ///
    /// # Errors
    /// If pending work fails or memory runs out.
    ///
    /// ```
    /// assert_eq!(ndfuse::array![[1, 2], [3, 4]].t().iter()?.nth(1), Some(3));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn iter(&self) -> Result<impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone + use<T>> {
        self.to_vec().map(Vec::into_iter)
    }
}

/// Reads one element. Unless the array is stored on the host, the first read makes a copy there.
///
/// # Panics
/// If the index is out of range, or pending work fails. [`NdArray::get`] returns both as errors.
///
/// ```
/// assert_eq!(ndfuse::array![[1, 2], [3, 4]][[1, 0]], 3);
/// ```
impl<T: Element, I: IntoShape> Index<I> for NdArray<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: I) -> &T {
        let find = |view: &View| Ok(host_address(view, view.layout.position("index", &index.dims())?));
        match self.host_view().and_then(find) {
            // SAFETY: the position was checked, and the storage cannot change while `self` is borrowed.
            Ok(address) => unsafe { &*address.expect("the view is on the host").cast::<T>() },
            Err(error) => {
                raise(&error);
                placeholder()
            }
        }
    }
}

/// Arrays are equal if their shapes and elements are, wherever they live. NaN equals nothing.
///
/// # Panics
/// If pending work fails.
impl<T: Element> PartialEq for NdArray<T> {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        let compare = || {
            self.view.node.buffer().and(other.view.node.buffer())?;
            let (here, there) = (self.device(), other.device());
            if self.shape() == other.shape() && here == there && !here.is_host() {
                return self.equal(other).all().item();
            }
            Ok(self.shape() == other.shape()
                && self.with_elements(|left| other.with_elements(|right| Ok(left == right)))?)
        };
        match compare() {
            Ok(equal) => equal,
            Err(error) => {
                raise(&error);
                false
            }
        }
    }
}
