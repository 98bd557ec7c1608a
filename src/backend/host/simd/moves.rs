//! Moves strided rectangles of elements to and from dense memory.

use std::marker::PhantomData;

use num_traits::{AsPrimitive, WrappingAdd};

use super::chunks::{CHUNK, Inputs, Loop, Source, Stream};
use super::level::{Output, Routine, compiled, prefetch};

const CACHE_LINE: usize = 64;
/// Shorter rows do not repay the start of a vector loop or a call to `memmove`.
const MIN_VECTOR_ROW: usize = 8;

/// Rows of elements in memory; strides count elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rect {
    pub start: *mut u8,
    pub rows: usize,
    pub cols: usize,
    pub row_stride: isize,
    pub col_stride: isize,
}

impl Rect {
    /// One element, repeated for a chunk.
    pub fn splat(start: *mut u8) -> Rect {
        Rect { start, rows: 1, cols: CHUNK, row_stride: 0, col_stride: 0 }
    }
}

/// Evaluates `$body` with `$E` as an unsigned integer of `$size` bytes.
macro_rules! by_size {
    ($size:expr, $E:ident => $body:expr) => {
        by_size!($size, $E => $body; 1 u8, 2 u16, 4 u32, 8 u64, 16 u128)
    };
    ($size:expr, $E:ident => $body:expr; $($bytes:literal $ty:ty),*) => {
        match $size {
            $($bytes => {
                type $E = $ty;
                $body
            })*
            size => unreachable!("no element has {size} bytes"),
        }
    };
}
pub(crate) use by_size;

struct Gather<E>(PhantomData<E>);

impl<E: Copy> Gather<E> {
    /// The column stride is a parameter so that calls with a constant get their own vector code.
    ///
    /// # Safety
    /// As for [`gather`].
    #[inline(always)]
    unsafe fn rows(out: *mut E, rect: &Rect, col_stride: isize) {
        for row in 0..rect.rows {
            // SAFETY: the caller's promise.
            unsafe {
                let (from, to) =
                    (rect.start.cast::<E>().offset(row as isize * rect.row_stride), out.add(row * rect.cols));
                for col in 0..rect.cols {
                    to.add(col).write_unaligned(from.offset(col as isize * col_stride).read_unaligned());
                }
            }
        }
    }

    /// Repeats each of a run of neighbouring elements `N` times. With a constant `N`, the compiler can use shuffles.
    ///
    /// # Safety
    /// As for [`gather`], with `N` columns, a column stride of 0 and a row stride of 1.
    #[inline(always)]
    unsafe fn repeated<const N: usize>(out: *mut E, rect: &Rect) {
        for row in 0..rect.rows {
            // SAFETY: the caller's promise.
            unsafe {
                let element = rect.start.cast::<E>().add(row).read_unaligned();
                (0..N).for_each(|col| out.add(row * N + col).write_unaligned(element));
            }
        }
    }

    /// Goes down each column in turn, which makes the inner loop the long one.
    ///
    /// # Safety
    /// As for [`gather`].
    #[inline(always)]
    unsafe fn columns(out: *mut E, rect: &Rect) {
        for col in 0..rect.cols {
            // SAFETY: the caller's promise.
            unsafe {
                let from = rect.start.cast::<E>().offset(col as isize * rect.col_stride);
                for row in 0..rect.rows {
                    let element = from.offset(row as isize * rect.row_stride).read_unaligned();
                    out.add(row * rect.cols + col).write_unaligned(element);
                }
            }
        }
    }
}

impl<E: Copy> Routine for Gather<E> {
    type Input = Rect;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, rect: &Rect) {
        let (out, rect) = (output.as_mut_ptr().cast(), &{ *rect });
        // SAFETY: the caller's promise.
        unsafe {
            match rect.col_stride {
                0 if (rect.cols, rect.row_stride) == (2, 1) => Self::repeated::<2>(out, rect),
                0 if (rect.cols, rect.row_stride) == (3, 1) => Self::repeated::<3>(out, rect),
                0 if (rect.cols, rect.row_stride) == (4, 1) => Self::repeated::<4>(out, rect),
                _ if rect.cols < MIN_VECTOR_ROW && rect.rows > rect.cols => Self::columns(out, rect),
                -1 => Self::rows(out, rect, -1),
                0 => Self::rows(out, rect, 0),
                1 => Self::rows(out, rect, 1),
                2 => Self::rows(out, rect, 2),
                stride => Self::rows(out, rect, stride),
            }
        }
    }
}

/// Copies `rect`, of elements of `size` bytes, to dense rows at `to`.
///
/// # Safety
/// `rect` must be readable, `to` writable for as many elements, and the two apart.
#[inline]
pub(crate) unsafe fn gather(rect: &Rect, size: usize, to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        let output = std::slice::from_raw_parts_mut(to.cast(), rect.rows * rect.cols * size);
        by_size!(size, E => compiled::<Gather<E>>())(output, rect);
    }
}

/// Copies dense rows at `from` to `rect`.
///
/// # Safety
/// `rect` must be writable, and `from` readable for as many elements.
#[inline]
pub(crate) unsafe fn scatter(from: *const u8, size: usize, rect: &Rect) {
    for row in 0..rect.rows {
        // SAFETY: the caller's promise.
        unsafe {
            let from = from.add(row * rect.cols * size);
            let to = rect.start.offset(row as isize * rect.row_stride * size as isize);
            if rect.col_stride == 1 && rect.cols >= MIN_VECTOR_ROW {
                to.copy_from(from, rect.cols * size);
                continue;
            }
            by_size!(size, E => for col in 0..rect.cols {
                let element = from.cast::<E>().add(col).read_unaligned();
                to.cast::<E>().offset(col as isize * rect.col_stride).write_unaligned(element);
            })
        }
    }
}

struct Reverse<E>(PhantomData<E>);

impl<E: Copy> Routine for Reverse<E> {
    type Input = Inputs;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, &Inputs { sources, mut streams }: &Inputs) {
        let (from, to) = (sources[0].start.cast::<E>(), output.as_mut_ptr().cast::<E>());
        for first in (0..output.len() / size_of::<[E; CHUNK]>()).map(|chunk| chunk * CHUNK) {
            streams.iter_mut().for_each(Stream::advance::<false>);
            for k in 0..CHUNK {
                // SAFETY: the source has as many elements as the output, going down from its start.
                unsafe { to.add(first + k).write_unaligned(from.sub(first + k).read_unaligned()) };
            }
        }
    }
}

/// The loop that copies elements of `size` bytes from its source's start downwards.
pub(crate) fn reverse(size: usize) -> Loop {
    by_size!(size, E => compiled::<Reverse<E>>())
}

struct Pick<E, P>(PhantomData<(E, P)>);

impl<E: Copy, P: Copy + Into<u64>> Routine for Pick<E, P> {
    type Input = (*const u8, Source);

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, &(start, positions): &Self::Input) {
        // Gathered rows start anywhere, so the processor cannot predict them. Prefetching one position for each cache
        // line of output is enough to cover them.
        for k in (0..output.len() / size_of::<E>()).step_by(CACHE_LINE / size_of::<E>()) {
            // SAFETY: the caller provides a position for each element of the output.
            let position = unsafe {
                positions.start.add(k / CHUNK * positions.step).cast::<P>().add(k % CHUNK).read_unaligned()
            };
            prefetch::<true>(start.wrapping_add(position.into() as usize * size_of::<E>()));
        }
        for chunk in 0..output.len() / size_of::<[E; CHUNK]>() {
            // SAFETY: the caller provides a chunk of positions, all inside the buffer, for each of the output's.
            unsafe {
                let (from, to) = (start.cast::<E>(), output.as_mut_ptr().cast::<E>().add(chunk * CHUNK));
                let positions = positions.start.add(chunk * positions.step).cast::<P>();
                let at = |k: usize| positions.add(k).read_unaligned().into() as usize;
                // Gathers of whole rows, and rolls, give long runs of consecutive positions.
                if at(CHUNK - 1) == at(0) + CHUNK - 1
                    && (0..CHUNK).fold(true, |is_run, k| is_run & (at(k) == at(0) + k))
                {
                    to.copy_from_nonoverlapping(from.add(at(0)), CHUNK);
                } else if at(CHUNK - 1) == at(0)
                    && (0..CHUNK).fold(true, |is_same, k| is_same & (at(k) == at(0)))
                {
                    // In a concatenation, the positions outside one part are all clamped to that part's last element.
                    to.cast::<[E; CHUNK]>().write_unaligned([from.add(at(0)).read_unaligned(); CHUNK]);
                } else {
                    (0..CHUNK).for_each(|k| to.add(k).write_unaligned(from.add(at(k)).read_unaligned()));
                }
            }
        }
    }
}

/// Copies the elements of `size` bytes at `len` positions to `to`. The positions have 64 bits if `is_wide`, or else 32.
///
/// # Safety
/// The positions, in whole chunks, must lie in the buffer at `start`, and `to` be writable for as many.
pub(crate) unsafe fn pick(
    start: *const u8,
    size: usize,
    positions: Source,
    is_wide: bool,
    len: usize,
    to: *mut u8,
) -> Source {
    let (len, step) =
        if positions.step == 0 { (CHUNK, 0) } else { (len.next_multiple_of(CHUNK), CHUNK * size) };
    let run = by_size!(size, E => if is_wide { compiled::<Pick<Bytes<E>, u64>>() } else { compiled::<Pick<Bytes<E>, u32>>() });
    // SAFETY: the caller's promise.
    unsafe { run(std::slice::from_raw_parts_mut(to.cast(), len * size), &(start, positions)) };
    Source { start: to, step }
}

/// An element that need not be aligned to its size, since complex numbers are not.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Bytes<E>(E);

struct Counting<E>(PhantomData<E>);

impl<E: Copy + WrappingAdd + 'static> Routine for Counting<E>
where
    usize: AsPrimitive<E>,
{
    type Input = Rect;

    #[inline(always)]
    unsafe fn run<const FMA: bool>(output: &mut Output, &rect: &Rect) {
        let (out, step) = (output.as_mut_ptr().cast::<E>(), (rect.col_stride as usize).as_());
        for row in 0..rect.rows {
            let mut position: E = rect.start.addr().wrapping_add_signed(row as isize * rect.row_stride).as_();
            for col in 0..rect.cols {
                // SAFETY: the output has room for the rectangle.
                unsafe { out.add(row * rect.cols + col).write_unaligned(position) };
                position = position.wrapping_add(&step);
            }
        }
    }
}

/// Writes the positions that `rect` covers, as integers of `size` bytes. Its `start` is a position, not an address.
///
/// # Safety
/// `to` must be writable for as many elements as `rect` has.
pub(crate) unsafe fn count(rect: &Rect, size: usize, to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        let output = std::slice::from_raw_parts_mut(to.cast(), rect.rows * rect.cols * size);
        by_size!(size, E => compiled::<Counting<E>>(); 4 u32, 8 u64)(output, rect);
    }
}
