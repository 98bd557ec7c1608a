// Copies `base`, of shape [outer, LANE, INNER], and replaces or adds to its rows by those of `values`, of
// shape [outer, COUNT, INNER].
//
// `targets` holds the COUNT indices in rising order, and `sources` where each was. So a work-item finds
// all that is meant for its one element, in the order given, and no two write to the same place.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t position = (index_t)get_group_id(0) * GROUP + get_local_id(0);
    if (position >= LEN) return;
    const index_t line = BY_INNER(position), inner = position - line * INNER, outer = BY_LANE(line), row = line - outer * LANE;

    index_t bounds[2];
    EACH(side, 2) {
        index_t low = side ? bounds[0] : 0;
        for (index_t high = COUNT; low < high;) {
            const index_t middle = low + (high - low) / 2;
            if (targets[middle] < row + side) low = middle + 1;
            else high = middle;
        }
        bounds[side] = low;
    }
    const index_t first = values_offset + outer * VALUES_STEP0 + inner * VALUES_STEP2;
    T element = base[base_offset + position];
    if (ADDS) {
        _Pragma("unroll 8") for (index_t next = bounds[0]; next < bounds[1]; next++)
            element += values[first + (index_t)sources[next] * VALUES_STEP1];
    } else if (bounds[0] < bounds[1]) {
        element = values[first + (index_t)sources[bounds[1] - 1] * VALUES_STEP1];
    }
    out[position] = element;
}
