// Does the work of `lu_panel.cl` in each group, and applies it to the group's own column. Every column of the block has
// a group, since the finished ones need the swaps too.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local R sizes[GROUP];
    local uint candidates[GROUP];
    local T pivot_row[PANEL + 1];
    LOAD_COLUMNS
    const uint member = item;
    const bool keeps_lists = own == first;

    uint places[HELD];
    EACH(k, HELD) places[k] = ROW(k);
    for (uint j = 0; j < width; j++) {
        const uint top = start + j;
        R best = -1;
        uint best_row = top;
        EACH(k, HELD) if (places[k] >= top && places[k] < m) CONSIDER(rough_size(held[k][0]), places[k])
        const uint offered = best_row;
        AGREE
        const uint chosen = clamp(best_row, top, (uint)m - 1);
        if (keeps_lists && item == 0) pivots[matrix * m + top] = chosen;
        if (offered == chosen) EACH(k, HELD) if (places[k] == chosen) EACH(c, PANEL + 1) pivot_row[c] = held[k][c];
        EACH(k, HELD) places[k] = places[k] == chosen ? top : places[k] == top ? chosen : places[k];
        barrier(CLK_LOCAL_MEM_FENCE);

        // A division for each row would take most of the time. For a real pivot of ordinary size, a product with its
        // inverse, corrected once, is still exact where the quotient is.
        const T pivot = pivot_row[0];
        const R size = rough_size(pivot);
        if (KIND == REAL && size > NEGLIGIBLE && size < 1 / NEGLIGIBLE) {
            const T inverse = quotient(of_real(1), pivot);
            EACH(k, HELD) {
                const T guess = times(held[k][0], inverse);
                held[k][0] = add_product(guess, add_product(held[k][0], -guess, pivot), inverse);
            }
        } else if (size != 0) EACH(k, HELD) held[k][0] = quotient(held[k][0], pivot);
        EACH(k, HELD) {
            const T factor = held[k][0];
            EACH(c, PANEL - 1) held[k][c] = add_product(held[k][c + 1], -factor, pivot_row[c + 1]);
            const T updated = own == top ? factor : add_product(held[k][OWN], -factor, pivot_row[OWN]);
            held[k][OWN] = places[k] > top && own >= top ? updated : held[k][OWN];
        }
    }

    uint origins[HELD];
    EACH(k, HELD) origins[k] = keeps_lists && start > 0 && ROW(k) < m ? order[matrix * m + ROW(k)] : ROW(k);
    SYNC
    EACH(k, HELD) if (places[k] < m) {
        if (keeps_lists) order[matrix * m + places[k]] = origins[k];
        STORE_OWN(places[k], held[k][OWN])
    }
}
