// Correlation in three dimensions, with zeros outside the input. A group computes one tile of one plane.
// It takes the mask a piece at a time, and holds in local memory all of the input that the piece covers:
//
//   +--------------------+---+
//   |        tile        |   |   each work-item has ITEM_ROWS x 4 sums
//   | TILE_ROWS x TILE_COLS  |
//   +--------------------+   |   PIECE_ROWS - 1 more rows, and
//   |                        |   PIECE_COLS - 1 more columns
//   +------------------------+
//
// Each length and stride comes in three forms, with the suffix 0 for planes, 1 for rows and 2 for columns.
//
// X, MASK, OUT  the lengths of the input, the mask and the result
// BEFORE        how far before a result's position its first input lies
// PADDED        whether the mask reaches outside the input anywhere
// ESTIMATED     whether there is an `estimate` of the result; a tile whose estimates are all finite just emits them

#define ITEMS_ACROSS (TILE_COLS / 4)
#define TILE_ROWS (GROUP / ITEMS_ACROSS * ITEM_ROWS)
#define FOURS ((PIECE_COLS + 6) / 4)  // that one work-item reads in a row
#define HELD_ROWS (TILE_ROWS + PIECE_ROWS - 1)
#define HELD_COLS (TILE_COLS + 4 * (FOURS - 1))

// For the result at index `i` along an axis, REACHES_OUT says whether the mask reaches outside the input, and EACH_TAP
// loops over the taps that stay inside.
#define REACHES_OUT(i, axis) (i < BEFORE##axis || i + MASK##axis > X##axis + BEFORE##axis)
#define EACH_TAP(i, axis) _Pragma("unroll 1") for (index_t j##axis = max((index_t)BEFORE##axis, (index_t)i) - i; \
    j##axis < MASK##axis && i + j##axis < X##axis + BEFORE##axis; j##axis++)

#if KIND == COMPLEX
#define HAS_NAN(z) ((z).x != (z).x || (z).y != (z).y)
#else
#define HAS_NAN(x) ((x) != (x))
#endif

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local Four held[HELD_ROWS][HELD_COLS / 4];
    local ACC weights[PIECE_ROWS][PIECE_COLS];
    const uint item = get_local_id(0), down = item / ITEMS_ACROSS * ITEM_ROWS, across = item % ITEMS_ACROSS;
    const index_t group = get_group_id(0), strip = BY_TILES_ACROSS(group), plane = BY_TILES_DOWN(strip);
    const index_t left = (group - strip * TILES_ACROSS) * TILE_COLS, top = (strip - plane * TILES_DOWN) * TILE_ROWS;

    ACC sums[ITEM_ROWS][4];
    EACH(r, ITEM_ROWS) EACH(c, 4) sums[r][c] = 0;

    index_t pieces = MASK0 * PIECES_DOWN * PIECES_ACROSS;
#if ESTIMATED
    local uint is_spoilt;
    if (item == 0) is_spoilt = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(r, ITEM_ROWS) EACH(c, 4) {
        const index_t row = min((index_t)(top + down + r), OUT1 - 1), col = min((index_t)(left + 4 * across + c), OUT2 - 1);
        sums[r][c] = estimate[estimate_offset + plane * ESTIMATE_STEP0 + row * ESTIMATE_STEP1 + col * ESTIMATE_STEP2];
    }
    // Subtraction turns an infinity into NaN. Mesa would fold a product with zero.
    EACH(r, ITEM_ROWS) EACH(c, 4) if (HAS_NAN(sums[r][c] - sums[r][c])) atomic_or(&is_spoilt, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    pieces = is_spoilt ? pieces : 0;
    EACH(r, ITEM_ROWS) EACH(c, 4) sums[r][c] = pieces ? (ACC)0 : sums[r][c];
#endif

    for (index_t piece = 0; piece < pieces; piece++) {
        const index_t band = BY_PIECES_ACROSS(piece), j0 = BY_PIECES_DOWN(band);
        const index_t j1 = (band - j0 * PIECES_DOWN) * PIECE_ROWS, j2 = (piece - band * PIECES_ACROSS) * PIECE_COLS;
        // An index before the start of the input wraps to a large unsigned number, so one comparison tests both ends.
        const index_t i0 = plane + j0 - BEFORE0;
        ACC fetched[(HELD_ROWS * HELD_COLS + GROUP - 1) / GROUP];
        EACH(p, (HELD_ROWS * HELD_COLS + GROUP - 1) / GROUP) {
            const uint slot = item + p * GROUP;
            const index_t i1 = top + j1 + slot / HELD_COLS - BEFORE1, i2 = left + j2 + slot % HELD_COLS - BEFORE2;
            const bool is_inside = i0 < X0 && i1 < X1 && i2 < X2;
            const ACC value = widen(x[x_offset + (is_inside ? i0 * X_STEP0 + i1 * X_STEP1 + i2 * X_STEP2 : 0)]);
            fetched[p] = is_inside ? value : (ACC)0;
        }
        EACH(p, (HELD_ROWS * HELD_COLS + GROUP - 1) / GROUP) {
            if (item + p * GROUP < HELD_ROWS * HELD_COLS) ((local ACC *)held)[item + p * GROUP] = fetched[p];
        }
        for (uint slot = item; slot < PIECE_ROWS * PIECE_COLS; slot += GROUP) {
            const index_t row = min((index_t)(j1 + slot / PIECE_COLS), MASK1 - 1);
            const index_t col = min((index_t)(j2 + slot % PIECE_COLS), MASK2 - 1);
            weights[slot / PIECE_COLS][slot % PIECE_COLS] =
                widen(mask[mask_offset + j0 * MASK_STEP0 + row * MASK_STEP1 + col * MASK_STEP2]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        EACH(row, ITEM_ROWS + PIECE_ROWS - 1) {
            Four values[FOURS];
            EACH(f, FOURS) values[f].all = held[down + row][across + f].all;
            EACH(r, ITEM_ROWS) EACH(j, PIECE_COLS) {
                // The last pieces may reach past the mask.
                const bool is_in_mask = (MASK1 % PIECE_ROWS == 0 || j1 + row - r < MASK1)
                    && (MASK2 % PIECE_COLS == 0 || j2 + j < MASK2);
                if (row >= r && row - r < PIECE_ROWS && is_in_mask) EACH(c, 4)
                    sums[r][c] = add_product(sums[r][c], values[(c + j) / 4].each[(c + j) % 4], weights[row - r][j]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#if PADDED && KIND != INTEGER
    // A zero from the padding times an infinite or NaN weight gives NaN, although that weight should not reach the
    // result. So each NaN near an edge is summed again without the padding. A bit mask marks those sums, since indexing
    // them by a variable would force them out of registers.
    uint suspects = 0;
    EACH(r, ITEM_ROWS) EACH(c, 4) suspects |= (uint)HAS_NAN(sums[r][c]) << (4 * r + c);
    for (uint s = 0; suspects >> s; s++) {
        const index_t row = top + down + s / 4, col = left + 4 * across + s % 4;
        const bool is_edge = REACHES_OUT(plane, 0) || REACHES_OUT(row, 1) || REACHES_OUT(col, 2);
        if (!(suspects >> s & 1) || !is_edge || row >= OUT1 || col >= OUT2) continue;
        ACC sum = 0;
        EACH_TAP(plane, 0) EACH_TAP(row, 1) EACH_TAP(col, 2) {
            const index_t at = (plane + j0 - BEFORE0) * X_STEP0 + (row + j1 - BEFORE1) * X_STEP1
                + (col + j2 - BEFORE2) * X_STEP2;
            const index_t tap = j0 * MASK_STEP0 + j1 * MASK_STEP1 + j2 * MASK_STEP2;
            sum = add_product(sum, widen(x[x_offset + at]), widen(mask[mask_offset + tap]));
        }
        EACH(r, ITEM_ROWS) EACH(c, 4) if (s == 4 * r + c) sums[r][c] = sum;
    }
#endif

    EACH(r, ITEM_ROWS) if (top + down + r < OUT1) {
        EMIT_RUN(sums[r], 4, (plane * OUT1 + top + down + r) * OUT2, left + 4 * across, OUT2)
    }
}
