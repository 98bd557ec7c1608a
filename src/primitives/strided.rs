//! The host's view of a primitive's input.

use crate::device::Tensor;
use crate::layout::Layout;

/// Elements in memory that tasks only read, with the lengths and strides of their axes.
#[derive(Clone, Copy)]
pub(super) struct Strided<'a, T> {
    start: *const T,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

// SAFETY: this only says where the elements are; whoever reads them must ensure that they do not change.
unsafe impl<T> Sync for Strided<'_, T> {}

impl<'a, T> Strided<'a, T> {
    pub fn new(input: &'a Tensor, buffer: *mut u8) -> Self {
        let Layout { shape, strides, offset } = &input.layout;
        Strided { start: buffer.cast::<T>().wrapping_add(*offset), shape, strides }
    }

    #[inline(always)]
    pub fn at<const N: usize>(&self, index: [usize; N]) -> *const T {
        self.start.wrapping_offset((0..N).map(|axis| index[axis] as isize * self.strides[axis]).sum())
    }
}
