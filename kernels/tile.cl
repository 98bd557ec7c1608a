// Elementwise work where some inputs are contiguous along a different axis from the output, as in a transposition.
//
// One work-group covers a tile. It reads those inputs down the columns, as they lie in memory,
// passes them through local memory, and does everything else along the rows:
//
//        TILE_COLS                      TILE_COLS
//      +-----------+                  +-----------+
//      | | | | | | |     local        | --------> |
//      | | | | | | |  ----------->    | --------> |  TILE_ROWS
//      | v v v v v |     memory       | --------> |
//      +-----------+                  +-----------+
//
// A stencil uses the same tiles without local memory, so that the cache serves the rows that several accesses share.
//
// GROUP       work-items per group
// STAGED      whether any input passes through local memory
// WIDTH       neighbouring elements per pack along a row; divides COLS
// HEIGHT      neighbouring elements per pack down a column; need not divide ROWS
// ROWS, COLS  the lengths of the two sides, each of one axis or several; all others form the batch
// BY_*        division by the number of tiles along an axis
//
// A line that starts with a dollar sign is replaced by generated code.

#define PACKS (TILE_ROWS * TILE_COLS / (GROUP * WIDTH))
#define DOWN_PACKS (PACKS * WIDTH / HEIGHT)
#define LEFT (ROWS - row)
#define INSIDE ((ROWS % TILE_ROWS == 0 || row < ROWS) && (COLS % TILE_COLS == 0 || col < COLS))

// Places pack `p` of this work-item at (r, c) in the tile, and at (row, col) in the array. Packs are
// whole rows or columns apart, so their addresses differ by constants.
#define PLACE(slow, fast, fast_len, width)                                 \
    const int e = p * width;                                               \
    const index_t slot = get_local_id(0) * width, fast = slot % fast_len;  \
    const index_t slow = slot / fast_len + p * (GROUP * width / fast_len); \
    const index_t row = top + r, col = left + c
#define SLOT(e) (((e) / WIDTH * GROUP + get_local_id(0)) * WIDTH)
#define EXISTS(e) (top + SLOT(e) / TILE_COLS < ROWS && left + SLOT(e) % TILE_COLS < COLS)
#define DOWN_COLUMNS PLACE(c, r, TILE_ROWS, HEIGHT)
#define ALONG_ROWS PLACE(r, c, TILE_COLS, WIDTH)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    $arrays
    // The tiles' rows are padded to avoid bank conflicts.
    $tiles
    const index_t tile = get_group_id(0), strip = BY_TILES_ACROSS(tile), batch = BY_TILES_DOWN(strip);
    const index_t top = (strip - batch * TILES_DOWN) * TILE_ROWS;
    const index_t left = (tile - strip * TILES_ACROSS) * TILE_COLS;

    EACH(p, DOWN_PACKS) {
        DOWN_COLUMNS;
        if (INSIDE) {
            $load_crossing
        }
    }
    // Away from the edges, loads need no branches between them.
    const bool is_whole = top + TILE_ROWS <= ROWS && left + TILE_COLS <= COLS;
    if (is_whole) EACH(p, PACKS) {
        ALONG_ROWS;
        $load_pack
    } else EACH(p, PACKS) {
        ALONG_ROWS;
        if (INSIDE) {
            $load_pack
        }
    }

    EACH(p, DOWN_PACKS) {
        DOWN_COLUMNS;
        $write_tiles
    }
    if (STAGED) barrier(CLK_LOCAL_MEM_FENCE);
    EACH(p, PACKS) {
        ALONG_ROWS;
        $read_tiles
    }

    EACH(e, PACKS * WIDTH) {
        $compute
    }

    if (is_whole) EACH(p, PACKS) {
        ALONG_ROWS;
        $store_pack
    } else EACH(p, PACKS) {
        ALONG_ROWS;
        if (INSIDE) {
            $store_pack
        }
    }
}
