//! Keeping the elements that a mask picks.

use super::gather::{by_reach, slices_at};
use crate::array::views::reshaped;
use crate::array::{Element, NdArray};
use crate::device::Buffer;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{invoke, ready};
use crate::graph::View;
use crate::primitives::compact::{Compact, Count, block_len};

impl<T: Element> NdArray<T> {
    /// The elements where `mask` is true, in row-major order: NumPy's `a[mask]`. A mask over only the first axes keeps
    /// whole slices. The mask is computed now, to learn the result's length. It caches the positions where it is true,
    /// so filtering further arrays by it costs less.
    ///
    /// # Errors
    /// If the array's shape does not start with the mask's, or the mask's work fails.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let m = array![[1, -2], [-3, 4]];
    /// assert_eq!(m.filter(&m.greater(0))?, array![1, 4]);
    /// assert_eq!(m.filter(&array![false, true])?, array![[-3, 4]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn filter(&self, mask: &NdArray<bool>) -> Result<Self> {
        let rest = self
            .shape()
            .strip_prefix(mask.shape())
            .ok_or_else(|| Error::mismatch("filter", self.shape(), mask.shape()))?;
        let rows = reshaped(&self.view, &[&[mask.len()], rest].concat());
        let find = || by_reach!(mask.len(), P => mask.true_positions(P::DTYPE));
        // The user's own OpenCL code may change a shared buffer at any time, so its positions are not cached.
        let is_lent = mask.view.node.buffer()?.is_some_and(Buffer::is_lent);
        let positions =
            if is_lent { &find()? } else { mask.remembered(|derived| &derived.true_positions, find)? };
        slices_at(&rows, 0, positions).map(NdArray::new)
    }

    /// The indices of the elements that are not zero, in row-major order, as one array for each axis. The
    /// array is computed now, to learn their number.
    ///
    /// # Errors
    /// If the array has no axes, or its work fails.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![[0, 7], [8, 9]].nonzero()?, [array![0, 1, 1], array![1, 0, 1]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn nonzero(&self) -> Result<Vec<NdArray<i64>>> {
        let flat = NdArray::<i64>::new(self.cast::<bool>().true_positions(DType::I64)?);
        let along = |axis: usize| {
            &flat / self.shape()[axis + 1..].iter().product::<usize>() as i64 % self.shape()[axis] as i64
        };
        match self.ndim() {
            0 => Err(Error::shape("nonzero", &[], "the array must have an axis")),
            1 => Ok(vec![flat]),
            rank => Ok((0..rank).map(along).collect()),
        }
    }
}

impl NdArray<bool> {
    /// The row-major positions of the true elements, stored as integers of 32 or 64 bits.
    pub(super) fn true_positions(&self, dtype: DType) -> Result<View> {
        let mask = self.flatten().as_standard_layout().to_device(&self.device())?.view;
        let counts =
            invoke("nonzero", Count, &[&mask], DType::U64, &[self.len().div_ceil(block_len(self.len()))])?;
        let total =
            NdArray::<u64>::new(counts.clone()).with_elements(|counts| Ok(counts.iter().sum::<u64>()))?;
        ready(&invoke("nonzero", Compact, &[&mask, &counts], dtype, &[total as usize])?)
    }
}
