// Included before `matmul_mma.cl` and `matmul_wgmma.cl`, which multiply on NVIDIA's tensor cores through inline PTX.
// `matmul.cl` is the portable version.
//
// An operand's offset, and all its strides but the unit one, must be multiples of 16 bytes. Slices of both operands are
// copied to stages in local memory. The kernel defines COPY, which lays one operand out, and A_BYTES, where B starts.

#define CHUNK (16 / (uint)sizeof(T))
#define ADDRESS(pointer) ((uint)(size_t)(pointer))
// Groups go through a band of this many rows of tiles column by column. Those that run at the same time then cover a
// square, and find most of their operands in the cache.
#define BAND 16

#if KIND == HALF
#define TYPES "f16.f16"
#else
#define TYPES "bf16.bf16"
#endif

// Declares where the tile with this number is, and the part of K from `begin` to `end` that it adds up.
#define LOCATE_TILE(number)                                                                                   \
    const index_t tile = number, strip = BY_TILES_ACROSS(tile), matrix = BY_TILES_DOWN(strip);                \
    const index_t down = strip - matrix * TILES_DOWN, band = down - down % BAND;                              \
    const index_t height = min((index_t)BAND, TILES_DOWN - band), place = tile - (strip - down % BAND) * TILES_ACROSS; \
    const index_t top = (band + place % height) * TILE_M, left = place / height * TILE_N;                     \
    const index_t part = BY_BATCH(matrix), batch = matrix - part * BATCH;                                     \
    const index_t a_first = a_offset + ALONG(A_BATCH, batch), b_first = b_offset + ALONG(B_BATCH, batch);     \
    const index_t begin = part * SHARE, end = IS_WANTED ? min((index_t)(begin + SHARE), K) : begin;

// Starts to copy the 16 bytes at `side` and `depth` of an operand to an address in local memory. Unless they are known
// to be inside the operand, what lies past its edge becomes zeros.
#define COPY_CHUNK(X, x, SIDE, side, depth, address, is_inside) {                                             \
    const index_t s = side, d = depth, sides = sub_sat(SIDE, s), depths = sub_sat(K, d);                      \
    const uint count = (X##_ALONG_K ? sides : depths) == 0 ? 0 : min(X##_ALONG_K ? depths : sides, (index_t)CHUNK); \
    global const T *source = x + (index_t)(x##_first + ALONG(X##_SIDE, s) + ALONG(X##_K, d));                 \
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"                                              \
        :: "r"((uint)(address)), "l"(source), "r"(is_inside ? 16 : count * (uint)sizeof(T)) : "memory");      \
}

// Runs the kernel's COPY for one operand's part of the slice at `start`. Parts that touch no edge skip the tests.
#define COPY_PART(X, x, TILE, SIDE, first_side, to)                                                           \
    if ((SIDE % TILE == 0 || SIDE - first_side >= TILE) && (K % DEPTH == 0 || K - start >= DEPTH))            \
        COPY(X, x, TILE, SIDE, first_side, to, true)                                                          \
    else COPY(X, x, TILE, SIDE, first_side, to, false)

// Starts to copy the slice of both operands that begins at `depth` to the stage at an address, if the part has such a
// slice. Either way, it counts as one group of copies.
#define FILL(address, depth) {                                      \
    const index_t start = depth;                                    \
    if (start < end) {                                              \
        COPY_PART(A, a, TILE_M, M, top, (address))                  \
        COPY_PART(B, b, TILE_N, N, left, (address) + A_BYTES)       \
    }                                                               \
    asm volatile("cp.async.commit_group;" ::: "memory");            \
}

