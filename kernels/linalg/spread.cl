// Included before the kernels that spread a block of columns over groups, one for each column from `first` on.
//
// Groups cannot wait for each other. So each keeps the whole panel, the `width` columns from `start` on, in registers
// beside its own column, and factors it by itself. It stores only its own column:
//
//             panel            own
//   held[k] | 0 | 1 | .. |   | PANEL |     for the row ROW(k), of the HELD that a work-item has
//
// Registers cannot be indexed by a variable, so each step finishes the first column and moves the others up.
//
// A group may finish before another starts, so the panel is read from a copy, which the launch before made in its
// `next`. A block's first launch has a `width` of 0, and does only that.

#define OWN PANEL
#define ROW(k) (start + (k) * GROUP + item)

#define LOAD_COLUMNS                                                                                 \
    const uint item = get_local_id(0);                                                               \
    const index_t matrix = get_group_id(0) / columns, own = first + get_group_id(0) % columns;       \
    T held[HELD][PANEL + 1];                                                                         \
    EACH(k, HELD) {                                                                                  \
        EACH(c, PANEL) held[k][c] = ROW(k) < m && c < width ? ENTRY(panel, ROW(k), c) : (T)0;        \
        held[k][OWN] = ROW(k) < m ? ENTRY(a, ROW(k), own) : (T)0;                                    \
    }

#define STORE_OWN(row, value) {                                                                      \
    ENTRY(a, row, own) = value;                                                                      \
    if (own >= start + width && own < start + width + PANEL) ENTRY(next, row, own - start - width) = value; \
}
