// Goes before `matmul.cl`, and has it store a product in `c`, or subtract it from that. The kernel there goes by rows,
// so its rows are the columns here.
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
