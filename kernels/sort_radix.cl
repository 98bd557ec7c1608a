// Stable radix sorts. A group sorts a tile of GROUP x ITEMS elements in local memory, four bits at a time.
//
// With WHOLE, a lane fits in one tile, and this kernel does the whole sort. Otherwise it does one pass, for which
// `sort_digits.cl` has made a histogram of each strip. A group sorts its strip's tiles in turn, and appends each run of
// equal bytes to that byte's part of the result:
//
//   lane    | strip 0: tile, tile, .. | strip 1: tile, .. |
//   result  | byte 0: strip 0, strip 1, .. | byte 1: strip 0, .. |
//
// INDICES      whether each element carries an index, which is its original position or a payload
// IS_FIRST     whether the indices are just the current positions, so that there are none to read
// end_bit      one past the highest bit to sort by; bits above the last pass's must be zero in every key
// KEEPS_KEYS   whether the elements are written too
// ITEMS        odd, to avoid bank conflicts, and below 16, so that a work-item's counts fit in nibbles

// Each work-item adds up eight consecutive counters, so every ninth word is skipped to avoid bank conflicts.
#define COUNTER(n) counters[(n) + (n) / 8]

// Sorts the tile by the four bits at `low`. Each work-item counts its digits in the nibbles of one number.
// Digits d and d + 8 then share a word, so that one scan of eight words per work-item places them all.
#define SORT_TILE(low) {                                                     \
    T own[ITEMS];                                                            \
    ushort origin[ITEMS];                                                    \
    uint digit[ITEMS], rank[ITEMS], words[8], total = 0, before, all;        \
    ulong tally = 0;                                                         \
    EACH(k, ITEMS) {                                                         \
        own[k] = tile[item * ITEMS + k];                                     \
        if (INDICES) origin[k] = origins[item * ITEMS + k];                  \
        digit[k] = key(own[k]) >> (low) & 15;                                \
        rank[k] = tally >> 4 * digit[k] & 15;                                \
        tally += 1ul << 4 * digit[k];                                        \
    }                                                                        \
    EACH(d, 8) COUNTER(d * GROUP + item) = ((uint)tally >> 4 * d & 15) | ((uint)(tally >> 32) >> 4 * d & 15) << 16; \
    SYNC                                                                     \
    EACH(w, 8) total += words[w] = counters[9 * item + w];                   \
    SCAN_GROUP(uint, total, before, all)                                     \
    before += all << 16;                                                     \
    EACH(w, 8) {                                                             \
        counters[9 * item + w] = before;                                     \
        before += words[w];                                                  \
    }                                                                        \
    SYNC                                                                     \
    EACH(k, ITEMS) rank[k] += COUNTER((digit[k] & 7) * GROUP + item) >> 2 * (digit[k] & 8) & 0xFFFF; \
    EACH(k, ITEMS) {                                                         \
        const uint place = min(rank[k], TILE - 1u);                          \
        tile[place] = own[k];                                                \
        if (INDICES) origins[place] = origin[k];                             \
    }                                                                        \
    SYNC                                                                     \
}

#define DIGITS ((256 + GROUP - 1) / GROUP)  // bytes' values per work-item
#define EACH_DIGIT EACH(d, DIGITS) if (item * DIGITS + d < 256)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local T tile[TILE];
    local ushort origins[INDICES ? TILE : 1];
    local uint counters[9 * GROUP], sums[2][GROUP];
    const uint item = get_local_id(0);
    LOCATE_STRIP

#if !WHOLE
    // For each byte value, `starts` and `stops` bound its run in the sorted tile, `next` is the position in the lane
    // for its next element, and `shifts` is the distance from a position in the tile to that in the lane.
    local uint shifts[256];
    local ushort starts[256], stops[256];
    uint next[DIGITS], totals[DIGITS], own_total = 0, earlier, lane_total;
    EACH_DIGIT {
        next[d] = totals[d] = 0;
        _Pragma("unroll 8") for (index_t other = 0; other < STRIPS; other++) {
            const uint count = counts[(lane * STRIPS + other) * 256 + item * DIGITS + d];
            totals[d] += count;
            next[d] += other < strip ? count : 0;
        }
        own_total += totals[d];
        starts[item * DIGITS + d] = stops[item * DIGITS + d] = 0;
    }
    SCAN_GROUP(uint, own_total, earlier, lane_total)
    EACH_DIGIT {
        next[d] += earlier;
        earlier += totals[d];
    }
#endif

    for (index_t start = begin; start < end; start += TILE) {
        const uint count = min((index_t)TILE, end - start);
        T held[ITEMS];
        EACH(k, ITEMS) held[k] = x[x_offset + first + start + min(item + k * GROUP, count - 1)];
        EACH(k, ITEMS) {
            const uint at = item + k * GROUP;
            tile[at] = at < count ? held[k] : LAST;
            if (INDICES) origins[at] = at;
        }
        SYNC
        _Pragma("unroll 1") for (uint low = shift; low < end_bit; low += 4) SORT_TILE(low)

        EACH(k, ITEMS) held[k] = tile[item + k * GROUP];
#if !WHOLE
        EACH(k, ITEMS) {
            const uint at = item + k * GROUP, byte = BYTE(held[k]), previous = BYTE(tile[max(at, 1u) - 1]);
            if (at < count && byte != previous) starts[byte] = stops[previous] = at;
            if (at == count - 1) stops[byte] = count;
        }
        SYNC
        EACH_DIGIT {
            const uint digit = item * DIGITS + d;
            shifts[digit] = next[d] - starts[digit];
            next[d] += stops[digit] - starts[digit];
            starts[digit] = stops[digit] = 0;
        }
        SYNC
#endif
        EACH(k, ITEMS) if (item + k * GROUP < count) {
            const uint at = item + k * GROUP;
#if WHOLE
            const index_t to = first + at;
#else
            const index_t to = first + min(shifts[BYTE(held[k])] + at, (uint)(LANE - 1));
#endif
#if KEEPS_KEYS
            out[to] = held[k];
#endif
#if INDICES && IS_FIRST
            out_indices[to] = start + origins[at];
#elif INDICES
            out_indices[to] = indices[first + start + origins[at]];
#endif
        }
        SYNC
    }
}
