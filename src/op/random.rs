//! The host's versions of the operations behind random arrays. The OpenCL versions are in the table of operations.

/// The 64 random bits at `index`: one half of the [`block`] for the counter `index / 2` in `stream`.
#[inline(always)]
pub fn philox(index: u64, stream: u64, key: u64) -> u64 {
    let [first, second] = block(index >> 1, stream, key);
    if index & 1 == 0 { first } else { second }
}

/// Philox4x32-10, by Salmon, Moraes, Dror and Shaw, with its words in pairs, the low one first.
#[inline(always)]
pub fn block(counter: u64, stream: u64, key: u64) -> [u64; 2] {
    // Only the low 32 bits of each word count. Keeping the words in 64 bits lets a loop over this function vectorise.
    let low = |x: u64| x & 0xFFFF_FFFF;
    let (mut a, mut b, mut c, mut d) = (counter, counter >> 32, stream, stream >> 32);
    let mut round = 0;
    while round < 10 {
        let (p, q) = (low(a) * 0xD251_1F53, low(c) * 0xCD9E_8D57);
        let keys = (key.wrapping_add(round * 0x9E37_79B9), (key >> 32) + round * 0xBB67_AE85);
        (a, b, c, d) = (q >> 32 ^ b ^ keys.0, q, p >> 32 ^ d ^ keys.1, p);
        round += 1;
    }
    [low(a) | b << 32, low(c) | d << 32]
}

/// Where a permutation of `0..n`, chosen by `key`, takes `x`.
///
/// A Feistel network permutes all numbers of enough bits to hold `n - 1`. It is applied repeatedly until the result is
/// below `n` (cycle walking).
pub fn shuffle(mut x: u64, n: u64, key: u64) -> u64 {
    /// With fewer bits, the network could not reach all permutations evenly.
    const MIN_BITS: u32 = 8;
    let bits = (64 - n.wrapping_sub(1).leading_zeros()).max(MIN_BITS);
    let mask = |bits: u32| (1u64 << bits) - 1;
    let mut is_moving = x < n;
    while is_moving {
        let (mut left, mut right) = (bits / 2, bits - bits / 2);
        for round in 1..=12u64 {
            let kept = x & mask(right);
            let mut hash = (kept | round << 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ key;
            hash = (hash ^ hash >> 32).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            x = kept << left | ((x >> right) + (hash >> 32)) & mask(left);
            (left, right) = (right, left);
        }
        is_moving = x >= n;
    }
    x
}

#[cfg(test)]
mod tests {
    use super::block;

    #[test]
    fn philox_gives_the_answers_published_with_random123() {
        assert_eq!(block(0, 0, 0), [0xe169c58d_6627e8d5, 0x9b00dbd8_bc57ac4c]);
        assert_eq!(block(!0, !0, !0), [0x41c83b0e_408f276d, 0x6d5451fd_a20bc7c6]);
        let pi = block(0x85a308d3_243f6a88, 0x03707344_13198a2e, 0x299f31d0_a4093822);
        assert_eq!(pi, [0x94fdcceb_d16cfe09, 0x24126ea1_5001e420]);
    }
}
