// Writes the Cholesky factor of a panel `a`, of `m` rows and up to SIDE columns, to `l`. A pivot that is not positive
// gives NaN.
//
// Each member of a team of TEAM work-items keeps HELD rows in registers. A tall panel has several teams, which each
// factor the square at its top, and divide the rows below among them. Registers cannot be indexed by a variable, so
// each step shifts the columns left, and the current column is always the first.

#define TEAMS (GROUP / TEAM)
#define SLOT(k) ((k) * TEAM + member)
#define ROW(k) (SLOT(k) + (SLOT(k) < SIDE ? 0 : share * (HELD * TEAM - SIDE)))

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local R squares[TEAMS];
    local T columns[TEAMS][2 * SIDE];
    const uint team = get_local_id(0) / TEAM, member = get_local_id(0) % TEAM;
    const index_t job = (index_t)get_group_id(0) * TEAMS + team, matrix = job / shares, share = job - matrix * shares;
    const index_t rows = matrix < batch ? m : 0;

    T held[HELD][SIDE];
    EACH(k, HELD) {
        EACH(c, SIDE) held[k][c] = ROW(k) < rows && c < n && c <= ROW(k) ? ENTRY(a, ROW(k), c) : (T)0;
        if (SLOT(k) < SIDE) columns[team][SIDE + SLOT(k)] = 0;
    }
    for (uint j = 0; j < n; j++) {
        EACH(k, HELD) if (SLOT(k) == j) squares[team] = real_part(held[k][0]);
        barrier(CLK_LOCAL_MEM_FENCE);
        const R pivot = squares[team] > 0 ? sqrt(squares[team]) : NAN;
        T finished[HELD];
        EACH(k, HELD) {
            finished[k] = SLOT(k) == j ? of_real(pivot) : (T)0;
            if (SLOT(k) > j && ROW(k) < rows) finished[k] = held[k][0] / pivot;
            if (SLOT(k) < SIDE) columns[team][SLOT(k)] = conjugate(finished[k]);
            if (ROW(k) < rows && (share == 0 || SLOT(k) >= SIDE)) ENTRY(l, ROW(k), j) = finished[k];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(c, SIDE - 1) EACH(k, HELD) held[k][c] = add_product(held[k][c + 1], -finished[k], columns[team][j + 1 + c]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
