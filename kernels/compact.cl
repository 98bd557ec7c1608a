// Lists the positions at which a running count of LEN elements goes up, of which there are `total`.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t position = (index_t)get_group_id(0) * GROUP + get_local_id(0);
    if (position >= LEN) return;
    const index_t before = position > 0 ? counts[position - 1] : 0;
    if (counts[position] != before && before < total) out[before] = position;
}
