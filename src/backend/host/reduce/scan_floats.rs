//! Running sums of `f32`, by shuffles that the compiler does not find by itself.
//!
//! Every SIMD level adds in the same order. A group of sixteen is first scanned in runs of four: each element adds the
//! one before it, and then the one two before it, if those are in its run. Then the second half of each eight adds the
//! last sum of the first half, and likewise for the sixteen.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use crate::backend::host::simd::level::{Level, prefetch};

/// One AVX-512 vector. It fixes the order of the additions, so the lower levels use it too.
pub(super) const GROUP: usize = 16;
/// How many bytes ahead to prefetch.
const AHEAD: usize = 2048;

/// Writes `base` plus each running sum, and returns the last sum without `base`.
///
/// # Safety
/// Both pointers must lead to `len` elements, which is a multiple of [`GROUP`].
#[inline(always)]
pub(super) unsafe fn run(from: *const f32, to: *mut f32, len: usize, base: f32) -> f32 {
    let groups = (0..len / GROUP).map(|group| {
        let (from, to) = (from.wrapping_add(GROUP * group), to.wrapping_add(GROUP * group));
        prefetch::<true>(from.wrapping_byte_add(AHEAD).cast());
        prefetch::<true>(to.wrapping_byte_add(AHEAD).cast());
        (from, to)
    });
    // SAFETY: the caller's promise, and the processor has the current level.
    unsafe {
        match Level::current() {
            _ if len == 0 => 0.0,
            Level::Baseline => portable(groups, base),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => avx2(groups, base),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => avx512(groups, base),
        }
    }
}

/// # Safety
/// Each pointer must lead to a group.
unsafe fn portable(groups: impl Iterator<Item = (*const f32, *mut f32)>, base: f32) -> f32 {
    let add = |x: [f32; 4], y: [f32; 4]| [x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3]];
    let within_four = |x: [f32; 4]| {
        let x = add(x, [0.0, x[0], x[1], x[2]]);
        add(x, [0.0, 0.0, x[0], x[1]])
    };
    let after = |earlier: [f32; 4], x| add(x, [earlier[3]; 4]);
    let mut carry = 0.0;
    for (from, to) in groups {
        // SAFETY: the caller's promise.
        let [a, b, c, d] = unsafe { from.cast::<[[f32; 4]; 4]>().read() }.map(within_four);
        let (b, d) = (after(a, b), after(c, d));
        let sums = [a, b, after(b, c), after(b, d)].map(|x| add(x, [carry; 4]));
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[[f32; 4]; 4]>().write(sums.map(|x| add(x, [base; 4]))) };
        carry = sums[3][3];
    }
    carry
}

/// # Safety
/// As for [`portable`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2(groups: impl Iterator<Item = (*const f32, *mut f32)>, base: f32) -> f32 {
    let (zero, base, mut carry) = (_mm256_setzero_ps(), _mm256_set1_ps(base), _mm256_setzero_ps());
    let last = |x| _mm256_permutevar8x32_ps(x, _mm256_set1_epi32(7));
    let within_eight = |x| {
        let x = _mm256_add_ps(x, _mm256_blend_ps::<0x11>(_mm256_permute_ps::<0x90>(x), zero));
        let x = _mm256_add_ps(x, _mm256_blend_ps::<0x33>(_mm256_permute_ps::<0x40>(x), zero));
        let ends = _mm256_permute_ps::<0xFF>(x);
        _mm256_add_ps(x, _mm256_permute2f128_ps::<0x08>(ends, ends))
    };
    for (from, to) in groups {
        // SAFETY: the caller's promise.
        unsafe {
            let low = within_eight(_mm256_loadu_ps(from));
            let high = _mm256_add_ps(within_eight(_mm256_loadu_ps(from.add(8))), last(low));
            _mm256_storeu_ps(to, _mm256_add_ps(base, _mm256_add_ps(carry, low)));
            _mm256_storeu_ps(to.add(8), _mm256_add_ps(base, _mm256_add_ps(carry, high)));
            carry = _mm256_add_ps(carry, last(high));
        }
    }
    _mm256_cvtss_f32(carry)
}

/// # Safety
/// As for [`portable`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn avx512(groups: impl Iterator<Item = (*const f32, *mut f32)>, base: f32) -> f32 {
    let (base, mut carry) = (_mm512_set1_ps(base), _mm512_setzero_ps());
    let of_each_eight = _mm512_setr_epi32(3, 3, 3, 3, 3, 3, 3, 3, 11, 11, 11, 11, 11, 11, 11, 11);
    for (from, to) in groups {
        // SAFETY: the caller's promise.
        let x = unsafe { _mm512_loadu_ps(from) };
        let x = _mm512_mask_add_ps(x, 0xEEEE, x, _mm512_permute_ps::<0x90>(x));
        let x = _mm512_mask_add_ps(x, 0xCCCC, x, _mm512_permute_ps::<0x40>(x));
        let x = _mm512_mask_add_ps(x, 0xF0F0, x, _mm512_permutexvar_ps(of_each_eight, x));
        let x = _mm512_mask_add_ps(x, 0xFF00, x, _mm512_permutexvar_ps(_mm512_set1_epi32(7), x));
        // SAFETY: the caller's promise.
        unsafe { _mm512_storeu_ps(to, _mm512_add_ps(base, _mm512_add_ps(carry, x))) };
        carry = _mm512_add_ps(carry, _mm512_permutexvar_ps(_mm512_set1_epi32(15), x));
    }
    _mm512_cvtss_f32(carry)
}
