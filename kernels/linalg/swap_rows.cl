// Applies the row swaps of an LU panel, of up to PANEL columns, to all the columns outside the panel. A group takes
// COLUMNS columns, and a work-item takes both rows (the "ends") of some swaps. It traces the swaps backwards to find
// where each row's final contents come from, so that no load has to wait for a store.

#define HELD (PANEL / GROUP)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local uint lower[PANEL];
    const uint item = get_local_id(0);
    const index_t matrix = get_group_id(0) / groups, first = (get_group_id(0) - matrix * groups) * COLUMNS;
    for (uint k = item; k < width; k += GROUP) lower[k] = min((index_t)pivots[matrix * n + start + k], n - 1);
    barrier(CLK_LOCAL_MEM_FENCE);

#define EACH_END(statements) EACH(k, 2 * HELD) if (k / 2 * GROUP + item < width) {        \
    const uint swap = k / 2 * GROUP + item, end = k % 2 ? lower[swap] : start + swap;     \
    statements                                                                            \
}
#define EACH_COLUMN EACH(c, COLUMNS) if (first + c < n && (first + c < start || first + c >= start + width))

    T moved[2 * HELD][COLUMNS];
    EACH_END(
        uint row = end;
        for (uint back = width; back-- > 0;) row = row == start + back ? lower[back] : row == lower[back] ? start + back : row;
        EACH_COLUMN moved[k][c] = ENTRY(a, row, first + c);
    )
    SYNC
    // A row may take part in several swaps. Only the last of them stores the row.
    EACH_END(
        bool is_last = k % 2 == 0 || end >= start + width;
        if (k % 2) for (uint later = swap + 1; later < width; later++) is_last = is_last && lower[later] != end;
        if (is_last) EACH_COLUMN ENTRY(a, end, first + c) = moved[k][c];
    )
}
