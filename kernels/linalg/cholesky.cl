// Factors matrices of up to SIDE x SIDE in place, in local memory. A team of TEAM work-items has each matrix, and its
// members take the rows in turn. A pivot that is not above zero gives NaN.

#define TEAMS (GROUP / TEAM)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local T tiles[TEAMS][SIDE][SIDE + 1];
    const uint team = get_local_id(0) / TEAM, member = get_local_id(0) % TEAM;
    const index_t matrix = (index_t)get_group_id(0) * TEAMS + team;
    const uint rows = matrix < batch ? n : 0;
#define L(i, j) tiles[team][j][i]

    for (uint i = member; i < rows; i += TEAM) EACH(j, SIDE) if (j <= i) L(i, j) = ENTRY(a, i, j);
    SYNC
    for (uint j = 0; j < n; j++) {
        for (uint i = member; i < rows; i += TEAM) if (i >= j) {
            // Each member finds the pivot for itself, which saves a barrier.
            T sum = L(i, j);
            R square = real_part(L(j, j));
            _Pragma("unroll 4") for (uint k = 0; k < j; k++) {
                sum = add_product(sum, -L(i, k), conjugate(L(j, k)));
                square = real_part(add_product(of_real(square), -L(j, k), conjugate(L(j, k))));
            }
            const R pivot = square > 0 ? sqrt(square) : NAN;
            const T result = i == j ? of_real(pivot) : sum / pivot;
            if (i > j) L(i, j) = result;
            ENTRY(a, i, j) = result;
        }
        SYNC
    }
}
