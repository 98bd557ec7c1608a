// Solves a lower triangular system of up to SIDE unknowns in place, with a work-item for each right-hand side. The
// steps are arguments, so an upper one is the same thing backwards, and a solve from the right is one transposed.
//
// halves  what the diagonal counts for, in halves of what is stored; with 0 it is all ones

#define OF_TRIANGLE(i, k) t[(index_t)(t_first + (i) * t_down + (k) * t_across)]

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t at = get_global_id(0), matrix = at / sides;
    if (at >= LEN) return;
    const index_t t_first = t_offset + matrix * t_batch;
    const index_t first = b_offset + matrix * b_batch + (at - matrix * sides) * b_across;

    // Rows past the end repeat the last one. They are never stored, and with no branch the loads can all start early.
    T x[SIDE];
    EACH(i, SIDE) x[i] = b[(index_t)(first + min((index_t)i, n - 1) * b_down)];
    // With the triangle conjugated, the solution is the conjugate of that for the conjugate side.
    EACH(i, SIDE) x[i] = is_conjugate ? conjugate(x[i]) : x[i];
    EACH(k, SIDE) {
        const index_t column = min((index_t)k, n - 1);
        if (halves) x[k] = quotient(x[k], OF_TRIANGLE(column, column) * (R)(halves * 0.5f));
        EACH(i, SIDE) if (i > k) x[i] = add_product(x[i], -OF_TRIANGLE(min((index_t)i, n - 1), column), x[k]);
    }
    EACH(i, SIDE) if (i < n) b[(index_t)(first + i * b_down)] = is_conjugate ? conjugate(x[i]) : x[i];
}
