// Solves a lower triangular system of up to SIDE unknowns in place. Each right-hand side has a team of TEAM work-items,
// and each member holds HELD of its rows. The strides are arguments, so negative ones solve an upper triangular system.
//
// halves  2 to use the stored diagonal, 1 to use half of it, and 0 for a unit diagonal

#define TEAMS (GROUP / TEAM)
#define HELD (SIDE / TEAM)
// Columns of the triangle are loaded this many at a time, a batch ahead of their use.
#define AHEAD (SIDE < 8 ? SIDE : 8)
#define ROW(r) ((r) * TEAM + member)
// Rows and columns past the end repeat the last one, so that the loads need no branch.
#define BOUNDED(i) min((index_t)(i), n - 1)
#define FETCH(from) EACH(r, HELD) EACH(c, AHEAD) \
    next[r][c] = t[(index_t)(t_first + BOUNDED(ROW(r)) * t_down + min(BOUNDED(ROW(r)), (index_t)(from + c)) * t_across)];

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local T known[TEAMS][SIDE];
    const uint team = get_local_id(0) / TEAM, member = get_local_id(0) % TEAM;
    const index_t job = (index_t)get_group_id(0) * TEAMS + team, at = min(job, LEN - 1), matrix = at / sides;
    const index_t t_first = t_offset + matrix * t_batch;
    const index_t first = b_offset + matrix * b_batch + (at - matrix * sides) * b_across;

    T x[HELD], columns[HELD][AHEAD], next[HELD][AHEAD];
    EACH(r, HELD) x[r] = job < LEN && ROW(r) < n ? b[(index_t)(first + ROW(r) * b_down)] : (T)0;
    FETCH(0)
    for (uint k = 0; k < n; k++) {
        if (k % AHEAD == 0) {
            EACH(r, HELD) EACH(c, AHEAD) columns[r][c] = next[r][c];
            FETCH(k + AHEAD)
        }
        EACH(r, HELD) if (ROW(r) == k) {
            if (halves) x[r] = quotient(x[r], columns[r][0] * (R)(halves * 0.5f));
            known[team][k] = x[r];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(r, HELD) {
            x[r] = ROW(r) > k ? add_product(x[r], -columns[r][0], known[team][k]) : x[r];
            EACH(c, AHEAD - 1) columns[r][c] = columns[r][c + 1];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(r, HELD) if (job < LEN && ROW(r) < n) b[(index_t)(first + ROW(r) * b_down)] = x[r];
}
