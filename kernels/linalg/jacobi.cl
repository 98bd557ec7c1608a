// One-sided Jacobi: finds the unitary `v` that makes the columns of `a v` orthogonal, for matrices of up to SIDE x
// SIDE, by rotating pairs of columns. Each matrix has a team of TEAM work-items. In a round, the members rotate
// disjoint pairs, and a sweep of rounds covers every pair once, as in a round-robin tournament. If a matrix does not
// converge, its `v` gets NaNs.
//
// STAGED  whether the matrices are worked on in local memory. If not, a group has one team

#define TEAMS (GROUP / TEAM)
#define MAX_SWEEPS 60

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    // The last sweep in which each work-item made a rotation.
    local uint busy[TEAMS][TEAM];
    const uint team = get_local_id(0) / TEAM, member = get_local_id(0) % TEAM;
    const index_t matrix = (index_t)get_group_id(0) * TEAMS + team;
    const uint rows = matrix < batch ? n : 0, rounds = n - 1 + n % 2;
#if STAGED
    local T tiles[TEAMS][2][SIDE][SIDE + 1];
#define A(i, j) tiles[team][0][j][i]
#define V(i, j) tiles[team][1][j][i]
    for (uint j = 0; j < rows; j++) for (uint i = member; i < rows; i += TEAM) A(i, j) = ENTRY(a, i, j);
#else
#define A(i, j) ENTRY(a, i, j)
#define V(i, j) ENTRY(v, i, j)
#endif
    for (uint j = 0; j < rows; j++) for (uint i = member; i < rows; i += TEAM) V(i, j) = of_real(i == j);
    SYNC

#define ROTATE(X) for (uint first = 0; first < rows; first += 4) {          \
    T left[4], right[4];                                                    \
    EACH(k, 4) if (first + k < rows) {                                      \
        left[k] = X(first + k, p);                                          \
        right[k] = X(first + k, q);                                         \
    }                                                                       \
    EACH(k, 4) if (first + k < rows) {                                      \
        X(first + k, p) = add_product(left[k] * cosine, -conjugate(sine), right[k]); \
        X(first + k, q) = add_product(right[k] * cosine, sine, left[k]);    \
    }                                                                       \
}

    const R tolerance = EPSILON * sqrt((R)n + 2);
    uint own_busy = 0, group_busy = 0;
    for (uint sweep = 1; sweep <= MAX_SWEEPS && group_busy + 1 == sweep; sweep++) {
        for (uint round = 0; round < rounds; round++) {
            for (uint pair = member; 2 * pair < rows; pair += TEAM) {
                const uint p = (round + pair) % rounds, q = pair == 0 ? rounds : (round + rounds - pair) % rounds;
                R left_squares = 0, right_squares = 0;
                T overlap = 0;
                _Pragma("unroll 4") for (uint i = 0; i < (q < rows ? rows : 0); i++) {
                    const T left = A(i, p), right = A(i, q);
                    left_squares += norm_sqr(left);
                    right_squares += norm_sqr(right);
                    overlap = add_product(overlap, conjugate(left), right);
                }
                const R size = real_part(times(conjugate(phase(overlap)), overlap));
                if (min(left_squares, right_squares) > NEGLIGIBLE
                    && size > tolerance * sqrt(left_squares) * sqrt(right_squares)) {
                    const R ratio = (right_squares - left_squares) / (2 * size), far = fabs(ratio);
                    const R tangent = copysign(1 / (far + (far * EPSILON > 1 ? far : sqrt(1 + far * far))), ratio);
                    const R cosine = 1 / sqrt(1 + tangent * tangent);
                    const T sine = phase(overlap) * (cosine * tangent);
                    ROTATE(A)
                    ROTATE(V)
                    own_busy = sweep;
                }
            }
            SYNC
        }
        busy[team][member] = own_busy;
        SYNC
        for (uint k = 0; k < GROUP; k++) group_busy = max(group_busy, busy[k / TEAM][k % TEAM]);
        SYNC
    }

    for (uint j = 0; j < rows; j++) for (uint i = member; i < rows; i += TEAM)
        ENTRY(v, i, j) = own_busy == MAX_SWEEPS ? of_real(NAN) : V(i, j);
}
