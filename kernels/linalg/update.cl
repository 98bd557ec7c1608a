// Included before the kernel of a matrix product, to make it store the product in `c` or subtract it from `c`. Such a
// kernel is row-major and these matrices are column-major, so its rows are their columns.
//
// A_READ, B_READ  `widen`, or `conjugate`
// SUMS            a vector of the sums that a work-item emits together
// is_lower        whether the tiles above the diagonal are left out

#define IS_WANTED (!is_lower || left + TILE_N > top)

// All of `c` is loaded before any is stored, so that the loads overlap.
#define ADJUST_RUN(sums, count, row, first) {                                                                  \
    union { SUMS all; T each[count]; } old;                                                                    \
    old.all = subtracts && IS_WANTED && row < M && first < N ? *(global SUMS *)&ENTRY(c, first, row) : (SUMS)0; \
    EACH(w, count) (sums)[w] = subtracts ? old.each[w] - (sums)[w] : (sums)[w];                                \
}

#undef EMIT_RUN
#define EMIT_RUN(sums, count, row_start, first, end) if (IS_WANTED && (first) < (end)) {  \
    global T *to = &ENTRY(c, first, row);                                                 \
    if ((first) + count <= (end)) {                                                       \
        union { SUMS all; T each[count]; } run;                                           \
        EACH(w, count) run.each[w] = (sums)[w];                                           \
        *(global SUMS *)to = run.all;                                                     \
    } else EACH(w, count - 1) if ((first) + w < (end)) to[w] = (sums)[w];                 \
}
