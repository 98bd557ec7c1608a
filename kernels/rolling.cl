// Reduces each of WINDOWS sliding windows along the middle axis of `x`, of shape [outer, LANE, INNER]. A work-item
// takes the CHUNK windows that start in one chunk, for one column; see `primitives/rolling`. If FLIP is defined it
// finds extremes, and otherwise sums.
//
// CHUNKS, ALL_CHUNKS  the chunks of windows along the middle axis, and that number times `outer`
// WHOLE_LANE          the length of the middle axis of `whole_chunks`, or 0 if there is no such input
// STAGED              INNER, if that is so small that coalescing needs a pass through local memory; otherwise 0

#ifdef FLIP
#define ACC T
#define LIFT(x) extreme_key(x)
#define JOIN(a, b) max((ACC)(a), (ACC)(b))
#define PUT(position, state) out[position] = extreme_element(state);
#else
#define LIFT(x) widen(x)
#define JOIN(a, b) ((a) + (b))
#define PUT(position, state) { const ACC results[1] = {state}; EMIT(position) }
#endif

#define SYNC barrier(CLK_LOCAL_MEM_FENCE);
#define SPAN (LANE - WINDOWS + 1)

// Declares the position of chunk number `wanted`, which is clamped to the last chunk.
#define LOCATE(wanted)                                                                     \
    const index_t chunk = min((index_t)(wanted), ALL_CHUNKS - 1), outer = BY_CHUNKS(chunk); \
    const index_t first = (chunk - outer * CHUNKS) * CHUNK;
#define ELEMENT(row, col) LIFT(x[x_offset + (outer * LANE + min((index_t)(row), LANE - 1)) * INNER + (col)])

// Loops over the CHUNK elements that a work-item loads or stores. They are its own, or with STAGED every GROUP-th of
// the group's elements in memory order.
#if STAGED
#define PER_GROUP (GROUP / STAGED)
#define EACH_MOVED(statement) EACH(n, CHUNK) {                                             \
    const uint flat = item + n * GROUP, line = flat / STAGED, column = flat % STAGED;      \
    const uint nth = line / CHUNK, step = line % CHUNK;                                    \
    const uint slot = (nth * STAGED + column) * (CHUNK + 1) + step;                        \
    const index_t wanted = (index_t)get_group_id(0) * PER_GROUP + nth;                     \
    LOCATE(wanted)                                                                         \
    if (GROUP % STAGED == 0 || nth < PER_GROUP) statement                                  \
}
#define OWN(k) tile[min(item, PER_GROUP * STAGED - 1u) * (CHUNK + 1) + (k)]
#define HAND_OUT(moved) { EACH_MOVED(tile[slot] = moved[n];) SYNC EACH(k, CHUNK) moved[k] = OWN(k); SYNC }
#else
#define EACH_MOVED(statement) EACH(n, CHUNK) { const index_t step = n, column = col; statement }
#define HAND_OUT(moved)
#endif

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const uint item = get_local_id(0);
#if STAGED
    local ACC tile[GROUP * (CHUNK + 1)];
    const index_t wanted = (index_t)get_group_id(0) * PER_GROUP + item / STAGED, col = item % STAGED;
#else
    const index_t position = (index_t)get_group_id(0) * GROUP + item;
    const index_t wanted = BY_INNER(position), col = position - wanted * INNER;
#endif
    LOCATE(wanted)
    ACC states[CHUNK], later[CHUNK];
    EACH_MOVED({ states[n] = ELEMENT(first + step, column); later[n] = ELEMENT(first + SPAN + step, column); })
    ACC middle = 0, prefix = 0;
    for (index_t k = SPAN - SPAN % CHUNK; k < SPAN; k++) middle = JOIN(middle, ELEMENT(first + k, col));
    if (WHOLE_LANE > 0)
        middle = JOIN(LIFT(whole_chunks[whole_offset + (outer * WHOLE_LANE + first / CHUNK) * INNER + col]), middle);
    HAND_OUT(states)
    HAND_OUT(later)

    EACH(k, CHUNK - 1) states[CHUNK - 2 - k] = JOIN(states[CHUNK - 2 - k], states[CHUNK - 1 - k]);
    EACH(k, CHUNK) {
        states[k] = JOIN(JOIN(states[k], prefix), middle);
        prefix = JOIN(prefix, later[k]);
    }

#if STAGED
    if (item < PER_GROUP * STAGED) EACH(k, CHUNK) OWN(k) = states[k];
    SYNC
    EACH_MOVED(states[n] = tile[slot];)
#endif
    EACH_MOVED(if (wanted < ALL_CHUNKS && first + step < WINDOWS) PUT((outer * WINDOWS + first + step) * INNER + column, states[n]))
}
