//! Blocks of float products, by the gemm crates. A complex product is computed as a real one of twice the depth and
//! width, which takes the same arithmetic and avoids building two more crates.

use num_complex::Complex;
use num_traits::Float;

use super::block::{Block, Matrix, STRIP};
use crate::backend::host::{ensure_room, reserve};
use crate::dtype::DType;
use crate::error::Result;

/// How much of a complex block's depth is taken at a time.
const COMPLEX_STRIP: usize = 256;

trait GemmFloat: Float + Default {
    /// Writes a block's product, or adds it to the output if `adds` is set.
    ///
    /// # Safety
    /// The block's matrices must be readable, and its rows writable.
    unsafe fn gemm(block: Block<Self>, adds: bool);
}

macro_rules! gemm_floats {
    ($($float:ident in $library:ident),*) => {$(
        impl GemmFloat for $float {
            unsafe fn gemm(Block { shape: [m, n, k], mut a, mut b, to, pitch }: Block<Self>, adds: bool) {
                // The library wants its first operand's columns to go forwards.
                if b.row_step < 0 {
                    a = Matrix { start: a.at(0, k - 1), col_step: -a.col_step, ..a };
                    b = Matrix { start: b.at(k - 1, 0), row_step: -b.row_step, ..b };
                }
                // SAFETY: the caller's promise. The library stores by columns, so it is given the transposed product.
                unsafe {
                    $library::gemm::$float::get_gemm_fn()(
                        n, m, k,
                        to, pitch as isize, 1, adds,
                        b.start, b.row_step, b.col_step,
                        a.start, a.row_step, a.col_step,
                        1.0, 1.0, false, false, false, gemm_common::Parallelism::None,
                    )
                }
            }
        }
    )*};
}

gemm_floats!(f32 in gemm_f32, f64 in gemm_f64);

/// Multiplies a block of elements of type `T`, which is the float or complex `dtype`. `copy` is scratch space.
///
/// # Safety
/// The block's matrices must be readable, and its rows writable.
pub(super) unsafe fn multiply<T>(
    block: Block<T>,
    dtype: DType,
    by_strips: bool,
    copy: &mut Vec<T>,
) -> Result<()> {
    assert_eq!(size_of::<T>(), dtype.size());
    let copy = std::ptr::from_mut(copy);
    // SAFETY: the caller's promise; each arm casts `T` to itself.
    unsafe {
        match dtype {
            DType::F32 => real::<f32>(block.cast(), by_strips, &mut *copy.cast()),
            DType::F64 => real::<f64>(block.cast(), by_strips, &mut *copy.cast()),
            DType::ComplexF32 => complex::<f32>(block.cast(), &mut *copy.cast()),
            _ => complex::<f64>(block.cast(), &mut *copy.cast()),
        }
    }
}

impl<T> Block<T> {
    fn cast<U>(self) -> Block<U> {
        let cast = |Matrix { start, row_step, col_step }: Matrix<T>| Matrix {
            start: start.cast(),
            row_step,
            col_step,
        };
        Block { shape: self.shape, a: cast(self.a), b: cast(self.b), to: self.to.cast(), pitch: self.pitch }
    }
}

/// # Safety
/// As for [`multiply`].
unsafe fn real<T: GemmFloat>(block: Block<T>, by_strips: bool, copy: &mut Vec<T>) -> Result<()> {
    let Block { shape: [m, n, k], a, b, .. } = block;
    let strip = if by_strips { STRIP } else { k };
    for first in (0..k).step_by(strip) {
        let (a, b) = (Matrix { start: a.at(0, first), ..a }, Matrix { start: b.at(first, 0), ..b });
        let depth = strip.min(k - first);
        // SAFETY: the caller's promise; the strip is part of the block.
        unsafe {
            let b = if by_strips { b.copied([depth, n], copy)? } else { b };
            T::gemm(Block { shape: [m, n, depth], a, b, ..block }, first > 0);
        }
    }
    Ok(())
}

/// Computes a complex product as a real one. Each element of `a` becomes two columns, its real and imaginary parts.
/// Each row of `b` becomes two rows: itself, and itself times `i`.
///
/// # Safety
/// As for [`multiply`].
unsafe fn complex<T: GemmFloat>(block: Block<Complex<T>>, copy: &mut Vec<Complex<T>>) -> Result<()> {
    let Block { shape: [m, n, k], a, b, to, pitch } = block;
    for first in (0..k).step_by(COMPLEX_STRIP) {
        let depth = COMPLEX_STRIP.min(k - first);
        copy.clear();
        reserve(copy, depth * (2 * n + m))?;
        // SAFETY: the caller's promise; the strip is part of the block, and the copy has both its operands.
        unsafe {
            for row in first..first + depth {
                copy.extend((0..n).map(|col| b.at(row, col).read()));
                copy.extend((0..n).map(|col| b.at(row, col).read()).map(|z| Complex::new(-z.im, z.re)));
            }
            (0..m).for_each(|row| copy.extend((first..first + depth).map(|col| a.at(row, col).read())));
            let dense = |start: usize, cols: usize| Matrix {
                start: copy.as_ptr().add(start).cast(),
                row_step: 2 * cols as isize,
                col_step: 1,
            };
            let (a, b) = (dense(2 * depth * n, depth), dense(0, n));
            T::gemm(Block { shape: [m, 2 * n, 2 * depth], a, b, to: to.cast(), pitch: 2 * pitch }, first > 0);
        }
    }
    Ok(())
}

/// Checks that this thread can have the memory that the gemm crate takes for a block of this shape.
pub(super) fn ensure_gemm_room<T>([m, n, k]: [usize; 3]) -> Result<()> {
    /// The most depth, and the most rows, that the crate packs at a time.
    const PANEL: usize = 1024;
    /// A bound on how much the crate rounds a side up by.
    const ROUNDING: usize = 64;
    thread_local! {
        static HAS_SLAB: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }
    // Each thread keeps a slab as large as the second-level cache.
    if !HAS_SLAB.get() {
        ensure_room::<u8>(gemm_common::cache::CACHE_INFO[1].cache_bytes)?;
        gemm_common::gemm::L2_SLAB.with(|_| HAS_SLAB.set(true));
    }
    ensure_room::<T>(k.min(PANEL) * (m.min(PANEL) + n + 2 * ROUNDING))
}
