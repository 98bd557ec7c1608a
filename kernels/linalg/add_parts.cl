// Finishes a product that was split along its inner dimension: adds up the partial products, and stores the sum in `c`
// or subtracts it from `c`.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t at = get_global_id(0), line = at / rows, i = at - line * rows, own = line / cols, j = line - own * cols;
    if (at >= LEN) return;
    T sum = 0;
    _Pragma("unroll 4") for (index_t matrix = own; matrix < count; matrix += batch) sum += ENTRY(parts, i, j);
    const index_t matrix = own;
    ENTRY(c, i, j) = subtracts ? ENTRY(c, i, j) - sum : sum;
}
