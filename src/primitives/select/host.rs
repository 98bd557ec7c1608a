//! Both selections first narrow a lane down to the keys in some range, with vector instructions, and leave the few
//! that remain to the standard library.

use std::marker::PhantomData;
use std::ops::{Range, RangeInclusive};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::simd::level::{Output, Routine, compiled, prefetch};
use crate::backend::host::{reserve, try_collect, uninitialised_vec};
use crate::device::{HostCall, Invocation};
use crate::error::Result;
use crate::op::End;
use crate::primitives::flags::{LOW_BITS, odd_bytes};
use crate::primitives::order::{Bits, Keys, flip_towards};
use crate::primitives::strided::Strided;

/// Elements per task; a much longer lane is shared between threads.
const TASK: usize = 1 << 16;
/// How many elements are compared with a range of keys at a time.
const BLOCK: usize = 1024;
/// In a shorter lane, a sample would not narrow the search down enough to pay.
const MIN_SAMPLED: usize = 4096;

/// Elements with the keys that they are ranked by.
#[derive(Clone, Copy)]
struct Keyed<'a, K> {
    elements: &'a [K],
    keys: Keys<K>,
    flip: K,
}

struct Sift<K>(PhantomData<K>);

struct SiftInput<K> {
    elements: *const [K],
    keys: Keys<K>,
    flip: K,
    low: K,
    high: K,
}

impl<K: Bits> Routine for Sift<K> {
    type Input = SiftInput<K>;

    /// Writes a byte for each element: 1 if its key is in the range, 2 if it is below, and otherwise 0.
    #[inline(always)]
    unsafe fn run<const FMA: bool>(
        output: &mut Output,
        &SiftInput { elements, keys, flip, low, high }: &SiftInput<K>,
    ) {
        // SAFETY: the caller provides the elements.
        for (verdict, &x) in output.iter_mut().zip(unsafe { &*elements }) {
            let key = keys.of(x) ^ flip;
            verdict.write(if key < low { 2 } else { u8::from(key <= high) });
        }
    }
}

impl<'a, K: Bits> Keyed<'a, K> {
    fn key(&self, position: usize) -> K {
        self.keys.of(self.elements[position]) ^ self.flip
    }

    fn part(self, range: Range<usize>) -> Self {
        Keyed { elements: &self.elements[range], ..self }
    }

    /// Calls `keep` with each position in `block` whose key is in `range`, and returns how many keys are below the
    /// range. The block has at most [`BLOCK`] elements.
    #[inline(always)]
    fn sift(&self, block: Range<usize>, range: &RangeInclusive<K>, mut keep: impl FnMut(usize)) -> usize {
        let (first, block, mut verdicts) = (block.start, &self.elements[block], [0u64; BLOCK / 8]);
        let input = SiftInput {
            elements: block,
            keys: self.keys,
            flip: self.flip,
            low: *range.start(),
            high: *range.end(),
        };
        // SAFETY: there is a byte for each element, and only bytes are written there.
        unsafe {
            compiled::<Sift<K>>()(from_raw_parts_mut(verdicts.as_mut_ptr().cast(), block.len()), &input)
        };
        let mut below = 0;
        for (start, words) in (first..first + block.len()).step_by(64).zip(verdicts.as_chunks::<8>().0) {
            let next = self.elements.as_ptr().wrapping_add(start + BLOCK).cast::<u8>();
            (0..size_of::<K>()).for_each(|line| prefetch::<true>(next.wrapping_add(64 * line)));
            // Each byte of this sum counts up to eight elements, and the product adds up the bytes.
            below += (words.iter().map(|word| word >> 1 & LOW_BITS).sum::<u64>().wrapping_mul(LOW_BITS) >> 56)
                as usize;
            if words.iter().fold(0, |any, word| any | word) & LOW_BITS == 0 {
                continue;
            }
            odd_bytes(words).for_each(|offset| keep(start + offset));
        }
        below
    }

    /// The keys in `range`, and how many are below it.
    fn within(&self, range: &RangeInclusive<K>) -> Result<(Vec<K>, usize)> {
        let (mut kept, mut below) = (Vec::new(), 0);
        for block in 0..self.elements.len().div_ceil(BLOCK) {
            let room = kept.len() + BLOCK;
            reserve(&mut kept, room)?;
            below += self.sift(piece(block, BLOCK, self.elements.len()), range, |position| {
                kept.push(self.key(position))
            });
        }
        Ok((kept, below))
    }

    /// A range that very likely holds the keys of `rank` and the next, as in Floyd and Rivest's method.
    fn bracket(&self, rank: usize) -> Result<RangeInclusive<K>> {
        let len = self.elements.len();
        let stride = (len as f64).cbrt() as usize;
        // Each sample has its own offset within its stride, so that periodic data is sampled fairly.
        let jitter = |k: usize| (((k as u32).wrapping_mul(0x9E37_79B9) >> 16) as usize * stride) >> 16;
        let mut sample = try_collect((0..len / stride).map(|k| self.key(k * stride + jitter(k))))?;
        // The margin is at least four standard deviations of the rank's place in the sample.
        let (place, margin) = (rank / stride, 2 * sample.len().isqrt());
        let mut key_at = |place: Option<usize>| {
            Some(*sample.select_nth_unstable(place.filter(|&at| at < len / stride)?).1)
        };
        Ok(key_at(place.checked_sub(margin)).unwrap_or(K::zero())
            ..=key_at(Some(place + margin)).unwrap_or(K::max_value()))
    }

    /// The keys of two neighbouring or equal `ranks`, unless the sample was unlucky.
    fn by_sample(&self, ranks: [usize; 2], part_len: usize) -> Result<Option<[K; 2]>> {
        let (range, len) = (self.bracket(ranks[0])?, self.elements.len());
        let parts = parallel::collect(len.div_ceil(part_len), &|part| {
            self.part(piece(part, part_len, len)).within(&range)
        })?;
        let (mut kept, mut below) = (Vec::new(), 0);
        for part in parts {
            let (keys, count) = part?;
            let room = kept.len() + keys.len();
            reserve(&mut kept, room)?;
            kept.extend(keys);
            below += count;
        }
        let holds = below <= ranks[0] && ranks[1] < below + kept.len();
        Ok(holds.then(|| select_pair(&mut kept, ranks.map(|rank| rank - below))))
    }

    /// Leaves the `k` least keys and their positions in `candidates`, in order of position.
    fn least(&self, k: usize, candidates: &mut Candidates<K>) -> Result<()> {
        let (len, mut range) = (self.elements.len(), K::zero()..=K::max_value());
        candidates.items.clear();
        reserve(&mut candidates.items, len.min(2 * k + BLOCK))?;
        let mut done = 0;
        while done < len {
            // Up to `BLOCK`, each block is as long as all before it, so about `k` of its keys are in the range.
            let block = done..len.min(done + done.clamp(64, BLOCK));
            done = block.end;
            self.sift(block, &range, |position| candidates.items.push((self.key(position), position as u32)));
            if candidates.items.len() >= 2 * k && done < len {
                // Equal keys that come later lose, so only lesser ones matter from here on.
                let Some(high) = candidates.keep_least(k)?.checked_sub(&K::one()) else { break };
                range = K::zero()..=high;
            }
        }
        candidates.keep_least(k).map(drop)
    }
}

fn select_pair<K: Bits>(keys: &mut [K], ranks: [usize; 2]) -> [K; 2] {
    let (_, &mut key, above) = keys.select_nth_unstable(ranks[0]);
    [key, above.iter().copied().min().filter(|_| ranks[1] > ranks[0]).unwrap_or(key)]
}

/// Keys with their positions, in order of position.
#[derive(Default)]
struct Candidates<K> {
    items: Vec<(K, u32)>,
    spare: Vec<K>,
}

impl<K: Bits> Candidates<K> {
    /// Keeps the `k` least keys, or all if there are fewer, and returns the largest that is kept.
    fn keep_least(&mut self, k: usize) -> Result<K> {
        self.spare.clear();
        reserve(&mut self.spare, self.items.len())?;
        self.spare.extend(self.items.iter().map(|item| item.0));
        let (lesser, &mut limit, _) = self.spare.select_nth_unstable(k.min(self.items.len()) - 1);
        let (mut ties, mut kept) = (1 + lesser.iter().filter(|&&key| key == limit).count(), 0);
        // `retain` would branch on each item, which the processor cannot predict.
        for index in 0..self.items.len() {
            let item = self.items[index];
            let is_kept_tie = (item.0 == limit) & (ties > 0);
            self.items[kept] = item;
            (kept, ties) =
                (kept + usize::from((item.0 < limit) | is_kept_tie), ties - usize::from(is_kept_tie));
        }
        self.items.truncate(kept);
        Ok(limit)
    }
}

/// Calls `work` for each lane. It gets the lane's index, the lane, the length of the parts that it should share among
/// threads, and scratch space of type `S` that may be reused for the next lane.
///
/// # Safety
/// The first input must be dense rows that start at `input`.
unsafe fn for_each_lane<K: Bits, S: Default>(
    call: &Invocation,
    input: *const u8,
    flip: K,
    work: impl Fn(usize, Keyed<'_, K>, usize, &mut S) -> Result<()> + Sync,
) -> Result<()> {
    let (layout, keys) = (&call.inputs[0].layout, Keys::new(call.inputs[0].dtype));
    // SAFETY: the caller's promise.
    let elements = unsafe { from_raw_parts(input.cast::<K>().add(layout.offset), layout.len()) };
    let (lanes, len) = (layout.shape[0], layout.shape[1]);
    let lane = |index: usize| Keyed { elements, keys, flip }.part(piece(index, len, elements.len()));
    if len > 2 * TASK && lanes < 2 * parallel::threads() {
        let part_len = len.div_ceil(2 * parallel::threads()).max(TASK);
        return (0..lanes).try_for_each(|index| work(index, lane(index), part_len, &mut S::default()));
    }
    let per_task = (TASK / 4 / len).max(1);
    parallel::try_share(lanes.div_ceil(per_task), &|tasks| {
        let mut spare = S::default();
        tasks
            .flat_map(|task| piece(task, per_task, lanes))
            .try_for_each(|index| work(index, lane(index), len, &mut spare))
    })
}

/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn neighbours<K: Bits>(HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
    let (ranks, output) =
        (Strided::<u32>::new(&call.inputs[1], inputs[1]), Shared(outputs[0].cast::<[K; 2]>()));
    let work = |index: usize, lane: Keyed<'_, K>, part_len: usize, all: &mut Vec<K>| {
        let (len, count) = (lane.elements.len(), ranks.shape[1]);
        all.clear();
        for which in 0..count {
            // SAFETY: the caller's promise.
            let rank = unsafe { ranks.at([index, which]).read() } as usize;
            let ranks = [rank, rank + 1].map(|rank| rank.min(len - 1));
            let sampled = if len >= MIN_SAMPLED { lane.by_sample(ranks, part_len)? } else { None };
            if sampled.is_none() && all.is_empty() {
                reserve(all, len)?;
                all.extend(lane.elements.iter().map(|&x| lane.keys.of(x)));
            }
            let pair = sampled.unwrap_or_else(|| select_pair(all, ranks));
            // SAFETY: the caller's promise; each lane has results of its own.
            unsafe { output.at(index * count + which).write(pair.map(|key| lane.keys.element(key))) };
        }
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { for_each_lane(call, inputs[0], K::zero(), work) }
}

/// Selects the elements that are furthest from `rising_to`, which is the end of the order that keys increase towards.
///
/// # Safety
/// As for [`Primitive::run_on_host`](crate::device::Primitive::run_on_host).
pub(super) unsafe fn extremes<K: Bits>(
    rising_to: End,
    HostCall { call, inputs, outputs }: HostCall<'_>,
) -> Result<()> {
    let (keys, positions, k) =
        (Shared(outputs[0].cast::<K>()), Shared(outputs[1].cast::<i64>()), call.shape()[1]);
    let work = |index: usize, lane: Keyed<'_, K>, part_len: usize, best: &mut Candidates<K>| {
        let len = lane.elements.len();
        if part_len >= len {
            lane.least(k, best)?;
        } else {
            let of_part = |part: usize| {
                let mut own = Candidates::default();
                lane.part(piece(part, part_len, len)).least(k, &mut own).map(|()| own.items)
            };
            let parts = parallel::collect(len.div_ceil(part_len), &of_part)?;
            best.items = uninitialised_vec(len.min(k * parts.len()))?;
            for (first, items) in (0..len).step_by(part_len).zip(parts) {
                best.items.extend(items?.iter().map(|&(key, position)| (key, first as u32 + position)));
            }
            best.keep_least(k)?;
        }
        for (at, &(key, position)) in (index * k..).zip(&best.items) {
            // SAFETY: the caller's promise; each lane has `k` results of its own.
            unsafe {
                keys.at(at).write(key);
                positions.at(at).write(position.into());
            }
        }
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { for_each_lane(call, inputs[0], flip_towards(rising_to), work) }
}
