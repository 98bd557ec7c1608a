//! Making and growing `Vec`s whose size depends on the input, with an error where `Vec` itself would abort.

use super::buffer::{advise_huge_pages, with_retry};
use crate::error::Result;

/// An empty `Vec` with room for `len` elements.
pub(crate) fn uninitialised_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::new();
    reserve_exact(&mut vec, len).map(|()| vec)
}

/// Makes room for `len` elements in all, and no more.
pub(crate) fn reserve_exact<T>(vec: &mut Vec<T>, len: usize) -> Result<()> {
    with_retry(len, size_of::<T>(), || vec.try_reserve_exact(len - vec.len()).ok())?;
    // A `Vec` that has grown may grow again, and the advice would keep the system from extending it without a copy.
    if vec.is_empty() {
        advise_huge_pages(vec.as_mut_ptr().cast(), len * size_of::<T>());
    }
    Ok(())
}

/// A `Vec` of `len` copies of `value`.
pub(crate) fn filled_vec<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vec = uninitialised_vec(len)?;
    vec.resize(len, value);
    Ok(vec)
}

/// Makes room for `len` elements in all, growing by doubling as `push` does.
#[inline]
pub(crate) fn reserve<T>(vec: &mut Vec<T>, len: usize) -> Result<()> {
    if len <= vec.capacity() {
        return Ok(());
    }
    with_retry(len, size_of::<T>(), || vec.try_reserve(len - vec.len()).ok())
}

#[inline]
pub(crate) fn try_push<T>(vec: &mut Vec<T>, item: T) -> Result<()> {
    reserve(vec, vec.len() + 1).map(|()| vec.push(item))
}

pub(crate) fn try_collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let (least, most) = items.size_hint();
    let mut vec = uninitialised_vec(least)?;
    if most == Some(least) {
        vec.extend(items);
    } else {
        items.try_for_each(|item| try_push(&mut vec, item))?;
    }
    Ok(vec)
}

/// Checks that there is memory for `len` elements, which a dependency is about to allocate itself and would
/// abort without.
#[cfg(any(feature = "fft", feature = "gemm", feature = "image", feature = "zarr"))]
pub(crate) fn ensure_room<T>(len: usize) -> Result<()> {
    let mut vec = Vec::<T>::new();
    with_retry(len, size_of::<T>(), || vec.try_reserve_exact(len).ok())?;
    // The optimiser would otherwise remove the allocation, and assume that it succeeds.
    std::hint::black_box(&mut vec);
    Ok(())
}
