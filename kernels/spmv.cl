// Products of a sparse matrix in CSR form with a dense matrix of COLS columns.
//
// For a single column, a group takes one block: whole rows with at most BLOCK entries in all. Its
// work-items multiply neighbouring entries, whatever rows those are in, and then add up the rows in local
// memory, as teams if the rows are few:
//
//   entries   | 0 1 2 3 4 5 6 7 8 9 ..      work-item of each product
//   rows      |  0  |1|    2      | ..      team of each sum
//
// For more columns, each work-item computes one element of the result, so neighbours read the same sparse entries.
//
// A row of more than BLOCK entries is not summed here. Its result is read from `totals`, or is zero without HAS_TOTALS.

#define LOADS ((BLOCK + GROUP - 1) / GROUP)
#define INPUT(entry, column) widen(x[x_offset + (index_t)columns[entry] * X_ROW_STEP + (column) * X_COL_STEP])
#if HAS_TOTALS
#define TOTAL(start, column) widen(totals[(index_t)((start) / BLOCK) * COLS + (column)])
#else
#define TOTAL(start, column) (ACC)0
#endif

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const uint item = get_local_id(0);
    ACC results[1] = {0};
#if IS_VECTOR
    local ACC products[BLOCK];
    const uint top = blocks[get_group_id(0)], rows = blocks[get_group_id(0) + 1] - top;
    const uint first = starts[top], entries = starts[top + rows] - first, count = entries > BLOCK ? 0 : entries;
    if (count > 0) {
        ACC own[LOADS];
        EACH(p, LOADS) {
            const uint entry = first + min(item + p * GROUP, count - 1);
            own[p] = add_product((ACC)0, widen(values[entry]), INPUT(entry, 0));
        }
        EACH(p, LOADS) if (item + p * GROUP < count) products[item + p * GROUP] = own[p];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint bits = min(31 - clz(max(GROUP / rows, 1u)), 5u), team = 1 << bits, member = item & (team - 1);
    for (uint row = item >> bits; row < rows; row += GROUP >> bits) {
        const uint end = min(starts[top + row + 1] - first, count);
        results[0] = 0;
        if (entries > BLOCK && member == 0) results[0] = TOTAL(first, 0);
        for (uint entry = starts[top + row] - first + member; entry < end; entry += team) results[0] += products[entry];
        if (team == 1) EMIT(top + row)
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team > 1) products[item] = results[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team > 1 && member == 0 && item >> bits < rows) {
        for (uint other = 1; other < team; other++) results[0] += products[item + other];
        EMIT(top + (item >> bits))
    }
#else
    const index_t position = (index_t)get_group_id(0) * GROUP + item, row = BY_COLS(position);
    if (row < ROWS) {
        const uint first = starts[row], end = starts[row + 1];
        if (end - first > BLOCK) results[0] = TOTAL(first, position - row * COLS);
        else _Pragma("unroll 4") for (uint entry = first; entry < end; entry++)
            results[0] = add_product(results[0], widen(values[entry]), INPUT(entry, position - row * COLS));
        EMIT(position)
    }
#endif
}
