//! Non-temporal stores, which write a large output without first reading it into the cache.

use std::sync::LazyLock;

use super::moves::Rect;

/// The bytes of a cache line.
const LINE: usize = 64;

/// An output this large is not in the cache, and would not stay there beside its inputs.
const MIN_BYTES: usize = 32 << 20;

/// Whether an output of `bytes` that is written in order should bypass the cache. That saves AMD's
/// processors about a fifth of a copy's time. Some of Intel's have a cache that would hold such an output.
pub(crate) fn pays(bytes: usize) -> bool {
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
        #[cfg(any(not(target_arch = "x86_64"), miri))]
        false
    });
    bytes >= MIN_BYTES && *IS_AMD
}

/// Like [`super::moves::scatter`] for dense rows, but whole cache lines go straight to memory.
///
/// # Safety
/// As for [`super::moves::scatter`], and [`finish`] must follow before anything else uses the rows.
pub(crate) unsafe fn scatter(from: *const u8, size: usize, rect: &Rect) {
    let bytes = rect.cols * size;
    for row in 0..rect.rows {
        // SAFETY: the caller's promise; the three parts make up the row.
        unsafe {
            let (from, to) =
                (from.add(row * bytes), rect.start.offset(row as isize * rect.row_stride * size as isize));
            let head = to.align_offset(LINE).min(bytes);
            let end = bytes - (bytes - head) % LINE;
            if head > 0 {
                to.copy_from(from, head);
            }
            (head..end).step_by(LINE).for_each(|at| write_line(from.add(at), to.add(at)));
            if end < bytes {
                to.add(end).copy_from(from.add(end), bytes - end);
            }
        }
    }
}

/// # Safety
/// As for [`scatter`], and `to` must start a line.
#[inline(always)]
unsafe fn write_line(from: *const u8, to: *mut u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    for at in [0, 16, 32, 48] {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
        // SAFETY: the caller's promise; SSE2 is part of x86-64.
        unsafe { _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast())) }
    }
    #[cfg(any(not(target_arch = "x86_64"), miri))]
    // SAFETY: the caller's promise.
    unsafe {
        to.copy_from(from, LINE)
    }
}

/// Orders this thread's non-temporal stores before all of its later writes.
pub(crate) fn finish() {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_at_any_alignment_are_written_and_nothing_else() {
        let from: Vec<u8> = (0..600).map(|k| (k % 251 + 1) as u8).collect();
        for (skip, cols) in (0..LINE).flat_map(|skip| [1, 31, 32, 33, 100].map(|cols| (skip, cols))) {
            let (mut got, mut want) = (vec![0u8; 800], vec![0u8; 800]);
            let rect = |to: &mut [u8]| Rect {
                start: to[skip..].as_mut_ptr(),
                rows: 3,
                cols,
                row_stride: 107,
                col_stride: 1,
            };
            // SAFETY: three rows of at most 200 bytes, 214 apart, fit in both.
            unsafe {
                scatter(from.as_ptr(), 2, &rect(&mut got));
                finish();
                crate::backend::host::simd::moves::scatter(from.as_ptr(), 2, &rect(&mut want));
            }
            assert_eq!(got, want, "{cols} columns from byte {skip}");
        }
    }
}
