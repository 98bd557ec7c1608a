//! The structure that all elementwise loops share.
//!
//! Loops work in whole chunks, so they need no code for remainders, and an argument that is the same
//! everywhere is just one chunk that the loop does not advance through.

use std::marker::PhantomData;

use super::level::{Compiled, Output, Routine, compiled, prefetch};

/// Elements per chunk.
pub(crate) const CHUNK: usize = 64;

/// Where a loop reads one argument.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub start: *const u8,
    /// Bytes from one chunk to the next: 0 if all elements are equal.
    pub step: usize,
}

impl Source {
    pub const UNSET: Source = Source { start: std::ptr::dangling(), step: 0 };
}

/// Memory that a loop prefetches as it goes, for a later loop to use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream {
    pub next: *const u8,
    /// Bytes per chunk; 0 if there is nothing to fetch.
    pub step: isize,
}

impl Stream {
    pub const NONE: Stream = Stream { next: std::ptr::null(), step: 0 };

    #[inline(always)]
    pub fn advance<const SOON: bool>(&mut self) {
        // Testing `step`, which never changes, would make the compiler duplicate every loop for each outcome.
        if !self.next.is_null() {
            let (mut line, mut left) = (self.next, self.step.abs());
            loop {
                prefetch::<SOON>(line);
                (line, left) = (line.wrapping_add(64), left - 64);
                if left <= 0 {
                    break;
                }
            }
            self.next = self.next.wrapping_offset(self.step);
        }
    }
}

pub(crate) struct Inputs {
    pub sources: [Source; 3],
    pub streams: [Stream; 2],
}

impl From<[Source; 3]> for Inputs {
    #[inline]
    fn from(sources: [Source; 3]) -> Inputs {
        Inputs { sources, streams: [Stream::NONE; 2] }
    }
}

pub(crate) type Loop = Compiled<Inputs>;

/// An operation on one type. Arguments that it does not have are `()`.
pub(crate) trait ScalarOp {
    type A: Copy;
    type B: Copy;
    type C: Copy;
    type Out;
    const HAS_RARE: bool = false;

    fn apply(a: Self::A, b: Self::B, c: Self::C) -> Self::Out;

    /// Whether `apply` is wrong for this argument, so that `rare` must be used.
    #[inline(always)]
    fn is_rare(_: Self::A) -> bool {
        false
    }

    fn rare(_: Self::A) -> Self::Out {
        unreachable!("no argument is rare")
    }
}

struct InChunks<S>(PhantomData<S>);

impl<S: ScalarOp> Routine for InChunks<S> {
    type Input = Inputs;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(
        output: &mut Output,
        &Inputs { sources: [a, b, c], streams: [mut first, mut second] }: &Inputs,
    ) {
        let chunks = output.len() / (CHUNK * size_of::<S::Out>());
        let mut out = output.as_mut_ptr().cast::<S::Out>();
        let (mut xs, mut ys, mut zs) =
            (a.start.cast::<S::A>(), b.start.cast::<S::B>(), c.start.cast::<S::C>());
        for _ in 0..chunks {
            first.advance::<false>();
            second.advance::<false>();
            // SAFETY: the caller provides a chunk of each source for each chunk of the output.
            unsafe {
                let mut has_rare = false;
                let mut k = 0;
                while k < CHUNK {
                    let x = xs.add(k).read_unaligned();
                    has_rare |= S::is_rare(x);
                    let result = S::apply(x, ys.add(k).read_unaligned(), zs.add(k).read_unaligned());
                    out.add(k).write_unaligned(result);
                    k += 1;
                }
                // The constant keeps this loop from being compiled for the other operations.
                if const { S::HAS_RARE } {
                    for k in 0..if has_rare { CHUNK } else { 0 } {
                        let (x, result) = (xs.add(k).read_unaligned(), out.add(k));
                        result.write_unaligned(if S::is_rare(x) {
                            S::rare(x)
                        } else {
                            result.read_unaligned()
                        });
                    }
                }
                out = out.add(CHUNK);
            }
            (xs, ys, zs) =
                (xs.wrapping_byte_add(a.step), ys.wrapping_byte_add(b.step), zs.wrapping_byte_add(c.step));
        }
    }
}

#[inline]
pub(crate) fn chunked<S: ScalarOp>() -> Loop {
    compiled::<InChunks<S>>()
}

/// The [`Loop`] of a closure over concrete types.
macro_rules! pointwise {
    (|$a:ident: $A:ty| $($rest:tt)*) => { pointwise!(|$a: $A, _b: ()| $($rest)*) };
    (|$a:ident: $A:ty, $b:ident: $B:ty| $($rest:tt)*) => { pointwise!(|$a: $A, $b: $B, _c: ()| $($rest)*) };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| -> $Out:ty { $body:expr } $(if $is_rare:expr => $rare:expr)?) => {{
        struct Operation;
        #[allow(unused_variables, clippy::unnecessary_cast)]
        impl $crate::backend::host::simd::chunks::ScalarOp for Operation {
            type A = $A;
            type B = $B;
            type C = $C;
            type Out = $Out;

            #[inline(always)]
            fn apply($a: $A, $b: $B, $c: $C) -> $Out {
                $body
            }
            $(
                const HAS_RARE: bool = true;

                #[inline(always)]
                fn is_rare($a: $A) -> bool {
                    $is_rare
                }

                #[inline(always)]
                fn rare($a: $A) -> $Out {
                    $rare
                }
            )?
        }
        $crate::backend::host::simd::chunks::chunked::<Operation>()
    }};
}
pub(crate) use pointwise;

/// If `$dtype` is in the class, returns `$body` from the enclosing function, with `T` defined as the element type and
/// `U` as the unsigned type of the same size.
macro_rules! for_class {
    (float, $($rest:tt)*) => { for_class!([F32 => f32 u32, F64 => f64 u64] $($rest)*) };
    (signed, $($rest:tt)*) => { for_class!([I8 => i8 u8, I16 => i16 u16, I32 => i32 u32, I64 => i64 u64] $($rest)*) };
    (unsigned, $($rest:tt)*) => { for_class!([U8 => u8 u8, U16 => u16 u16, U32 => u32 u32, U64 => u64 u64] $($rest)*) };
    (int, $($rest:tt)*) => {{ for_class!(signed, $($rest)*); for_class!(unsigned, $($rest)*) }};
    (long, $($rest:tt)*) => { for_class!([U64 => u64 u64] $($rest)*) };
    (bool, $($rest:tt)*) => { for_class!([Bool => u8 u8] $($rest)*) };
    (bits, $($rest:tt)*) => {
        for_class!([Bool | I8 | U8 => u8 u8, I16 | U16 => u16 u16, I32 | U32 => u32 u32, I64 | U64 => u64 u64] $($rest)*)
    };
    ([$($($variant:ident)|+ => $T:ident $U:ident),*] $dtype:expr, $body:expr) => {
        match $dtype {
            $($($crate::dtype::DType::$variant)|+ => {
                type T = $T;
                #[allow(dead_code)]
                type U = $U;
                return $body;
            })*
            _ => {}
        }
    };
}
pub(crate) use for_class;
