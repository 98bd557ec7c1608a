// Factors a panel of LU: eliminates `width` columns from column `start` on, with partial pivoting. Rows are swapped
// only within the panel. A column whose pivot is zero is left as it is.
//
// Each matrix has a team of TEAM work-items, and each member keeps HELD rows of PANEL columns in registers. A swap
// moves no data, but only changes where the two rows will be stored. Registers cannot be indexed by a variable, so the
// columns are rotated instead: each step finishes the first column and moves it to the end.

#define TEAMS (GROUP / TEAM)
#define ORIGIN(k) (start + (k) * TEAM + member)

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

    T held[HELD][PANEL];
    uint places[HELD];
    EACH(k, HELD) {
        places[k] = ORIGIN(k);
        EACH(c, PANEL) held[k][c] = places[k] < rows && c < width ? ENTRY(a, places[k], start + c) : (T)0;
    }
    for (uint j = 0; j < width; j++) {
        const uint top = start + j;
        R best = -1;
        uint best_row = top;
        EACH(k, HELD) if (places[k] >= top && places[k] < rows) CONSIDER(rough_size(held[k][0]), places[k])
        AGREE
        const uint chosen = clamp(best_row, top, (uint)n - 1);
        if (member == 0 && rows > 0) pivots[matrix * n + top] = chosen;
        EACH(k, HELD) {
            // The pivot row gets zeros in the finished columns, so that the update leaves those columns unchanged.
            if (places[k] == chosen) EACH(c, PANEL) pivot_rows[team][c] = c + j < PANEL ? held[k][c] : (T)0;
            places[k] = places[k] == chosen ? top : places[k] == top ? chosen : places[k];
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        const T pivot = pivot_rows[team][0];
        T finished[HELD];
        EACH(k, HELD) {
            finished[k] = held[k][0];
            if (places[k] > top && places[k] < rows && rough_size(pivot) != 0) finished[k] = quotient(finished[k], pivot);
        }
        EACH(c, PANEL - 1) {
            const T above = pivot_rows[team][c + 1];
            EACH(k, HELD) held[k][c] = add_product(held[k][c + 1], places[k] > top ? -finished[k] : (T)0, above);
        }
        EACH(k, HELD) held[k][PANEL - 1] = finished[k];
    }

    uint origins[HELD];
    EACH(k, HELD) origins[k] = start > 0 && places[k] < rows ? order[matrix * n + ORIGIN(k)] : ORIGIN(k);
    SYNC
    EACH(k, HELD) if (places[k] < rows) {
        order[matrix * n + places[k]] = origins[k];
        EACH(c, PANEL) if (c + width >= PANEL) ENTRY(a, places[k], start + c + width - PANEL) = held[k][c];
    }
}
