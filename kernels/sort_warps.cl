// One pass of a stable radix sort, as in `sort_radix.cl`, for NVIDIA's GPUs. Their warps can vote, which ranks elements
// by a whole byte at once.
//
// Each warp takes ITEMS rounds of 32 neighbours from a tile. An element's place in the sorted tile is the sum of:
//
//   the tile's elements with smaller bytes + those with its byte in earlier warps, earlier rounds and earlier work-items
//
// GROUP  at least 256, since each value of a byte has a work-item

#define WARPS (GROUP / 32)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE);

// A mask of the warp's work-items that have the same byte.
uint peers_with(uint byte) {
    uint peers = ~0u;
    EACH(bit, 8) {
        uint agreeing;
        asm volatile("{ .reg .pred is_set; setp.ne.u32 is_set, %1, 0; vote.sync.ballot.b32 %0, is_set, 0xffffffff;"
            "@!is_set not.b32 %0, %0; }" : "=r"(agreeing) : "r"(byte & 1u << bit));
        peers &= agreeing;
    }
    return peers;
}

// The sum of `own` over this work-item and those before it in its warp.
uint scan_warp(uint own) {
    EACH(level, 5)
        asm volatile("{ .reg .pred exists; .reg .u32 other; shfl.sync.up.b32 other|exists, %0, %1, 0, 0xffffffff;"
            "@exists add.u32 %0, %0, other; }" : "+r"(own) : "r"(1u << level));
    return own;
}

// Sets `before` to the sum of `own` over the smaller bytes.
#define SCAN_BYTES(own, before)                                   \
    before = scan_warp(own);                                      \
    if (item < 256 && item % 32 == 31) warp_sums[warp] = before;  \
    before -= own;                                                \
    SYNC                                                          \
    EACH(w, 7) before += w < warp ? warp_sums[w] : 0;

// A lane's last tile is filled up with elements that sort last.
#define READ_TILE(start) {                                                                  \
    global const T *from = x + x_offset + first + (start) + own_first;                      \
    if (end - (start) >= TILE) EACH(k, ITEMS) own[k] = from[32 * k];                        \
    else EACH(k, ITEMS) own[k] = own_first + 32 * k < end - (start) ? from[32 * k] : LAST;  \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local T tile[TILE];
    local uint carried[INDICES ? TILE : 1], shifts[256], warp_sums[8];
    local ushort counters[WARPS][256];
    const uint item = get_local_id(0), warp = item / 32, own_first = warp * 32 * ITEMS + item % 32;
    const uint earlier_items = (1u << item % 32) - 1;
    LOCATE_STRIP

    T own[ITEMS];
    READ_TILE(begin)
    // The position in the lane for the next element whose byte is `item`.
    uint next = 0, total = 0, before, count;
    if (item < 256) _Pragma("unroll 16") for (index_t other = 0; other < STRIPS; other++) {
        count = counts[(lane * STRIPS + other) * 256 + item];
        total += count;
        next += other < strip ? count : 0;
    }
    SCAN_BYTES(total, before)
    next += before;

    for (index_t start = begin; start < end; start += count) {
        count = min((index_t)TILE, end - start);
        EACH(k, 8) counters[warp][item % 32 + 32 * k] = 0;
        SYNC_WARP
        // Each holds an element's rank within its warp, above its byte.
        uint ranks[ITEMS];
        EACH(k, ITEMS) {
            const uint byte = BYTE(own[k]), peers = peers_with(byte);
            const uint rank = counters[warp][byte] + popcount(peers & earlier_items);
            SYNC_WARP
            if (peers >> item % 32 == 1) counters[warp][byte] = rank + 1;
            SYNC_WARP
            ranks[k] = rank << 8 | byte;
        }
        SYNC

        // The counters become the places where each warp's runs start in the sorted tile. `shifts` is the distance from
        // a place in the tile to that in the lane.
        total = 0;
        if (item < 256) EACH(w, WARPS) total += counters[w][item];
        SCAN_BYTES(total, before)
        if (item < 256) {
            shifts[item] = next - before;
            next += total;
            EACH(w, WARPS) {
                const uint in_warp = counters[w][item];
                counters[w][item] = before;
                before += in_warp;
            }
        }
        SYNC

        EACH(k, ITEMS) {
            ranks[k] = counters[warp][ranks[k] & 255] + (ranks[k] >> 8);
            tile[ranks[k]] = own[k];
        }
#if INDICES && IS_FIRST
        EACH(k, ITEMS) carried[ranks[k]] = start + own_first + 32 * k;
#elif INDICES
        uint words[ITEMS];
        EACH(k, ITEMS) words[k] = indices[first + start + min(own_first + 32 * k, count - 1)];
        EACH(k, ITEMS) carried[ranks[k]] = words[k];
#endif
        // The next tile arrives while this one is written.
        if (end - start > TILE) READ_TILE(start + TILE)
        SYNC

        EACH(k, ITEMS) {
            const uint at = item + k * GROUP;
            const T element = tile[at];
            const index_t to = first + min(shifts[BYTE(element)] + at, (uint)(LANE - 1));
#if KEEPS_KEYS
            if (at < count) out[to] = element;
#endif
#if INDICES
            if (at < count) out_indices[to] = carried[at];
#endif
        }
    }
}
