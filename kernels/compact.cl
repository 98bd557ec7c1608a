// Finds the true elements of a mask of LEN bytes. Each group takes a block of BLOCK of them.
//
// With COUNTS, a group stores the number of true elements in its block. Otherwise it stores their positions in `out`,
// after those of the earlier blocks. It then works a tile at a time, and each work-item takes ITEMS consecutive
// elements of the tile. `out` has room for `total` positions.

#define ITEMS 16

// A bit for each of the ITEMS elements from `first` on that is true and comes before `end`.
uint true_bits(global const uchar *mask, index_t first, index_t end) {
    uchar each[ITEMS];
    if (first % ITEMS == 0 && first + ITEMS <= end) LOAD_PACK(uchar, uint4, ITEMS, each, mask + first)
    else EACH(k, ITEMS) each[k] = first + k < end ? mask[first + k] : 0;
    uint bits = 0;
    EACH(k, ITEMS) bits |= (uint)(each[k] != 0) << k;
    return bits;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local index_t sums[2][GROUP];
    const uint item = get_local_id(0);
    const index_t block = get_group_id(0), begin = block * BLOCK, end = min((index_t)(begin + BLOCK), LEN);
    index_t own = 0, before, done;
#if COUNTS
    _Pragma("unroll 4") for (index_t first = begin + item * ITEMS; first < end; first += GROUP * ITEMS)
        own += popcount(true_bits(mask, mask_offset + first, mask_offset + end));
    SCAN_GROUP(index_t, own, before, done)
    SYNC
    if (item == 0) out[block] = done;
#else
    // A tile's positions are collected here first, so that the stores to `out` coalesce.
    local ushort listed[GROUP * ITEMS];
    for (index_t earlier = item; earlier < block; earlier += GROUP) own += counts[earlier];
    SCAN_GROUP(index_t, own, before, done)
    SYNC
    for (index_t tile = begin; tile < end; tile += GROUP * ITEMS) {
        const uint bits = true_bits(mask, mask_offset + tile + item * ITEMS, mask_offset + end);
        index_t in_tile;
        own = popcount(bits);
        SCAN_GROUP(index_t, own, before, in_tile)
        EACH(k, ITEMS) if (bits >> k & 1) listed[before++ % (GROUP * ITEMS)] = item * ITEMS + k;
        SYNC
        for (index_t at = item; at < in_tile && done + at < total; at += GROUP) out[done + at] = tile + listed[at];
        done += in_tile;
        SYNC
    }
#endif
}
