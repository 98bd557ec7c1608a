// Binary search. For each of LEN values, counts the elements of a sorted vector of length LANE that are less than the
// value, or with RIGHT not greater. A group takes STRIP values, and each work-item ITEMS at a time.
//
// STAGED  the length of a local copy of the vector's keys, or 0 if they are read from global memory

#if STAGED
#define KEY_AT(position) keys[position]
#else
#define KEY_AT(position) key(x[x_offset + (position)])
#endif
#define GOES_BEFORE(position, wanted) (RIGHT ? KEY_AT(position) <= (wanted) : KEY_AT(position) < (wanted))

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const uint item = get_local_id(0);
#if STAGED
    local T keys[STAGED];
    for (uint at = item; at < LANE; at += GROUP) keys[at] = key(x[x_offset + at]);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    const index_t begin = (index_t)get_group_id(0) * STRIP, end = min((index_t)(begin + STRIP), LEN);
    for (index_t start = begin + item; start < end; start += ITEMS * GROUP) {
        T wanted[ITEMS];
        index_t low[ITEMS];
        EACH(k, ITEMS) {
            wanted[k] = key(values[values_offset + min((index_t)(start + k * GROUP), end - 1)]);
            low[k] = 0;
        }
        for (index_t len = LANE, step; len > 1; len -= step) {
            // Odd steps avoid the bank conflicts that powers of two would cause in local memory.
            step = len > 8 ? (len / 2 - 1) | 1 : len / 2;
            EACH(k, ITEMS) low[k] += GOES_BEFORE(low[k] + step, wanted[k]) ? step : 0;
        }
        EACH(k, ITEMS) if (start + k * GROUP < end) out[start + k * GROUP] = low[k] + GOES_BEFORE(low[k], wanted[k]);
    }
}
