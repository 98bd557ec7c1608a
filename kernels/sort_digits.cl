// The first half of a pass of `sort_radix.cl`: makes a histogram of one byte of the keys, for each strip.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local uint seen[256];
    const uint item = get_local_id(0);
    LOCATE_STRIP

    for (uint digit = item; digit < 256; digit += GROUP) seen[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (index_t start = begin + item; start < end; start += TILE) {
        T own[ITEMS];
        EACH(k, ITEMS) own[k] = x[x_offset + first + min((index_t)(start + k * GROUP), end - 1)];
        EACH(k, ITEMS) if (start + k * GROUP < end) atomic_inc(seen + BYTE(own[k]));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint digit = item; digit < 256; digit += GROUP) counts[group * 256 + digit] = seen[digit];
}
