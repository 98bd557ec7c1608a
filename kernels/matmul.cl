// Matrix products on any device. A group computes one TILE_M x TILE_N tile, taking DEPTH of K at a time
// through local memory. Each work-item keeps ITEM_M x ITEM_N sums in registers, in squares of four that
// lie far apart, so that neighbouring work-items read and write neighbouring memory:
//
//                 TILE_N
//        +----+----+ .. +----+----+ ..        a number is the work-item
//        |  0 |  1 |    |  0 |  1 |           that has this 4 x 4 square
//        +----+----+ .. +----+----+ ..
// TILE_M |  8 |  9 |    |  8 |  9 |
//        :    :    :    :    :    :
//        |  0 |  1 |    |  0 |  1 |
//
// A_PACK, B_PACK  elements per load: if the operand is aligned, at most four and at most 16 bytes; else 1
// SHARE           how much of K one group takes; if that is not all, it emits a partial product
// EVEN            whether DEPTH divides K

#define ITEMS_M (TILE_M / ITEM_M)
#define ITEMS_N (TILE_N / ITEM_N)
#define LEAST(x, y) ((x) < (y) ? (x) : (y))
// The 32 work-items of a warp cover a patch of PATCH_M x PATCH_N squares, so they share their reads of local memory.
#define PATCH_N LEAST(ITEMS_N, 8)
#define PATCH_M LEAST(ITEMS_M, 32 / PATCH_N)

#define LOADS(X, TILE) ((TILE * DEPTH / X##_PACK + GROUP - 1) / GROUP)
// Places load `p` of this work-item in the tile, at `side` and `depth`.
#define PLACE(X, TILE)                                                                  \
    const uint slot = (item + p * GROUP) * X##_PACK, run = X##_ALONG_K ? DEPTH : TILE;  \
    const uint side = X##_ALONG_K ? slot / run : slot % run;                            \
    const uint depth = X##_ALONG_K ? slot % run : slot / run;                           \
    const bool has_load = TILE * DEPTH % (GROUP * X##_PACK) == 0 || slot < TILE * DEPTH

// Loads the next slice of an operand into registers. Past an edge it reads the last pack again, which is harmless:
// results past the edge of M or N are never emitted, and STASH zeroes elements past the end of K.
#define FETCH(X, x, TILE, SIDE, first_side, start) EACH(p, LOADS(X, TILE)) {                          \
    PLACE(X, TILE);                                                                                   \
    const index_t along = X##_ALONG_K ? X##_PACK : 1, across = X##_ALONG_K ? 1 : X##_PACK;            \
    const index_t s = min((index_t)(first_side + side), (SIDE - 1) / across * across);                \
    const index_t d = EVEN ? start + depth : min((index_t)(start + depth), (K - 1) / along * along);  \
    if (has_load) {                                                                                   \
        global const T *from = x + (index_t)(x##_first + ALONG(X##_SIDE, s) + ALONG(X##_K, d));       \
        x##_next[p].raw = *(global const X##_RAW *)from;                                              \
    }                                                                                                 \
}

// The padding past the end of K. The product of the two is -0, and adding -0 changes no sum, not even a zero's sign.
#define A_PADDING -(ACC)0
#define B_PADDING (ACC)0
#define STASH(X, x, TILE, start, buffer) EACH(p, LOADS(X, TILE)) {                                    \
    PLACE(X, TILE);                                                                                   \
    Four four;                                                                                        \
    EACH(w, X##_PACK) {                                                                               \
        const bool is_inside = EVEN || start + depth + (X##_ALONG_K ? w : 0) < K;                     \
        four.each[w] = is_inside ? X##_READ(x##_next[p].each[w]) : X##_PADDING;                       \
    }                                                                                                 \
    if (has_load && !X##_ALONG_K && X##_PACK == 4) {                                                  \
        x##_tile[buffer][depth][side / 4].all = four.all;                                             \
    } else if (has_load) EACH(w, X##_PACK) {                                                          \
        ((local ACC *)x##_tile[buffer][depth + (X##_ALONG_K ? w : 0)])[side + (X##_ALONG_K ? 0 : w)] = four.each[w]; \
    }                                                                                                 \
}

#define EACH_RUN(statement) EACH(m, ITEM_M) EACH(n, ITEM_N / 4) {                                     \
    const index_t row = top + (m / 4 * ITEMS_M + item_m) * 4 + m % 4;                                 \
    const index_t column = left + (n * ITEMS_N + item_n) * 4;                                         \
    statement                                                                                         \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    // The extra element per row avoids bank conflicts when a column is accessed.
    local Four a_tile[2][DEPTH][TILE_M / 4 + 1], b_tile[2][DEPTH][TILE_N / 4 + 1];
    const uint item = get_local_id(0);
    const uint item_n = item % PATCH_N + item / (PATCH_N * PATCH_M) % (ITEMS_N / PATCH_N) * PATCH_N;
    const uint item_m = item / PATCH_N % PATCH_M + item / (PATCH_M * ITEMS_N) * PATCH_M;

    const index_t group = get_group_id(0), strip = BY_TILES_ACROSS(group), matrix = BY_TILES_DOWN(strip);
    const index_t left = (group - strip * TILES_ACROSS) * TILE_N, top = (strip - matrix * TILES_DOWN) * TILE_M;
    const index_t part = BY_BATCH(matrix), batch = matrix - part * BATCH;
    const index_t a_first = a_offset + ALONG(A_BATCH, batch), b_first = b_offset + ALONG(B_BATCH, batch);
    const index_t begin = part * SHARE, end = IS_WANTED ? min((index_t)(begin + SHARE), K) : begin;
    const bool is_needed = (M % TILE_M == 0 || top + 4 * item_m < M) && (N % TILE_N == 0 || left + 4 * item_n < N);

    union { A_RAW raw; T each[A_PACK]; } a_next[LOADS(A, TILE_M)];
    union { B_RAW raw; T each[B_PACK]; } b_next[LOADS(B, TILE_N)];
    ACC sums[ITEM_M][ITEM_N];
    EACH(m, ITEM_M) EACH(n, ITEM_N) sums[m][n] = 0;

    FETCH(A, a, TILE_M, M, top, begin)
    FETCH(B, b, TILE_N, N, left, begin)
    uint buffer = 0;
    for (index_t start = begin; start < end; start += DEPTH, buffer ^= 1) {
        STASH(A, a, TILE_M, start, buffer)
        STASH(B, b, TILE_N, start, buffer)
        barrier(CLK_LOCAL_MEM_FENCE);
        // These loads arrive while the sums below are worked out.
        const index_t next = start + DEPTH < end ? start + DEPTH : start;
        FETCH(A, a, TILE_M, M, top, next)
        FETCH(B, b, TILE_N, N, left, next)
        if (is_needed) EACH(depth, DEPTH) {
            Four as[ITEM_M / 4], bs[ITEM_N / 4];
            EACH(m, ITEM_M / 4) as[m].all = a_tile[buffer][depth][m * ITEMS_M + item_m].all;
            EACH(n, ITEM_N / 4) bs[n].all = b_tile[buffer][depth][n * ITEMS_N + item_n].all;
            // In this zigzag order, each product shares an operand's register with the one before.
            EACH(n, ITEM_N) EACH(turn, ITEM_M) {
                const int m = n % 2 ? ITEM_M - 1 - turn : turn;
                sums[m][n] = add_product(sums[m][n], as[m / 4].each[m % 4], bs[n / 4].each[n % 4]);
            }
        }
    }
    // Without this, PoCL 3.1 mixes up work-items that took different branches in the last round.
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_RUN(ADJUST_RUN(sums[m] + 4 * n, 4, row, column))
    EACH_RUN(if (row < M) EMIT_RUN(sums[m] + 4 * n, 4, (matrix * M + row) * N, column, N))
}
