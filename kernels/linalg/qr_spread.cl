// Does the work of `qr_panel.cl` in each group, and applies it to the group's own column.

// The sums of a column are added up in two steps, the first by this many work-items.
#define ADDERS 16
#define IS_BELOW(k) ((k) > 0 || item > j)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    // The padding avoids bank conflicts.
    local T sums[PANEL + 1][GROUP + ADDERS + 1], heads[PANEL + 1], shares[PANEL + 1], factors[PANEL + 1];
    local T own_inverse, own_image;
    LOAD_COLUMNS

    for (uint j = 0; j < width; j++) {
        const index_t top = start + j;
        EACH(c, PANEL + 1) {
            T sum = 0;
            EACH(k, HELD) if (IS_BELOW(k)) sum = add_product(sum, conjugate(held[k][0]), held[k][c]);
            sums[c][item] = sum;
            if (item == j) heads[c] = held[0][c];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint c = item / ADDERS; c <= PANEL; c += GROUP / ADDERS) {
            T sum = 0;
            EACH(k, GROUP / ADDERS) sum += sums[c][item % ADDERS + k * ADDERS];
            sums[c][item % ADDERS] = sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item <= PANEL) {
            R squares = 0;
            T sum = 0;
            EACH(k, ADDERS) {
                squares += real_part(sums[0][k]);
                sum += sums[item][k];
            }
            REFLECTION(heads[0], squares, inverse, gain, image)
            shares[item] = add_product(heads[item], conjugate(inverse), sum) * gain;
            factors[item] = -times(shares[item], inverse);
            if (item == OWN && own == top) {
                own_inverse = inverse;
                own_image = image;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        if (own > top && item == j) held[0][OWN] -= shares[OWN];
        EACH(k, HELD) if (IS_BELOW(k)) {
            const T below = held[k][0];
            EACH(c, PANEL - 1) held[k][c] = add_product(held[k][c + 1], below, factors[c + 1]);
            if (own > top) held[k][OWN] = add_product(held[k][OWN], below, factors[OWN]);
        }
    }
    SYNC

    if (own >= start + width) {
        EACH(k, HELD) if (ROW(k) < m) STORE_OWN(ROW(k), held[k][OWN])
    } else {
        for (index_t i = item; i < start; i += GROUP) {
            ENTRY(r, i, own) = ENTRY(a, i, own);
            ENTRY(a, i, own) = 0;
        }
        EACH(k, HELD) if (ROW(k) < m) {
            const index_t i = ROW(k);
            if (i < n) ENTRY(r, i, own) = i < own ? held[k][OWN] : i == own ? own_image : (T)0;
            ENTRY(a, i, own) = i > own ? times(held[k][OWN], own_inverse) : of_real(i == own);
        }
    }
}
