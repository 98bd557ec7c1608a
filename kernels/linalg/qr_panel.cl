// Factors a panel of QR: applies Householder reflections to `width` columns from column `start` on, until they are zero
// below the diagonal. The resulting columns go to `r`. In `a`, each column is replaced by its Householder vector,
// including the zeros above the diagonal.
//
// Each matrix has one group, and each column a team of TEAM work-items, whose members take the rows in turn.

// A team adds up its members' sums in two steps, the first by this many members.
#define ADDERS (TEAM < 16 ? TEAM : 8)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local T sums[GROUP];
    const uint item = get_local_id(0), team = item / TEAM, member = item % TEAM;
    const index_t matrix = get_group_id(0), own = start + team;

    T own_inverse = 0, own_image = 0;
    for (uint j = 0; j < width; j++) {
        const index_t top = start + j;
        const bool is_open = team >= j && team < width;
        T sum = 0, head = 0, own_head = 0;
        if (is_open) {
            head = ENTRY(a, top, top);
            own_head = ENTRY(a, top, own);
            _Pragma("unroll 8") for (index_t i = top + 1 + member; i < m; i += TEAM)
                sum = add_product(sum, conjugate(ENTRY(a, i, top)), ENTRY(a, i, own));
        }
        sums[item] = sum;
        SYNC
#if ADDERS < TEAM
        if (member < ADDERS) {
            EACH(k, TEAM / ADDERS - 1) sum += sums[item + (k + 1) * ADDERS];
            sums[item] = sum;
        }
        SYNC
#endif
        R squares = 0;
        sum = 0;
        EACH(k, ADDERS) {
            squares += real_part(sums[j * TEAM + k]);
            sum += sums[team * TEAM + k];
        }
        REFLECTION(head, squares, inverse, gain, image)
        if (team == j) {
            own_inverse = inverse;
            own_image = image;
        } else if (is_open) {
            const T share = add_product(own_head, conjugate(inverse), sum) * gain, factor = -times(share, inverse);
            if (member == 0) ENTRY(a, top, own) = own_head - share;
            for (index_t first = top + 1 + member; first < m; first += 8 * TEAM) {
                // All the loads come before the first store, so that they overlap.
                T updated[8];
                EACH(k, 8) if (first + k * TEAM < m)
                    updated[k] = add_product(ENTRY(a, first + k * TEAM, own), ENTRY(a, first + k * TEAM, top), factor);
                EACH(k, 8) if (first + k * TEAM < m) ENTRY(a, first + k * TEAM, own) = updated[k];
            }
        }
        SYNC
    }

    if (team < width) for (index_t first = member; first < m; first += 8 * TEAM) {
        T old[8];
        EACH(k, 8) if (first + k * TEAM < m) old[k] = ENTRY(a, first + k * TEAM, own);
        EACH(k, 8) if (first + k * TEAM < m) {
            const index_t i = first + k * TEAM;
            if (i < n) ENTRY(r, i, own) = i < own ? old[k] : i == own ? own_image : (T)0;
            ENTRY(a, i, own) = i > own ? times(old[k], own_inverse) : of_real(i == own);
        }
    }
}
