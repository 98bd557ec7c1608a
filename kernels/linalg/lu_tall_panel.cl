// Does the work of `lu_panel.cl` in global memory, for a panel of up to PANEL columns that is too tall for the
// registers. Each matrix has one group, whose work-items take the rows in turn.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local R sizes[GROUP];
    local uint candidates[GROUP];
    local T pivot_row[PANEL];
    const uint item = get_local_id(0), member = item;
    const index_t matrix = get_group_id(0);

    R best = -1;
    uint best_row = start;
    for (uint i = start + member; i < n; i += TEAM) {
        if (start == 0) order[matrix * n + i] = i;
        CONSIDER(rough_size(ENTRY(a, i, start)), i)
    }
    for (uint j = 0; j < width; j++) {
        const uint top = start + j;
        SYNC
        AGREE
        const uint chosen = clamp(best_row, top, (uint)n - 1);
        for (uint c = member; c < width; c += TEAM) {
            const T upper = ENTRY(a, top, start + c), lower = ENTRY(a, chosen, start + c);
            ENTRY(a, chosen, start + c) = upper;
            ENTRY(a, top, start + c) = pivot_row[c] = lower;
        }
        if (member == TEAM - 1) {
            const uint upper = order[matrix * n + top], lower = order[matrix * n + chosen];
            order[matrix * n + chosen] = upper;
            order[matrix * n + top] = lower;
            pivots[matrix * n + top] = chosen;
        }
        SYNC
        best = -1;
        best_row = top + 1;
        for (uint i = top + 1 + member; i < n; i += TEAM) {
            // All the loads come before the first store, so that they overlap.
            T row[PANEL];
            const T pivot = pivot_row[j], below = ENTRY(a, i, top);
            EACH(c, PANEL) if (c > j && c < width) row[c] = ENTRY(a, i, start + c);
            const T factor = rough_size(pivot) == 0 ? below : quotient(below, pivot);
            ENTRY(a, i, top) = factor;
            R next = -1;
            EACH(c, PANEL) if (c > j && c < width) {
                ENTRY(a, i, start + c) = row[c] = add_product(row[c], -factor, pivot_row[c]);
                next = c == j + 1 ? rough_size(row[c]) : next;
            }
            CONSIDER(next, i)
        }
    }
    SYNC
}
