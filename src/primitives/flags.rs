//! Iterates over boolean bytes without a branch for each.

/// The lowest bit of each byte in a word.
pub(super) const LOW_BITS: u64 = 0x0101_0101_0101_0101;

/// The offsets, in ascending order, of the bytes in `words` whose lowest bit is set.
#[inline(always)]
pub(super) fn odd_bytes(words: &[u64; 8]) -> impl Iterator<Item = usize> + use<> {
    // The multiplication moves each byte's bit to its own place in the highest byte.
    let packed = |word: u64| (u64::from_le(word) & LOW_BITS).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let mut bits = words.iter().rev().fold(0, |bits, &word| bits << 8 | packed(word));
    std::iter::from_fn(move || {
        let offset = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(offset)
    })
}
