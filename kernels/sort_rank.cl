// Sorts short lanes of LANE elements. Each work-item counts the elements that belong before its own.
//
// INDICES  whether the result holds positions rather than elements

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t position = (index_t)get_group_id(0) * GROUP + get_local_id(0), first = BY_LANE(position) * LANE;
    if (position >= LEN) return;
    const uint own = position - first;
    const T element = x[x_offset + position], mine = key(element);
    uint rank = 0;
    _Pragma("unroll 8") for (uint other = 0; other < LANE; other++) {
        const T theirs = key(x[x_offset + first + other]);
        rank += theirs < mine || (theirs == mine && other < own);
    }
    out[first + min(rank, (uint)LANE - 1)] = INDICES ? own : element;
}
