//! Copies a rectangle whose columns are dense into dense rows.

use super::level::prefetch;
use super::moves::{Rect, by_size};

/// Columns are read this many at a time, few enough to stay in the cache whatever their distance.
const STRIP: usize = 8;

/// Copies `rect`, of elements of `size` bytes, to rows `pitch` elements apart at `to`.
///
/// # Safety
/// `rect` must be readable, the rows at `to` writable, and the two apart.
pub(crate) unsafe fn transpose(rect: &Rect, size: usize, to: *mut u8, pitch: usize) {
    // Walking reversed columns from their other end makes them dense too.
    let back = if rect.row_stride < 0 { rect.rows as isize - 1 } else { 0 };
    let start = rect.start.wrapping_offset(back * rect.row_stride * size as isize);
    let rect = &Rect { start, row_stride: rect.row_stride.abs(), ..*rect };
    let to = to.wrapping_offset(back * (pitch * size) as isize);
    let pitch = if back > 0 { -(pitch as isize) } else { pitch as isize };

    // SAFETY: the caller's promise; AVX2 is used only where it was detected.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if rect.row_stride == 1 && super::level::Level::current() >= super::level::Level::Avx2 {
            match size {
                1 => return x86::transpose_bytes(rect, to, pitch),
                2 => return x86::transpose_halves(rect, to.cast(), pitch),
                4 => return x86::transpose_words(rect, to.cast(), pitch),
                8 => return x86::transpose_doubles(rect, to.cast(), pitch),
                _ => {}
            }
        }
        by_size!(size, E => by_squares(rect, to.cast::<E>(), pitch, |from, to| {
            by_elements(&Rect { start: from.cast(), rows: STRIP, cols: STRIP, ..*rect }, to, pitch)
        }))
    }
}

/// # Safety
/// As for [`transpose`].
#[inline(always)]
unsafe fn by_elements<E>(rect: &Rect, to: *mut E, pitch: isize) {
    for row in 0..rect.rows as isize {
        for col in 0..rect.cols as isize {
            // SAFETY: the caller's promise.
            unsafe {
                let element = rect.start.cast::<E>().offset(row * rect.row_stride + col * rect.col_stride);
                to.offset(row * pitch + col).write_unaligned(element.read_unaligned());
            }
        }
    }
}

/// Calls `square` to move each whole square of [`STRIP`] by [`STRIP`], and moves the edges element by element.
///
/// # Safety
/// As for [`transpose`].
#[inline(always)]
unsafe fn by_squares<E>(rect: &Rect, to: *mut E, pitch: isize, square: impl Fn(*mut E, *mut E)) {
    let (rows, cols) = (rect.rows / STRIP * STRIP, rect.cols / STRIP * STRIP);
    let from = |row: usize, col: usize| {
        rect.start
            .cast::<E>()
            .wrapping_offset(row as isize * rect.row_stride + col as isize * rect.col_stride)
    };
    let to = |row: usize, col: usize| to.wrapping_offset(row as isize * pitch + col as isize);
    for col in (0..cols).step_by(STRIP) {
        for row in (0..rows).step_by(STRIP) {
            // The columns are too short and too far apart for the hardware prefetcher.
            if (row * size_of::<E>()).is_multiple_of(64) && col + STRIP < cols {
                (0..STRIP).for_each(|k| prefetch::<false>(from(row, col + STRIP + k).cast()));
            }
            square(from(row, col), to(row, col));
        }
    }
    for (row, col, rows, cols) in [(rows, 0, rect.rows - rows, cols), (0, cols, rect.rows, rect.cols - cols)]
    {
        // SAFETY: the edge is part of the rectangle.
        unsafe {
            by_elements(&Rect { start: from(row, col).cast(), rows, cols, ..*rect }, to(row, col), pitch)
        };
    }
}

/// Transposes squares in registers. Interleaving vector `k` with vector `k + n/2`, `log2(n)` times over, transposes `n`
/// vectors of `n` elements. All these functions have the safety conditions of [`transpose`], and also need AVX2 and a
/// row stride of 1.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::array::from_fn;

    use super::{Rect, by_squares};

    macro_rules! interleave {
        ($v:ident, $low:ident, $high:ident; $($k:literal $other:literal),*) => {
            [$($low($v[$k], $v[$other]), $high($v[$k], $v[$other])),*]
        };
    }

    #[target_feature(enable = "avx2")]
    pub unsafe fn transpose_bytes(rect: &Rect, to: *mut u8, pitch: isize) {
        // SAFETY: each square has eight columns and eight rows of eight bytes.
        unsafe {
            by_squares(rect, to, pitch, |from, to| {
                let column = |k: usize| _mm_loadl_epi64(from.offset(k as isize * rect.col_stride).cast());
                let v: [_; 4] = from_fn(|k| _mm_unpacklo_epi8(column(k), column(k + 4)));
                let v = interleave!(v, _mm_unpacklo_epi8, _mm_unpackhi_epi8; 0 2, 1 3);
                let v = interleave!(v, _mm_unpacklo_epi8, _mm_unpackhi_epi8; 0 2, 1 3);
                for (k, rows) in (0..).zip(v) {
                    _mm_storel_epi64(to.offset(2 * k * pitch).cast(), rows);
                    _mm_storel_epi64(to.offset((2 * k + 1) * pitch).cast(), _mm_unpackhi_epi64(rows, rows));
                }
            })
        }
    }

    #[target_feature(enable = "avx2")]
    pub unsafe fn transpose_halves(rect: &Rect, to: *mut u16, pitch: isize) {
        // SAFETY: each square has eight columns and eight rows of one vector.
        unsafe {
            by_squares(rect, to, pitch, |from, to| {
                let mut v: [_; 8] =
                    from_fn(|k| _mm_loadu_si128(from.offset(k as isize * rect.col_stride).cast()));
                for _ in 0..3 {
                    v = interleave!(v, _mm_unpacklo_epi16, _mm_unpackhi_epi16; 0 4, 1 5, 2 6, 3 7);
                }
                (0..).zip(v).for_each(|(k, row)| _mm_storeu_si128(to.offset(k * pitch).cast(), row));
            })
        }
    }

    #[target_feature(enable = "avx2")]
    pub unsafe fn transpose_words(rect: &Rect, to: *mut f32, pitch: isize) {
        // SAFETY: each square has eight columns and eight rows of eight elements.
        unsafe {
            by_squares(rect, to, pitch, |from, to| {
                // Each half of a vector holds its own 4 x 4 square.
                for row in [0, 4] {
                    let column = |k: isize| from.offset(row + k * rect.col_stride);
                    let load = |k| _mm256_loadu2_m128(column(k + 4), column(k));
                    let v = [load(0), load(1), load(2), load(3)];
                    let v = interleave!(v, _mm256_unpacklo_ps, _mm256_unpackhi_ps; 0 2, 1 3);
                    let v = interleave!(v, _mm256_unpacklo_ps, _mm256_unpackhi_ps; 0 2, 1 3);
                    for k in 0..4 {
                        _mm256_storeu_ps(to.offset((row + k) * pitch), v[k as usize]);
                    }
                }
            })
        }
    }

    #[target_feature(enable = "avx2")]
    pub unsafe fn transpose_doubles(rect: &Rect, to: *mut f64, pitch: isize) {
        // SAFETY: each square has eight columns and eight rows of eight elements.
        unsafe {
            by_squares(rect, to, pitch, |from, to| {
                // Each half of a vector holds its own 2 x 2 square.
                for row in [0, 2, 4, 6] {
                    for col in [0, 4] {
                        let column = |k: isize| from.offset(row + (col + k) * rect.col_stride);
                        let (a, b) = (
                            _mm256_loadu2_m128d(column(2), column(0)),
                            _mm256_loadu2_m128d(column(3), column(1)),
                        );
                        _mm256_storeu_pd(to.offset(row * pitch + col), _mm256_unpacklo_pd(a, b));
                        _mm256_storeu_pd(to.offset((row + 1) * pitch + col), _mm256_unpackhi_pd(a, b));
                    }
                }
            })
        }
    }
}
