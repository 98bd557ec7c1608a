// Scatters the rows of `values`, of shape [outer, COUNT, INNER], into rows of `out`, of shape [outer, LANE, INNER]. The
// work is divided into SLOTS slots, each as large as a row. A work-item takes one element of one slot, and no two write
// to the same place.
//
// With ADDS, a work-item adds all the values for its element, in their original order. If `out` has fewer rows than
// there are indices, a slot is a row of `out`. Otherwise it is an index, and among equal indices only the first does
// the work. ORDER is one of:
//
//   LISTED   `targets` holds the indices in ascending order, and `sources` their positions before sorting
//   CARRIED  the values have been sorted along with `targets`
//   COUNTED  all values are the same, and `counts` says how many each row gets
//
// If STAGED is not 0, each element has so many values that a whole group takes it. The group loads STAGED values at a
// time into local memory, and one work-item adds them in order.
//
// Without ADDS, a slot is an index, and among equal indices the last wins. Phase 0 clears `winners` for the target
// rows, phase 1 finds the last index for each row, and phase 2 writes. Each phase is a launch, unless there is only one
// group.

#define LISTED 0
#define CARRIED 1
#define COUNTED 2

#if ADDS && ORDER == LISTED
// If the values are broadcast, so that all rows are the same, `sources` is not filled in.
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
    // Integers below MAX_EXACT add up without rounding, so one multiplication gives the same bits as the loop.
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
