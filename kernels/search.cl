// For each of LEN values, how many of LANE sorted elements lie below it, or if RIGHT not above it.

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t position = (index_t)get_group_id(0) * GROUP + get_local_id(0);
    if (position >= LEN) return;
    const T wanted = key(values[values_offset + position]);
    index_t low = 0;
    for (index_t high = LANE; low < high;) {
        const index_t middle = low + (high - low) / 2;
        const T found = key(x[x_offset + middle]);
        if (found < wanted || (RIGHT && found == wanted)) low = middle + 1;
        else high = middle;
    }
    out[position] = low;
}
