//! Binary searches on all cores.

use std::slice::from_raw_parts;

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::try_collect;
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;
use crate::primitives::order::{Bits, Keys};

/// Values per task.
const TASK: usize = 1 << 12;
/// Each step of a search depends on the previous one, so this many searches are interleaved to hide the latency.
const ABREAST: usize = 8;

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<K: Bits>(
    call: &Invocation,
    right: bool,
    inputs: &[*mut u8],
    output: *mut u8,
) -> Result<()> {
    let (keys, output) = (Keys::<K>::new(call.inputs[0].dtype), &Shared(output));
    let is_narrow = call.dtype() == DType::U32;
    // SAFETY: the caller's promise; tasks are apart.
    unsafe {
        let [sorted, values] = [0, 1].map(|k| {
            from_raw_parts(
                inputs[k].cast::<K>().add(call.inputs[k].layout.offset),
                call.inputs[k].layout.len(),
            )
        });
        // Computing the sorted elements' keys in advance pays if there are at least as many values to look up.
        let table = try_collect(sorted.iter().filter(|_| sorted.len() <= values.len()).map(|&x| keys.of(x)))?;
        parallel::share(values.len().div_ceil(TASK), &|tasks| {
            for first in tasks.flat_map(|task| piece(task, TASK, values.len()).step_by(ABREAST)) {
                let wanted: [K; ABREAST] =
                    std::array::from_fn(|k| keys.of(values[(first + k).min(values.len() - 1)]));
                let places = match (&table[..], right) {
                    ([], _) => {
                        places(sorted, wanted, |x, key| keys.of(x) < key || (right && keys.of(x) == key))
                    }
                    (table, true) => places(table, wanted, |x, key| x <= key),
                    (table, false) => places(table, wanted, |x, key| x < key),
                };
                for (index, place) in (first..values.len()).zip(places) {
                    match is_narrow {
                        true => output.0.cast::<u32>().add(index).write(place as u32),
                        false => output.0.cast::<i64>().add(index).write(place as i64),
                    }
                }
            }
        });
    }
    Ok(())
}

/// For each of `wanted`, how many elements of `sorted`, which is not empty, go before it.
#[inline(always)]
fn places<K: Copy>(
    sorted: &[K],
    wanted: [K; ABREAST],
    goes_before: impl Fn(K, K) -> bool,
) -> [usize; ABREAST] {
    let (mut lows, mut len) = ([0; ABREAST], sorted.len());
    while len > 1 {
        let half = len / 2;
        for (low, &key) in lows.iter_mut().zip(&wanted) {
            // SAFETY: `low + len` never passes the end.
            let middle = unsafe { *sorted.get_unchecked(*low + half) };
            *low = std::hint::select_unpredictable(goes_before(middle, key), *low + half, *low);
        }
        len -= half;
    }
    std::array::from_fn(|k| lows[k] + usize::from(goes_before(sorted[lows[k]], wanted[k])))
}
