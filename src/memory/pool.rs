//! Free buffers kept for reuse, since fresh ones cost page faults or a driver call.

use parking_lot::Mutex;

/// Each request searches the free buffers, so they are kept few.
const MAX_BUFFERS: usize = 256;
/// Requests above this size get only buffers of exactly their size class, so that little memory is wasted.
const MAX_OVERSIZED: usize = 32 << 20;

/// Rounds a size up, by at most a sixteenth, so that arrays of similar sizes share buffers.
pub(crate) fn size_class(bytes: usize) -> Option<usize> {
    let granule = (bytes.checked_next_power_of_two()? / 32).max(512);
    bytes.max(1).checked_next_multiple_of(granule)
}

pub(crate) struct Pool<B> {
    /// Each buffer with its size, least recently used first.
    free: Mutex<Vec<(usize, B)>>,
    limit: usize,
}

impl<B> Pool<B> {
    /// A pool that holds at most `limit` bytes.
    pub const fn new(limit: usize) -> Pool<B> {
        Pool { free: Mutex::new(Vec::new()), limit }
    }

    /// Takes the smallest free buffer that suits `size`, and returns it with its own size. Up to [`MAX_OVERSIZED`], it
    /// may be twice as large as requested, so that arrays that shrink or grow at each step still reuse memory.
    pub fn take(&self, size: usize) -> Option<(usize, B)> {
        let (mut free, most) = (self.free.lock(), if size <= MAX_OVERSIZED { 2 * size } else { size });
        let suitable = || free.iter().enumerate().rev().filter(|(_, entry)| (size..=most).contains(&entry.0));
        let (index, _) = suitable()
            .find(|(_, entry)| entry.0 == size)
            .or_else(|| suitable().min_by_key(|(_, entry)| entry.0))?;
        Some(free.remove(index))
    }

    pub fn put(&self, size: usize, buffer: B) {
        if size > self.limit {
            return;
        }
        let mut free = self.free.lock();
        free.push((size, buffer));
        let mut total = 0;
        let newest_first = free.iter().rev().take(MAX_BUFFERS);
        let kept = newest_first.take_while(|entry| {
            total += entry.0;
            total <= self.limit
        });
        let surplus = free.len() - kept.count();
        let evicted: Vec<_> = free.drain(..surplus).collect();
        // Freeing can be slow, so it happens outside the lock.
        drop(free);
        drop(evicted);
    }

    pub fn bytes(&self) -> usize {
        self.free.lock().iter().map(|entry| entry.0).sum()
    }

    pub fn clear(&self) {
        let buffers = std::mem::take(&mut *self.free.lock());
        drop(buffers);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicts_the_oldest_buffers_past_its_limit() {
        let pool = Pool::new(100);
        [(40, 'a'), (40, 'b'), (30, 'c'), (101, 'd')]
            .into_iter()
            .for_each(|(size, name)| pool.put(size, name));
        assert_eq!(pool.bytes(), 70);
        assert_eq!(
            [pool.take(14), pool.take(20), pool.take(40), pool.take(40)],
            [None, Some((30, 'c')), Some((40, 'b')), None]
        );
    }
}
