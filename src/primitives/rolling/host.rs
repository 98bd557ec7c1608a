//! Computes the windows that start in one chunk at a time, for one column or for several side by side.

use std::array::from_fn;
use std::marker::PhantomData;

use super::CHUNK_LEN;
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::device::HostCall;
use crate::dtype::by_dtype;
use crate::op::Aggregate;
use crate::primitives::order::{Bits, ExtremeKeys};
use crate::primitives::ring::{Ring, by_ring};
use crate::primitives::strided::Strided;

/// Results per task.
const TASK: usize = 1 << 15;
/// How many neighbouring columns are taken together.
const ABREAST: usize = 16;

/// An associative operation on states, whose identity is `T::default()`.
trait Join: Copy + Sync {
    type T: Copy + Default;

    fn lift(self, x: Self::T) -> Self::T {
        x
    }

    fn join(self, a: Self::T, b: Self::T) -> Self::T;

    fn finish(self, state: Self::T) -> Self::T {
        state
    }
}

#[derive(Clone, Copy)]
struct Plus<T>(PhantomData<T>);

impl<T: Ring> Join for Plus<T> {
    type T = T;

    fn join(self, a: T, b: T) -> T {
        a.plus(b)
    }
}

impl<K: Bits> Join for ExtremeKeys<K> {
    type T = K;

    fn lift(self, x: K) -> K {
        self.of(x)
    }

    fn join(self, a: K, b: K) -> K {
        a.max(b)
    }

    fn finish(self, key: K) -> K {
        self.element(key)
    }
}

/// Pointers into the first column: to one chunk's elements, to the total of the whole chunks in the middle of its
/// windows, and to its results.
struct Chunk<T> {
    x: *const T,
    whole_chunks: Option<*const T>,
    out: *mut T,
    /// How many windows start in this chunk.
    windows: usize,
}

/// # Safety
/// The chunk's windows must be readable and its results writable, for `N` columns from `col` on.
#[inline(always)]
unsafe fn slide<J: Join, const N: usize>(op: J, chunk: &Chunk<J::T>, col: usize, width: usize, inner: usize) {
    // SAFETY: the caller's promise.
    let read = |from: *const J::T| unsafe { from.add(col).cast::<[J::T; N]>().read() }.map(|x| op.lift(x));
    let element = |k: usize| read(chunk.x.wrapping_add(k * inner));
    let join = |a: [J::T; N], b: [J::T; N]| from_fn(|k| op.join(a[k], b[k]));
    let none = [J::T::default(); N];

    let (mut suffixes, mut suffix) = ([none; CHUNK_LEN], none);
    for k in (0..CHUNK_LEN).rev() {
        suffix = join(element(k), suffix);
        suffixes[k] = suffix;
    }
    let rest = (width - width % CHUNK_LEN..width).map(element).fold(none, join);
    let (middle, mut prefix) = (join(chunk.whole_chunks.map_or(none, read), rest), none);
    for (k, &suffix) in suffixes[..chunk.windows].iter().enumerate() {
        if k > 0 {
            prefix = join(prefix, element(width + k - 1));
        }
        let window = join(join(suffix, prefix), middle).map(|state| op.finish(state));
        // SAFETY: the caller's promise.
        unsafe { chunk.out.add(k * inner + col).cast::<[J::T; N]>().write(window) };
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
unsafe fn slide_all<J: Join>(op: J, HostCall { call, inputs, outputs }: HostCall<'_>) {
    let input = |index: usize| Some(Strided::<J::T>::new(call.inputs.get(index)?, inputs[index]));
    let (x, whole_chunks, out) =
        (input(0).expect("there is an array"), input(1), Shared(outputs[0].cast::<J::T>()));
    let [outer, windows, inner] = [0, 1, 2].map(|axis| call.shape()[axis]);
    let (width, chunks) = (x.shape[1] - windows + 1, windows.div_ceil(CHUNK_LEN));
    let per_task = (TASK / CHUNK_LEN / inner).max(1);
    parallel::share((outer * chunks).div_ceil(per_task), &|tasks| {
        for range in tasks.map(|task| piece(task, per_task, outer * chunks)) {
            let (mut matrix, mut number) = (range.start / chunks, range.start % chunks);
            for _ in range {
                let first = number * CHUNK_LEN;
                let chunk = Chunk {
                    x: x.at([matrix, first]),
                    whole_chunks: whole_chunks.map(|all| all.at([matrix, number])),
                    out: out.at((matrix * windows + first) * inner),
                    windows: CHUNK_LEN.min(windows - first),
                };
                let abreast = inner - inner % ABREAST;
                // SAFETY: the caller's promise; chunks have results of their own.
                unsafe {
                    (0..abreast)
                        .step_by(ABREAST)
                        .for_each(|col| slide::<J, ABREAST>(op, &chunk, col, width, inner));
                    (abreast..inner).for_each(|col| slide::<J, 1>(op, &chunk, col, width, inner));
                }
                (matrix, number) = if number + 1 == chunks { (matrix + 1, 0) } else { (matrix, number + 1) };
            }
        }
    });
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run(aggregate: Aggregate, call: HostCall<'_>) {
    let dtype = call.call.dtype();
    // SAFETY: the caller's promise.
    unsafe {
        match aggregate {
            Aggregate::Sum => by_ring!(dtype, T => slide_all(Plus::<T>(PhantomData), call)),
            Aggregate::Extreme(end) => {
                by_dtype!(dtype, K => slide_all(ExtremeKeys::<K>::new(dtype, end), call); bits)
            }
        }
    }
}
