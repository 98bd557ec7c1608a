// One of the two kernels of a reduction to tridiagonal form; the other is `tridiagonal_dots.cl`. It has a work-item for
// each row. Within a panel, `a` is not updated: the current matrix is a - v w^H - w v^H, over the panel's columns so
// far. `done` of those columns have had their dot products computed, and this kernel first finishes v and w for the
// last of them. It then puts column `j` of the current matrix into `x`, and its diagonal element into column 0 of
// `bands`.

#define ADDERS (GROUP < 16 ? GROUP : 16)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local R sums[GROUP], totals[ADDERS];
    const uint item = get_local_id(0);
    const index_t matrix = get_group_id(0) / groups, i = (get_group_id(0) - matrix * groups) * GROUP + item;
    const index_t last = j - 1, start = j - done;
    const T inverse = done > 0 ? ENTRY(y, n + 2 * PANEL, 0) : (T)0;
#define VECTOR(row) ((row) == j ? of_real(1) : times(ENTRY(x, row, last % 2), inverse))

    // Every group needs v^H a v. Computing it in each is quicker than another launch.
    R curvature = 0;
    _Pragma("unroll 8") for (index_t row = j + item; row < (done > 0 ? n : 0); row += GROUP)
        curvature += real_part(times(conjugate(VECTOR(row)), ENTRY(y, row, 0)));
    sums[item] = curvature;
    SYNC
    if (item < ADDERS) {
        EACH(k, GROUP / ADDERS - 1) curvature += sums[item + (k + 1) * ADDERS];
        totals[item] = curvature;
    }
    SYNC
    if (i >= n) return;
    if (i < j) {
        if (done > 0) ENTRY(v, i, last) = 0;
        return;
    }

    T element = ENTRY(a, i, j);
    if (done > 0) {
        curvature = 0;
        EACH(k, ADDERS) curvature += totals[k];
        T own_image = ENTRY(y, i, 0), top_image = ENTRY(y, j, 0);
        _Pragma("unroll 4") for (index_t k = 0; k < done - 1; k++) {
            const T with_v = ENTRY(y, n + 2 * k, 0), with_w = ENTRY(y, n + 2 * k + 1, 0);
            const T own_v = ENTRY(v, i, start + k), own_w = ENTRY(w, i, k);
            const T top_v = ENTRY(v, j, start + k), top_w = ENTRY(w, j, k);
            curvature -= 2 * real_part(times(conjugate(with_v), with_w));
            own_image = add_product(add_product(own_image, -own_v, with_w), -own_w, with_v);
            top_image = add_product(add_product(top_image, -top_v, with_w), -top_w, with_v);
            element = add_product(add_product(element, -own_v, conjugate(top_w)), -own_w, conjugate(top_v));
        }
        const R gain = real_part(ENTRY(y, n + 2 * PANEL + 1, 0)), back = gain * curvature / 2;
        const T own_v = VECTOR(i), own_w = (own_image - own_v * back) * gain, top_w = (top_image - of_real(back)) * gain;
        ENTRY(v, i, last) = own_v;
        ENTRY(w, i, done - 1) = own_w;
        element = add_product(element, -own_v, conjugate(top_w)) - own_w;
    }
    ENTRY(x, i, j % 2) = element;
    if (i == j) ENTRY(bands, j, 0) = element;
}
