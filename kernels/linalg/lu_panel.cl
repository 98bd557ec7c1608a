// Eliminates `width` columns from column `start` on, with row pivoting, and swaps rows only within them. A team of TEAM
// work-items has each matrix, and its members take the rows in turn. A column with no pivot is left as it is.
//
// PANEL   the most columns
// pivots  for each column, the row that was swapped with its own
// order   for each row, the one of the original matrix that has come to be there

#define TEAMS (GROUP / TEAM)
// A team finds its best candidate in two steps, the first by this many members.
#define SEEKERS (TEAM < 64 ? TEAM : 16)

// Keeps the larger of two candidates, and of equal ones the upper.
#define CONSIDER(size, row) {                                                     \
    const bool wins = (size) > best || ((size) == best && (row) < best_row);      \
    best_row = wins ? (row) : best_row;                                           \
    best = wins ? (size) : best;                                                  \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local R sizes[GROUP];
    local uint candidates[GROUP];
    local T pivot_rows[TEAMS][PANEL];
    const uint item = get_local_id(0), team = item / TEAM, member = item % TEAM;
    const index_t matrix = (index_t)get_group_id(0) * TEAMS + team;
    const uint rows = matrix < batch ? n : 0;

    R best = -1;
    uint best_row = start;
    for (uint i = start + member; i < rows; i += TEAM) {
        if (start == 0) order[matrix * n + i] = i;
        CONSIDER(rough_size(ENTRY(a, i, start)), i)
    }
    for (uint j = 0; j < width; j++) {
        const uint top = start + j;
        sizes[item] = best;
        candidates[item] = best_row;
        SYNC
#if SEEKERS < TEAM
        if (member < SEEKERS) {
            _Pragma("unroll 8") for (uint k = SEEKERS; k < TEAM; k += SEEKERS) CONSIDER(sizes[item + k], candidates[item + k])
            sizes[item] = best;
            candidates[item] = best_row;
        }
        SYNC
#endif
        if (member < width && rows > 0) {
            EACH(k, SEEKERS) CONSIDER(sizes[team * TEAM + k], candidates[team * TEAM + k])
            const uint chosen = clamp(best_row, top, rows - 1);
            for (uint c = member; c < width; c += TEAM) {
                const T upper = ENTRY(a, top, start + c), lower = ENTRY(a, chosen, start + c);
                ENTRY(a, chosen, start + c) = upper;
                ENTRY(a, top, start + c) = pivot_rows[team][c] = lower;
            }
            if (member == 0) {
                const uint upper = order[matrix * n + top], lower = order[matrix * n + chosen];
                order[matrix * n + chosen] = upper;
                order[matrix * n + top] = lower;
                pivots[matrix * n + top] = chosen;
            }
        }
        SYNC
        best = -1;
        best_row = top + 1;
        for (uint i = top + 1 + member; i < rows; i += TEAM) {
            // All the loads come before the first store, so that they overlap.
            T row[PANEL];
            const T pivot = pivot_rows[team][j], below = ENTRY(a, i, top);
            EACH(c, PANEL) if (c > j && c < width) row[c] = ENTRY(a, i, start + c);
            const T factor = rough_size(pivot) == 0 ? below : quotient(below, pivot);
            ENTRY(a, i, top) = factor;
            R next = -1;
            EACH(c, PANEL) if (c > j && c < width) {
                ENTRY(a, i, start + c) = row[c] = add_product(row[c], -factor, pivot_rows[team][c]);
                next = c == j + 1 ? rough_size(row[c]) : next;
            }
            CONSIDER(next, i)
        }
        SYNC
    }
}
