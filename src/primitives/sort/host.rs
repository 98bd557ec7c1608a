//! Stable sorts.
//!
//! A long lane is first distributed into buckets by its keys' highest differing bits, on all cores. Each bucket then
//! usually fits the cache, and is sorted by its remaining bits from the lowest up.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::level::prefetch;
use crate::backend::host::{HostBuffer, reserve, uninitialised_vec};
use crate::device::Invocation;
use crate::error::Result;
use crate::primitives::order::{Bits, Keys};

/// Elements per task; a lane more than twice as long is shared between threads.
const TASK: usize = 1 << 16;
/// The most bits in a digit: for the pass that makes the buckets, and for each pass within a bucket.
const TOP_BITS: u32 = 12;
const LOW_BITS: u32 = 10;
/// A comparison sort of fewer items takes less time than setting up the counters of a radix sort.
const MIN_RADIX: usize = 32;

/// A key, with its original position if the sort returns indices.
#[derive(Clone, Copy, Default)]
struct Item<K, P> {
    key: K,
    position: P,
}

trait Position: Copy + Default + Ord + Send + Sync + 'static {
    fn at(position: usize) -> Self;
    fn index(self) -> Option<i64>;
}

impl Position for () {
    fn at(_: usize) {}
    fn index(self) -> Option<i64> {
        None
    }
}

impl Position for u32 {
    fn at(position: usize) -> u32 {
        position as u32
    }
    fn index(self) -> Option<i64> {
        Some(self.into())
    }
}

fn digit<K: Bits>(key: K, shift: u32, mask: usize) -> usize {
    key.unsigned_shr(shift).as_() & mask
}

#[inline(always)]
fn take_place(next: &mut u32) -> usize {
    std::mem::replace(next, *next + 1) as usize
}

/// The number of bits up to the highest one in which keys differ, given the `&` and the `|` of all keys.
fn differing<K: Bits>((all, any): (K, K)) -> u32 {
    K::zero().count_zeros() - (all ^ any).leading_zeros()
}

fn shared_bits<K: Bits>(keys: impl Iterator<Item = K>) -> (K, K) {
    keys.fold((K::max_value(), K::zero()), |(all, any), key| (all & key, any | key))
}

/// Sorts `items` on this thread, and gives the result, which may be in `spare`.
fn sort_items<'a, K: Bits, P: Position>(
    mut items: &'a mut [Item<K, P>],
    spare: &'a mut Vec<Item<K, P>>,
) -> Result<&'a [Item<K, P>]> {
    let bits = differing(shared_bits(items.iter().map(|item| item.key)));
    let passes = bits.div_ceil(LOW_BITS.min(items.len().max(2).ilog2()));
    if items.len() < MIN_RADIX || 2 * passes > items.len().ilog2() + 2 {
        // Positions keep equal keys in order, without the memory that a stable sort would allocate.
        items.sort_unstable_by_key(|item| (item.key, item.position));
        return Ok(items);
    }
    reserve(spare, items.len())?;
    spare.resize(spare.len().max(items.len()), Item::default());
    let (mut spare, width) = (&mut spare[..items.len()], bits.div_ceil(passes.max(1)));
    for shift in (0..passes).map(|pass| pass * width) {
        let (mut next, mask) = ([0u32; 1 << LOW_BITS], ((1 << width) - 1) % (1 << LOW_BITS));
        items.iter().for_each(|item| next[digit(item.key, shift, mask)] += 1);
        next[..=mask].iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for item in &*items {
            let place = take_place(&mut next[digit(item.key, shift, mask)]);
            // SAFETY: each digit's places were counted among these same items.
            unsafe { *spare.get_unchecked_mut(place) = *item };
        }
        std::mem::swap(&mut items, &mut spare);
    }
    Ok(items)
}

/// Writes sorted items to the result from `first` on.
///
/// # Safety
/// The result must have room for the items, and nothing else may be using that part of it.
unsafe fn emit<K: Bits, P: Position>(keys: Keys<K>, items: &[Item<K, P>], output: &Shared<u8>, first: usize) {
    for (place, item) in (first..).zip(items) {
        // SAFETY: the caller's promise.
        unsafe {
            match item.position.index() {
                Some(index) => output.0.cast::<i64>().add(place).write(index),
                None => output.0.cast::<K>().add(place).write(keys.element(item.key)),
            }
        }
    }
}

/// # Safety
/// As for [`emit`].
unsafe fn sort_long_lane<K: Bits, P: Position>(
    keys: Keys<K>,
    lane: &[K],
    output: &Shared<u8>,
    first: usize,
) -> Result<()> {
    let step = lane.len().div_ceil(4 * parallel::threads()).max(TASK);
    let (parts, part) =
        (lane.len().div_ceil(step), |index| lane[piece(index, step, lane.len())].iter().map(|&x| keys.of(x)));
    let seen = parallel::collect(parts, &|index| shared_bits(part(index)))?;
    let shift =
        differing(shared_bits(seen.iter().flat_map(|bits| [bits.0, bits.1]))).saturating_sub(TOP_BITS);
    let bucket = |key| digit(key, shift, (1 << TOP_BITS) - 1);
    let mut places = parallel::collect(parts, &|index| {
        let mut counts = [0u32; 1 << TOP_BITS];
        part(index).for_each(|key| counts[bucket(key)] += 1);
        counts
    })?;
    let mut bounds = vec![0];
    for bucket in 0..1 << TOP_BITS {
        bounds.push(
            places
                .iter_mut()
                .fold(bounds[bucket], |start, counts| start + std::mem::replace(&mut counts[bucket], start)),
        );
    }

    let memory = HostBuffer::allocate(lane.len(), size_of::<Item<K, P>>())?;
    let dealt = Shared(memory.as_ptr().cast::<Item<K, P>>());
    parallel::share(parts, &|tasks| {
        for index in tasks {
            let (mut next, dealt) = (places[index], dealt.at(0));
            for (position, key) in (index * step..).zip(part(index)) {
                let place = dealt.wrapping_add(take_place(&mut next[bucket(key)]));
                // The processor cannot follow this many streams by itself.
                prefetch::<false>(place.wrapping_byte_add(64).cast());
                // SAFETY: each part has its own places in each bucket, as many as it counted.
                unsafe { place.write(Item { key, position: P::at(position) }) };
            }
        }
    });
    // The largest buckets go first, so that the last thread does not end long after the others.
    let mut buckets: Vec<_> = bounds
        .windows(2)
        .map(|ends| ends[0] as usize..ends[1] as usize)
        .filter(|range| !range.is_empty())
        .collect();
    buckets.sort_unstable_by_key(|range| std::cmp::Reverse(range.len()));
    parallel::try_share(buckets.len(), &|tasks| {
        let mut spare = Vec::new();
        for range in tasks.map(|task| &buckets[task]) {
            // SAFETY: the buckets are filled, and apart both here and in the result.
            unsafe {
                emit(
                    keys,
                    sort_items(from_raw_parts_mut(dealt.at(range.start), range.len()), &mut spare)?,
                    output,
                    first + range.start,
                )
            };
        }
        Ok(())
    })
}

/// Keys do not tell +0 from -0, so this gives the zeros in `sorted` their signs back, in their original order.
fn restore_zeros<K: Bits>(keys: Keys<K>, lane: &[K], sorted: &mut [K]) {
    let first = sorted.partition_point(|&x| keys.of(x) < keys.sign);
    if !keys.infinite.is_zero() && sorted.get(first).is_some_and(K::is_zero) {
        let zeros = lane.iter().filter(|&&x| (x & !keys.sign).is_zero());
        sorted[first..].iter_mut().zip(zeros).for_each(|(place, zero)| *place = *zero);
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
unsafe fn sort_lanes<K: Bits, P: Position>(call: &Invocation, input: *mut u8, output: *mut u8) -> Result<()> {
    let (keys, output, lanes, len) =
        (Keys::<K>::new(call.inputs[0].dtype), &Shared(output), call.shape()[0], call.shape()[1]);
    // SAFETY: the caller's promise; lanes are apart, and each is written before it is borrowed.
    unsafe {
        let elements = from_raw_parts(input.cast::<K>().add(call.inputs[0].layout.offset), call.len());
        let lane = |index: usize| &elements[index * len..][..len];
        let finish = |index: usize| {
            if size_of::<P>() == 0 {
                restore_zeros(
                    keys,
                    lane(index),
                    from_raw_parts_mut(output.at(0).cast::<K>().add(index * len), len),
                );
            }
        };
        if len > 2 * TASK {
            return (0..lanes).try_for_each(|index| {
                sort_long_lane::<K, P>(keys, lane(index), output, index * len).map(|()| finish(index))
            });
        }
        let per_task = (TASK / 4 / len).max(1);
        parallel::try_share(lanes.div_ceil(per_task), &|tasks| {
            let (mut items, mut spare) = (uninitialised_vec(len)?, Vec::new());
            for index in tasks.flat_map(|task| piece(task, per_task, lanes)) {
                items.clear();
                items.extend(
                    lane(index)
                        .iter()
                        .enumerate()
                        .map(|(at, &x)| Item { key: keys.of(x), position: P::at(at) }),
                );
                emit(keys, sort_items(&mut items, &mut spare)?, output, index * len);
                finish(index);
            }
            Ok(())
        })
    }
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn run<K: Bits>(
    call: &Invocation,
    indices: bool,
    input: *mut u8,
    output: *mut u8,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if indices {
            sort_lanes::<K, u32>(call, input, output)
        } else {
            sort_lanes::<K, ()>(call, input, output)
        }
    }
}
