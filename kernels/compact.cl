// Finds the true elements of a mask of LEN bytes. Each group takes a block of BLOCK of them.
//
// If COUNTS, a group stores how many are true in its block. Otherwise it lists their positions, after those of the
// blocks before it, taking a tile at a time in which each work-item has ITEMS neighbours. There is room for `total`.

#define ITEMS 8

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
    _Pragma("unroll 8") for (index_t at = begin + item; at < end; at += GROUP) own += mask[mask_offset + at] != 0;
    SCAN_GROUP(index_t, own, before, done)
    SYNC
    if (item == 0) out[block] = done;
#else
    for (index_t earlier = item; earlier < block; earlier += GROUP) own += counts[earlier];
    SCAN_GROUP(index_t, own, before, done)
    SYNC
    for (index_t tile = begin; tile < end; tile += GROUP * ITEMS) {
        const index_t first = tile + item * ITEMS;
        uint bits = 0;
        EACH(k, ITEMS) bits |= (uint)(first + k < end && mask[mask_offset + first + k] != 0) << k;
        index_t in_tile;
        own = popcount(bits);
        SCAN_GROUP(index_t, own, before, in_tile)
        SYNC
        before += done;
        EACH(k, ITEMS) if (bits >> k & 1 && before < total) out[before++] = first + k;
        done += in_tile;
        // PoCL 3.1 needs a barrier after a branch that ends a loop with barriers.
        SYNC
    }
#endif
}
