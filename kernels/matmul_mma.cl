// Matrix products of halves and doubles by the `mma` instructions, in which each warp multiplies its own registers.
//
// A group computes one TILE_M x TILE_N tile, and each warp WARP_M x WARP_N of that, in blocks of 16 x 8. Slices of
// DEPTH along K are copied to local memory without transposing, STAGES - 1 slices ahead of their use:
//
//   global --cp.async--> | stage 0 | stage 1 | .. | --ldmatrix--> fragments --mma--> sums
//
// A stage holds each operand in rows that run the way the operand is contiguous. A warp reads a piece of PIECE elements
// from each of PIECE rows at once. To put those in different banks, a row's pieces are swizzled, or if a row is
// shorter than all the banks, one piece of padding follows it. Padding slows the copies.

#define PIECE (KIND == REAL ? 4 : 8)
#define BANKS (PIECE * PIECE)
// How much of K one instruction takes.
#define STEP (KIND == REAL ? 4 : 16)
// The step at which the copies start. Doubles are multiplied so slowly that the copies can wait until the tensor cores
// have work queued.
#define FILL_STEP (KIND == REAL ? 2 : 0)
#define BLOCKS_M (WARP_M / 16)
#define BLOCKS_N (WARP_N / 8)
#define RUN(X, TILE) (X##_ALONG_K ? DEPTH : TILE)
#define IS_SWIZZLED(X, TILE) (RUN(X, TILE) >= BANKS)
#define PITCH(X, TILE) (RUN(X, TILE) + (IS_SWIZZLED(X, TILE) ? 0 : PIECE))
#define AREA(X, TILE) (TILE * DEPTH / RUN(X, TILE) * PITCH(X, TILE))
#define A_BYTES (AREA(A, TILE_M) * (uint)sizeof(T))
#define STAGE (AREA(A, TILE_M) + AREA(B, TILE_N))

// The element at `row + rows` and `column + columns` of an operand in a stage. The second terms are constants, and stay
// apart so that they become part of an instruction. `rows` is a multiple of PIECE, and the columns share no bit.
#define SWIZZLE(X, TILE, row) (IS_SWIZZLED(X, TILE) ? (row) % PIECE * PIECE : 0)
#define ELEMENT(X, TILE, from, row, rows, column, columns) (                                                  \
    (from) + ((row) * PITCH(X, TILE) + ((column) ^ (columns) % BANKS ^ SWIZZLE(X, TILE, row)))                \
        + ((rows) * PITCH(X, TILE) + (columns) / BANKS * BANKS))
#define AT(X, TILE, from, side, sides, depth, depths) (X##_ALONG_K                                            \
    ? ELEMENT(X, TILE, from, side, sides, depth, depths) : ELEMENT(X, TILE, from, depth, depths, side, sides))

#define COPY(X, x, TILE, SIDE, first_side, to, is_inside) EACH(p, TILE * DEPTH / (CHUNK * GROUP)) {           \
    const uint column = item * CHUNK % RUN(X, TILE);                                                          \
    const uint row = item * CHUNK / RUN(X, TILE), rows = p * (GROUP * CHUNK / RUN(X, TILE));                  \
    const uint odd = rows % PIECE, place = ELEMENT(X, TILE, 0, row + odd, rows - odd, column, 0);             \
    COPY_CHUNK(X, x, SIDE, first_side + (X##_ALONG_K ? row + rows : column),                                  \
        start + (X##_ALONG_K ? column : row + rows), to + place * (uint)sizeof(T), is_inside)                 \
}

#if KIND == REAL

#define Fragment double
#define A_PARTS 2
#define B_PARTS 1
#define READ(depth) {                                                                                         \
    EACH(m, BLOCKS_M) EACH(r, A_PARTS)                                                                        \
        as[m][r] = *AT(A, TILE_M, a_from, warp_top + lane / 4, 16 * m + 8 * r, lane % 4, depth);              \
    EACH(n, BLOCKS_N) bs[n] = *AT(B, TILE_N, b_from, warp_left + lane / 4, 8 * n, lane % 4, depth);           \
}
#define MULTIPLY(c, x, y)                                                                                     \
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"       \
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3]) : "d"(x[0]), "d"(x[1]), "d"(y[0]));

#else

#define Fragment uint
#define A_PARTS 4
#define B_PARTS 2
#define SQUARES(how, to, from)                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];"   \
        : "=r"((to)[0]), "=r"((to)[1]), "=r"((to)[2]), "=r"((to)[3]) : "r"(ADDRESS(from)) : "memory");
// Reads four squares of 8 x 8. Each lane of the warp gives the address of one row of the square at its `side` and
// `depth`.
#define READ_SQUARES(X, TILE, to, from, side, sides, depth, depths)                              \
    if (X##_ALONG_K) SQUARES("", to, AT(X, TILE, from, side + lane % 8, sides, depth, depths))   \
    else SQUARES(".trans", to, AT(X, TILE, from, side, sides, depth + lane % 8, depths))
#define READ(depth) {                                                                                         \
    const uint low = lane / 8 % 2 * 8, high = lane / 16 * 8;                                                  \
    EACH(m, BLOCKS_M) { READ_SQUARES(A, TILE_M, as[m], a_from, warp_top + low, 16 * m, high, depth) }         \
    EACH(n, BLOCKS_N / 2) { READ_SQUARES(B, TILE_N, bs + 4 * n, b_from, warp_left + high, 16 * n, low, depth) } \
}
#define MULTIPLY(c, x, y)                                                                                     \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPES ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                      \
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));

#endif

#define EACH_RUN(statement) EACH(m, BLOCKS_M) EACH(lower, 2) EACH(n, BLOCKS_N) {  \
    const index_t row = top + warp_top + 16 * m + 8 * lower + lane / 4;           \
    const index_t column = left + warp_left + 8 * n + lane % 4 * 2;               \
    statement                                                                     \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local uint4 memory[STAGES * STAGE / CHUNK] __attribute__((aligned(128)));
    local const T *stages = (local const T *)memory;
    const uint item = get_local_id(0), lane = item % 32, warp = item / 32;
    const uint warp_top = warp / (TILE_N / WARP_N) * WARP_M, warp_left = warp % (TILE_N / WARP_N) * WARP_N;
    LOCATE_TILE(get_group_id(0))

    Fragment as[BLOCKS_M][A_PARTS], bs[BLOCKS_N * B_PARTS];
    ACC sums[BLOCKS_M][BLOCKS_N][4];
    EACH(m, BLOCKS_M) EACH(n, BLOCKS_N) EACH(r, 4) sums[m][n][r] = 0;

    EACH(ahead, STAGES - 1) FILL(ADDRESS(stages + ahead * STAGE), begin + ahead * DEPTH)
    uint stage = 0, previous = STAGES - 1;
    for (index_t slice = begin; slice < end; slice += DEPTH) {
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
        local const T *a_from = stages + stage * STAGE, *b_from = a_from + AREA(A, TILE_M);
        EACH(step, DEPTH / STEP) {
            READ(step * STEP)
            if (step == FILL_STEP) FILL(ADDRESS(stages + previous * STAGE), slice + (STAGES - 1) * DEPTH)
            EACH(m, BLOCKS_M) EACH(n, BLOCKS_N) MULTIPLY(sums[m][n], as[m], (bs + n * B_PARTS))
        }
        previous = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    EACH_RUN(ADJUST_RUN(sums[m][n] + 2 * lower, 2, row, column))
    EACH_RUN(if (row < M) EMIT_RUN(sums[m][n] + 2 * lower, 2, (matrix * M + row) * N, column, N))
}
