// Matrix products of halves by the `wgmma` instructions of NVIDIA's generation 9. In them a warpgroup, which is four
// warps, multiplies straight from local memory and in the background.
//
// A group computes one TILE_M x TILE_N tile, and each warpgroup 64 rows of that. Slices of DEPTH = 64 along K are
// copied to local memory without transposing, AHEAD slices before their use:
//
//   global --cp.async--> | stage 0 | stage 1 | .. | --wgmma--> sums --> local --> epilogue
//
// A stage consists of lines of 128 bytes, in blocks of 64 lines. A block has 64 sides and the slice's 64 depths, and
// its lines run the way the operand is contiguous. The eight chunks of each line are swizzled, as `wgmma` expects.
//
// Large stages leave no room for a second group on a compute unit, which could work while this one waits for memory. So
// a group takes many of the `tiles` in turn, and fetches the first slices of the next during the epilogue of the last.
//
// The driver's compiler refuses these instructions, so they are written as comments that start with `//sm_90a`.
// `compile/hopper.rs` turns them on.

#define LINE 128
#define BLOCK (64 * LINE)
#define A_BYTES (TILE_M * LINE)
#define STAGE ((TILE_M + TILE_N) * LINE)
// Two slices may be in use at a time.
#define AHEAD (STAGES - 2)
// The swizzle repeats every eight lines, and starts at an address that is a multiple of this.
#define PATTERN (8 * LINE)
// The padding avoids bank conflicts.
#define SUMS_PITCH (TILE_N + 8)

#define COPY(X, x, TILE, SIDE, first_side, to, is_inside) EACH(p, TILE * 8 / GROUP) {                         \
    const uint line = item / 8, chunk = item % 8, more = p * (GROUP / 8);                                     \
    COPY_CHUNK(X, x, SIDE, first_side + (X##_ALONG_K ? line + more : chunk * CHUNK + more / 64 * 64),         \
        start + (X##_ALONG_K ? chunk * CHUNK : line + more % 64),                                             \
        to + line * LINE + (chunk ^ line % 8) * 16 + more * LINE, is_inside)                                  \
}

#define START_TILE(number) {                                                \
    LOCATE_TILE(number)                                                     \
    EACH(ahead, AHEAD) FILL(stages + ahead * STAGE, begin + ahead * DEPTH)  \
}

// Tells the instruction where the 16 depths of one `step` are. In units of 16 bytes, the fields are their address and
// the distances to the next 64 sides and to the next eight lines. The top bits select the swizzle.
#define DESCRIPTOR(X, block, step)                                                                  \
    ((ulong)(((block) + (step) * (X##_ALONG_K ? 16 * 2 : 16 * LINE)) >> 4 & 0x3FFF)                 \
        | (X##_ALONG_K ? 1ul : BLOCK / 16ul) << 16 | PATTERN / 16ul << 32 | 1ul << 62)

// The operands of the instruction's sums, and their places in its text.
#define SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SUMS_16(at) SUMS_4(at), SUMS_4(at + 4), SUMS_4(at + 8), SUMS_4(at + 12)
#define SUMS_32(at) SUMS_16(at), SUMS_16(at + 16)
#define TEN(tens) "%"#tens"0,%"#tens"1,%"#tens"2,%"#tens"3,%"#tens"4,%"#tens"5,%"#tens"6,%"#tens"7,%"#tens"8,%"#tens"9,"
#define THIRTY TEN() TEN(1) TEN(2)
#define SIXTY THIRTY TEN(3) TEN(4) TEN(5)
#if TILE_N == 64
#define SHAPE "m64n64k16"
#define SUMS SUMS_32(0)
#define PLACES "{" THIRTY "%30,%31}, %32, %33, 1, 1, 1, %34, %35"
#elif TILE_N == 128
#define SHAPE "m64n128k16"
#define SUMS SUMS_32(0), SUMS_32(32)
#define PLACES "{" SIXTY "%60,%61,%62,%63}, %64, %65, 1, 1, 1, %66, %67"
#else
#define SHAPE "m64n256k16"
#define SUMS SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96)
#define PLACES "{" SIXTY TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) \
    "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, 1, 1, 1, %130, %131"
#endif

// The epilogue takes this many packs at a time, so that its loads overlap.
#define AT_ONCE (TILE_N == 64 ? 2 : 4)
#define ROW(p) ((first + 32 * (p)) * WIDTH / TILE_N)
#define COLUMN(p) ((first + 32 * (p)) * WIDTH % TILE_N)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local uint4 memory[(STAGES * STAGE + PATTERN) / 16];
    const uint item = get_local_id(0), lane = item % 32, warp = item / 32;
    const uint stages = (ADDRESS(memory) + PATTERN - 1) / PATTERN * PATTERN;
    // Each warp has eight rows for its sums, in the stages that START_TILE leaves alone.
    local float *rows = (local float *)(memory + (AHEAD * STAGE + PATTERN) / 16) + warp * 8 * SUMS_PITCH;

    START_TILE(get_group_id(0))
    for (index_t number = get_group_id(0); number < tiles; number += get_num_groups(0)) {
        LOCATE_TILE(number)
        float sums[TILE_N / 2];
        EACH(r, TILE_N / 2) sums[r] = 0;
        uint stage = 0;
        for (index_t slice = begin; slice < end; slice += DEPTH) {
            asm volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" :: "n"(AHEAD - 1) : "memory");
            barrier(CLK_LOCAL_MEM_FENCE);
            // The copies start first, since issuing the multiplications waits for those of the last slice.
            FILL(stages + (stage + AHEAD) % STAGES * STAGE, slice + AHEAD * DEPTH)
            const uint a_blocks = stages + stage * STAGE, b_blocks = a_blocks + A_BYTES;
            asm volatile("//sm_90a wgmma.fence.sync.aligned;" : SUMS :: "memory");
            EACH(step, DEPTH / 16)
                asm volatile("//sm_90a wgmma.mma_async.sync.aligned." SHAPE ".f32." TYPES " " PLACES ";" : SUMS
                    : "l"(DESCRIPTOR(A, a_blocks + warp / 4 * BLOCK, step)), "l"(DESCRIPTOR(B, b_blocks, step)),
                      "n"(1 - A_ALONG_K), "n"(1 - B_ALONG_K));
            asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory");
            asm volatile("//sm_90a wgmma.wait_group.sync.aligned 1;" ::: "memory");
            stage = stage == STAGES - 1 ? 0 : stage + 1;
        }
        asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" : SUMS :: "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
        if (number + get_num_groups(0) < tiles) START_TILE(number + get_num_groups(0))

        // A work-item has only two neighbouring sums in each eight. They pass through local memory, so that the
        // epilogue gets whole packs.
        EACH(lower, 2) {
            const index_t row = top + 16 * warp + 8 * lower;
            SYNC_WARP
            EACH(n, TILE_N / 8) *(local float2 *)(rows + lane / 4 * SUMS_PITCH + 8 * n + lane % 4 * 2) =
                (float2)(sums[4 * n + 2 * lower], sums[4 * n + 2 * lower + 1]);
            SYNC_WARP
            _Pragma("unroll 1") for (uint first = lane; first < 8 * TILE_N / WIDTH; first += 32 * AT_ONCE) {
                float results[AT_ONCE * WIDTH];
                EACH(p, AT_ONCE) EACH(w, WIDTH) results[p * WIDTH + w] = rows[ROW(p) * SUMS_PITCH + COLUMN(p) + w];
                EMIT_PACKS(AT_ONCE, row + ROW(nth) < M && left + COLUMN(nth) < N,
                    (matrix * M + row + ROW(nth)) * N + left + COLUMN(nth))
            }
        }
    }
}
