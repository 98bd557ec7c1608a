// Included before `matmul.cl`, to make that kernel store its product in `c` or subtract it from `c`. `matmul.cl` is
// row-major and these matrices are column-major, so its rows are their columns.
//
// A_READ, B_READ  `widen`, or `conjugate`
// is_lower        whether the tiles above the diagonal are left out

#define IS_WANTED (!is_lower || left + TILE_N > top)

#undef EMIT_RUN
#define EMIT_RUN(sums, count, row_start, first, end) if (IS_WANTED && (first) < (end)) {          \
    global T *to = &ENTRY(c, first, row);                                                         \
    if ((first) + 4 <= (end)) {                                                                   \
        Four four;                                                                                \
        EACH(w, 4) four.each[w] = (sums)[w];                                                      \
        *(global ACC4 *)to = subtracts ? *(global ACC4 *)to - four.all : four.all;                \
    } else EACH(w, 3) if ((first) + w < (end)) to[w] = subtracts ? to[w] - (sums)[w] : (sums)[w]; \
}
