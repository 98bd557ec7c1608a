// Makes the swaps of one panel in all the other columns, with a work-item for each. It follows the swaps back to find
// where each element comes from, so that no load has to wait for a store.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t at = get_global_id(0), matrix = at / n, column = at - matrix * n;
    if (at >= LEN || (column >= start && column < start + width)) return;

    // Swap k is of rows ends[k] and ends[PANEL + k]. Those past the panel's end swap a row with itself.
    uint ends[2 * PANEL];
    EACH(k, PANEL) {
        ends[k] = start + min((index_t)k, width - 1);
        ends[PANEL + k] = k < width ? min((index_t)pivots[matrix * n + ends[k]], n - 1) : ends[k];
    }
    T moved[2 * PANEL];
    EACH(slot, 2 * PANEL) {
        uint row = ends[slot];
        EACH(back, PANEL) {
            const uint upper = ends[PANEL - 1 - back], lower = ends[2 * PANEL - 1 - back];
            row = row == upper ? lower : row == lower ? upper : row;
        }
        moved[slot] = ENTRY(a, row, column);
    }
    EACH(slot, 2 * PANEL) ENTRY(a, ends[slot], column) = moved[slot];
}
