//! Chooses the vector instructions at run time.

use std::mem::MaybeUninit;
use std::sync::LazyLock;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// Whatever the compilation target guarantees, such as SSE2 or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Level {
    /// The best level there is, unless `NDFUSE_SIMD` names a lower one.
    #[inline]
    pub fn current() -> Level {
        static CURRENT: LazyLock<Level> = LazyLock::new(|| {
            let wanted = std::env::var("NDFUSE_SIMD").unwrap_or_default();
            let levels = Level::available();
            let named = levels.iter().find(|level| format!("{level:?}").eq_ignore_ascii_case(&wanted));
            *named.unwrap_or(&levels[levels.len() - 1])
        });
        *CURRENT
    }

    /// From the lowest to the highest.
    fn available() -> Vec<Level> {
        #[allow(unused_mut)]
        let mut levels = vec![Level::Baseline];
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2", "fma", "bmi2", "lzcnt", "popcnt") {
                levels.push(Level::Avx2);
                if has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl") {
                    levels.push(Level::Avx512);
                }
            }
        }
        levels
    }
}

/// Memory that a routine writes. Passing it as a slice tells the compiler that no input overlaps it.
pub(crate) type Output = [MaybeUninit<u8>];

/// A loop that is compiled once for each [`Level`].
pub(crate) trait Routine {
    type Input;

    /// Must be `#[inline(always)]`, to take on its caller's instruction set. `FMA` says whether that set has a fused
    /// multiply-add.
    ///
    /// # Safety
    /// `input` must point to all the data that filling `output` takes, outside `output`.
    unsafe fn run<const FMA: bool>(output: &mut Output, input: &Self::Input);
}

/// A [`Routine`] at one level, with the same conditions for safety.
pub(crate) type Compiled<I> = unsafe fn(&mut Output, &I);

/// A module for each level, since the compiler works on modules in parallel and these hold most of the code.
macro_rules! level {
    ($name:ident, $fma:expr $(, $features:literal)?) => {
        mod $name {
            $(#[target_feature(enable = $features)])?
            pub unsafe fn run<R: super::Routine>(output: &mut super::Output, input: &R::Input) {
                // SAFETY: the caller's promise.
                unsafe { R::run::<{ $fma }>(output, input) }
            }
        }
    };
}

level!(baseline, cfg!(any(target_arch = "aarch64", target_feature = "fma")));
#[cfg(target_arch = "x86_64")]
level!(avx2, true, "avx2,fma,bmi2,lzcnt,popcnt");
#[cfg(target_arch = "x86_64")]
level!(avx512, true, "avx2,fma,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl");

#[inline]
pub(crate) fn compiled<R: Routine>() -> Compiled<R::Input> {
    match Level::current() {
        Level::Baseline => baseline::run::<R>,
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => avx2::run::<R>,
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => avx512::run::<R>,
    }
}

/// Starts bringing the cache line at `address`, which need not be valid, into the first-level cache if
/// it is wanted `SOON`, and else into the second.
#[inline(always)]
pub(crate) fn prefetch<const SOON: bool>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if SOON {
            _mm_prefetch::<_MM_HINT_T0>(address.cast())
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address.cast())
        }
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        if SOON {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
        } else {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
        }
    }
    let _ = address;
}

/// Prefetches the `N` elements from `start` on into the second-level cache. They must be a whole number of lines.
#[inline(always)]
pub(crate) fn prefetch_run<T, const N: usize>(start: *const T) {
    (0..size_of::<[T; N]>() / 64)
        .for_each(|line| prefetch::<false>(start.cast::<u8>().wrapping_add(64 * line)));
}
