// One of the two kernels that run for each column `j` of a reduction to tridiagonal form; the other is
// `tridiagonal_step.cl`, which has put that column into `x`. This one finds the column's Householder reflection. It
// then takes the dot products of the Householder vector with the remaining columns of `a`, and with the `done` earlier
// columns of the panel's `v` and `w`. Each dot product has a team of TEAM work-items.
//
// y      gets the dot products: that with column i of `a` in row i, and those with `v` and `w` alternately from
//        row n on. Its last two rows get the reflection's `inverse` and `gain`
// bands  gets the element below the diagonal, in column 1

#define TEAMS (GROUP / TEAM)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local T sums[GROUP];
    local R all_squares[GROUP];
    const uint item = get_local_id(0), member = item % TEAM;
    const index_t matrix = get_group_id(0) / groups, job = (get_group_id(0) - matrix * groups) * TEAMS + item / TEAM;
    const index_t top = j + 1, rest = n - top, k = (job - rest) / 2;
    const bool has_job = job < rest + 2 * done;
    global const T *column = !has_job || job < rest ? &ENTRY(a, 0, has_job ? top + job : 0)
        : (job - rest) % 2 ? &ENTRY(w, 0, k) : &ENTRY(v, 0, j - done + k);

    T sum = 0;
    R squares = 0;
    _Pragma("unroll 8") for (index_t i = top + 1 + member; i < (has_job ? n : 0); i += TEAM) {
        const T element = ENTRY(x, i, j % 2);
        sum = add_product(sum, conjugate(column[i]), element);
        squares += norm_sqr(element);
    }
    sums[item] = sum;
    all_squares[item] = squares;
    SYNC
    if (member == 0 && has_job) {
        EACH(other, TEAM - 1) {
            sum += sums[item + 1 + other];
            squares += all_squares[item + 1 + other];
        }
        const T head = ENTRY(x, top, j % 2);
        REFLECTION(head, squares, inverse, gain, image)
        ENTRY(y, top + job, 0) = add_product(conjugate(column[top]), sum, inverse);
        if (job == 0) {
            ENTRY(y, n + 2 * PANEL, 0) = inverse;
            ENTRY(y, n + 2 * PANEL + 1, 0) = of_real(gain);
            ENTRY(bands, j, 1) = image;
        }
    }
}
