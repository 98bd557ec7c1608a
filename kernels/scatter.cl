// Changes some rows of `out`, of shape [outer, LANE, INNER], by those of `values`, of shape [outer, COUNT, INNER].
// A work-item takes one element of one of SLOTS rows, and no two write to the same place.
//
// If ADDS, a work-item finds all that is meant for its element, in the order given. A slot is a row of `out` if there
// are fewer of those, and otherwise an index, of which only the first of equal ones does anything. ORDER is one of:
//
//   LISTED   `targets` holds the indices in rising order, and `sources` where each was
//   CARRIED  the values have been sorted along with `targets`
//   COUNTED  all values are the same, and `counts` says how many each row gets
//
// If STAGED is not 0, each element has so many values that a whole group takes it: all fetch STAGED of them at a time,
// and one adds those in turn.
//
// Otherwise a slot is an index, and the last of equal ones wins. Phase 0 clears the `winners` of the rows that are meant,
// phase 1 finds them, and phase 2 writes. Each is a launch, unless there is only one group.

#define LISTED 0
#define CARRIED 1
#define COUNTED 2

#if ADDS && ORDER == LISTED
// Values that are all the same have no `sources`.
#define VALUE(next) values[first + (VALUES_STEP1 ? (index_t)sources[next] * VALUES_STEP1 : 0)]
#else
#define VALUE(next) values[ORDER == CARRIED ? (next) : first]
#endif

#define LOCATE(position)                                                                   \
    const index_t line = BY_INNER(position), inner = (position) - line * INNER;            \
    const index_t outer = BY_SLOTS(line), slot = line - outer * SLOTS;                     \
    const index_t first = values_offset + outer * VALUES_STEP0 + inner * VALUES_STEP2;

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
#if ADDS
#if STAGED
    local T staged[STAGED];
    const index_t position = get_group_id(0);
#else
    const index_t position = (index_t)get_group_id(0) * GROUP + get_local_id(0);
    if (position >= LEN) return;
#endif
    LOCATE(position)
#if ORDER == COUNTED
    const index_t row = slot, bounds[2] = {0, counts[slot]};
#else
    const bool is_by_row = SLOTS < COUNT;
    const index_t row = is_by_row ? slot : targets[slot];
    if (!STAGED && (row >= LANE || (!is_by_row && slot > 0 && targets[slot - 1] == row))) return;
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
#endif
    const index_t at = (outer * LANE + row) * INNER + inner;
#if STAGED
    const uint item = get_local_id(0);
    T element = item == 0 ? out[at] : (T)0;
    for (index_t start = bounds[0]; start < bounds[1]; start += STAGED) {
        const uint count = min((index_t)(bounds[1] - start), (index_t)STAGED);
        EACH(k, STAGED / GROUP) staged[k * GROUP + item] = VALUE(start + min(k * GROUP + item, count - 1));
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 8") for (uint next = 0; next < (item == 0 ? count : 0); next++) element += staged[next];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0) out[at] = element;
#else
    T element = out[at];
    index_t next = bounds[0];
#if ORDER == COUNTED && MAX_EXACT
    // Whole numbers of this size add up without rounding, so a product has the same bits.
    const T value = VALUE(0), all = value * (T)bounds[1];
    if (value == trunc(value) && element == trunc(element) && fabs(element) + fabs(all) < (T)MAX_EXACT && all != 0) {
        element += all;
        next = bounds[1];
    }
#endif
    _Pragma("unroll 8") for (; next < bounds[1]; next++) element += VALUE(next);
    out[at] = element;
#endif
#else
    for (index_t phase = first_phase; phase <= last_phase; phase++) {
        for (index_t position = get_global_id(0); position < (phase < 2 ? COUNT : LEN); position += get_global_size(0)) {
            LOCATE(position)
            const index_t index = phase < 2 ? position : slot, row = targets[targets_offset + index];
            if (row >= LANE) continue;
            if (phase == 0) atomic_xchg(winners + row, 0);
            else if (phase == 1) atomic_max(winners + row, (uint)index);
            else if (((volatile __global uint *)winners)[row] == index)
                out[(outer * LANE + row) * INNER + inner] = values[first + index * VALUES_STEP1];
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
#endif
}
