// Matrix products of halves and doubles on NVIDIA's tensor cores, through inline PTX. `matmul.cl` is the portable
// version, and explains the names of the operands.
//
// A group computes one TILE_M x TILE_N tile, and each warp WARP_M x WARP_N of that, in blocks of 16 x 8. Slices of
// DEPTH along K are copied to local memory without transposing, STAGES - 1 slices ahead of their use:
//
//   global --cp.async--> | stage 0 | stage 1 | .. | --ldmatrix--> fragments --mma--> sums
//
// An operand's offset, and all its strides but the unit one, must be multiples of 16 bytes. The copies fill in zeros
// past an edge.
//
// STEP  how much of K one instruction takes
// PAD   unused elements after each row of a stage, which avoid bank conflicts

#define CHUNK (16 / sizeof(T))
#define STEPS (DEPTH / STEP)
#define BLOCKS_M (WARP_M / 16)
#define BLOCKS_N (WARP_N / 8)
#define RUN(X, TILE) (X##_ALONG_K ? DEPTH : TILE)
#define PITCH(X, TILE) (RUN(X, TILE) + PAD)
#define AREA(X, TILE) (TILE * DEPTH / RUN(X, TILE) * PITCH(X, TILE))
#define STAGE (AREA(A, TILE_M) + AREA(B, TILE_N))
#define AT(X, TILE, side, depth) (X##_ALONG_K ? (side) * PITCH(X, TILE) + (depth) : (depth) * PITCH(X, TILE) + (side))
#define ADDRESS(pointer) ((uint)(size_t)(pointer))

#define COPY(X, x, TILE, SIDE, first_side, to) EACH(p, TILE * DEPTH / (CHUNK * GROUP)) {                   \
    const uint fast = item * CHUNK % RUN(X, TILE);                                                         \
    const uint slow = item * CHUNK / RUN(X, TILE) + p * (GROUP * CHUNK / RUN(X, TILE));                    \
    const index_t s = first_side + (X##_ALONG_K ? slow : fast), d = start + (X##_ALONG_K ? fast : slow);   \
    const index_t sides = SIDE % TILE == 0 ? CHUNK : sub_sat(SIDE, s);                                     \
    const index_t depths = K % DEPTH == 0 ? CHUNK : sub_sat(K, d);                                         \
    const uint count = (X##_ALONG_K ? sides : depths) == 0 ? 0 : min(X##_ALONG_K ? depths : sides, (index_t)CHUNK); \
    global const T *from = x + (index_t)(x##_first + s * X##_SIDE_STEP + d * X##_K_STEP);                  \
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"                                           \
        :: "r"(ADDRESS(to + slow * PITCH(X, TILE) + fast)), "l"(from), "r"(count * (uint)sizeof(T)) : "memory"); \
}

#define FILL(stage, from) {                                        \
    const index_t start = from;                                    \
    if (start < end) {                                             \
        local T *a_to = stages + (stage) * STAGE, *b_to = a_to + AREA(A, TILE_M); \
        COPY(A, a, TILE_M, M, top, a_to)                           \
        COPY(B, b, TILE_N, N, left, b_to)                          \
    }                                                              \
    asm volatile("cp.async.commit_group;" ::: "memory");           \
}

#define AWAIT_STAGE                                                        \
    asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory"); \
    barrier(CLK_LOCAL_MEM_FENCE);

#if KIND == REAL

#define Fragment double
#define A_PARTS (STEP / 2)
#define B_PARTS (STEP / 4)
#define READ(to, depth) {                                                                                     \
    local const T *a_from = stages + stage * STAGE, *b_from = a_from + AREA(A, TILE_M);                       \
    EACH(m, BLOCKS_M) EACH(r, A_PARTS)                                                                        \
        as[to][m][r] = a_from[AT(A, TILE_M, warp_top + 16 * m + r % 2 * 8 + lane / 4, depth + r / 2 * 4 + lane % 4)]; \
    EACH(n, BLOCKS_N) EACH(r, B_PARTS)                                                                        \
        bs[to][n * B_PARTS + r] = b_from[AT(B, TILE_N, warp_left + 8 * n + lane / 4, depth + r * 4 + lane % 4)]; \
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
#define READ_SQUARES(X, TILE, to, from, side, depth)                                      \
    if (X##_ALONG_K) SQUARES("", to, from + AT(X, TILE, side + lane % 8, depth))          \
    else SQUARES(".trans", to, from + AT(X, TILE, side, depth + lane % 8))
#define READ(to, depth) {                                                                                     \
    local const T *a_from = stages + stage * STAGE, *b_from = a_from + AREA(A, TILE_M);                       \
    const uint low = lane / 8 % 2 * 8, high = lane / 16 * 8;                                                  \
    EACH(m, BLOCKS_M) { READ_SQUARES(A, TILE_M, as[to][m], a_from, warp_top + 16 * m + low, depth + high) }   \
    EACH(n, BLOCKS_N / 2) { READ_SQUARES(B, TILE_N, bs[to] + 4 * n, b_from, warp_left + 16 * n + high, depth + low) } \
}
#if KIND == HALF
#define TYPES "f16.f16"
#else
#define TYPES "bf16.bf16"
#endif
#define MULTIPLY(c, x, y)                                                                                     \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPES ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                      \
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));

#endif

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local uint4 memory[STAGES * STAGE / CHUNK];
    local T *stages = (local T *)memory;
    const uint item = get_local_id(0), lane = item % 32, warp = item / 32;
    const uint warp_top = warp / (TILE_N / WARP_N) * WARP_M, warp_left = warp % (TILE_N / WARP_N) * WARP_N;

    const index_t group = get_group_id(0), strip = BY_TILES_ACROSS(group), matrix = BY_TILES_DOWN(strip);
    const index_t left = (group - strip * TILES_ACROSS) * TILE_N, top = (strip - matrix * TILES_DOWN) * TILE_M;
    const index_t part = BY_BATCH(matrix), batch = matrix - part * BATCH;
    const index_t a_first = a_offset + batch * A_BATCH_STEP, b_first = b_offset + batch * B_BATCH_STEP;
    const index_t begin = part * SHARE, end = min((index_t)(begin + SHARE), K);
    const bool is_needed = (M % TILE_M == 0 || top + warp_top < M) && (N % TILE_N == 0 || left + warp_left < N);

    Fragment as[2][BLOCKS_M][A_PARTS], bs[2][BLOCKS_N * B_PARTS];
    ACC sums[BLOCKS_M][BLOCKS_N][4];
    EACH(m, BLOCKS_M) EACH(n, BLOCKS_N) EACH(r, 4) sums[m][n][r] = 0;

    EACH(ahead, STAGES - 1) FILL(ahead, begin + ahead * DEPTH)
    uint stage = 0;
    AWAIT_STAGE
    READ(0, 0)
    for (index_t slice = begin; slice < end; slice += DEPTH) EACH(step, STEPS) {
        // Fragments are read a step before they are used, so the stage changes a step early.
        if (step == STEPS - 1) {
            AWAIT_STAGE
            stage = stage == STAGES - 1 ? 0 : stage + 1;
        }
        READ((step + 1) % 2, (step + 1) % STEPS * STEP)
        if (step == 0) FILL(stage == 0 ? STAGES - 1 : stage - 1, slice + (STAGES - 1) * DEPTH)
        if (is_needed) EACH(m, BLOCKS_M) EACH(n, BLOCKS_N) {
            MULTIPLY(sums[m][n], as[step % 2][m], (bs[step % 2] + n * B_PARTS))
        }
    }

    EACH(m, BLOCKS_M) EACH(lower, 2) EACH(n, BLOCKS_N) {
        const index_t row = top + warp_top + 16 * m + 8 * lower + lane / 4;
        const index_t column = left + warp_left + 8 * n + lane % 4 * 2;
        if (row < M) EMIT_RUN(sums[m][n] + 2 * lower, 2, (matrix * M + row) * N, column, N)
    }
}
