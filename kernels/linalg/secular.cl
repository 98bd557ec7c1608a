// The merge step of divide and conquer: joins the eigensystems of two halves of a real tridiagonal matrix, whose norm
// is at least about 1. In the basis of the halves' eigenvectors, the matrix is diag(values) + rho z z^T, where z is the
// last row of the first half's vectors followed by the first row of the second's. The secular equation of each join has
// `m` poles, which are the values in ascending order, and one root above each pole.
//
// LAPACK deflates poles that are too close and weights that are too small, which takes a serial pass. This kernel
// instead perturbs them by less than a rounding error: pole i is taken to lie i * SPREAD higher, and rho and z are kept
// away from zero. A root is stored as its offset from the nearer pole, so its distance to every pole is accurate. The
// weights are then recomputed from the roots, as Gu and Eisenstat do, which makes the vectors orthogonal.
//
// Each `stage` is one launch. Stage 0 sorts the poles, 1 finds the roots, 2 recomputes the weights, and 3 finds the
// vectors' norms, each with a work-item per pole. Stage 4 has a work-item per element of the vectors `u`.

#define SPREAD (EPSILON / 4 / m)
// GAP(i, k) is pole i minus pole k, and PAST(j, i) is root j minus pole i.
#define GAP(i, k) fma((R)(int)((i) - (k)), SPREAD, poles[first + (i)] - poles[first + (k)])
#define PAST(j, i) (offsets[first + (j)] - GAP(i, origins[first + (j)]))

// Sets `result` to the secular function at `offset` from pole k. It rises from each pole to the next.
#define SECULAR(result, k, offset) {                                           \
    R sum = 0;                                                                 \
    _Pragma("unroll 4") for (uint i = 0; i < m; i++)                           \
        sum += weights[first + i] * weights[first + i] / (GAP(i, k) - (offset)); \
    result = sum + 1 / rho;                                                    \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const index_t id = get_global_id(0), at = stage < 4 ? id : id / m, join = at / m, first = join * m, half_side = m / 2;
    if (id >= LEN) return;
    const uint own = at - first;
    const R rho = fmax(couplings[first + half_side - 1], EPSILON / 4);

    if (stage == 0) {
        const R value = values[at];
        uint rank = 0;
        for (uint k = 0; k < m; k++) rank += values[first + k] < value || (values[first + k] == value && k < own);
        rank = min(rank, (uint)m - 1);
        const index_t matrix = 2 * join + (own >= half_side);
        const R z = own < half_side ? ENTRY(halves, half_side - 1, own) : ENTRY(halves, 0, own - half_side);
        ranks[at] = rank;
        poles[first + rank] = value;
        weights[first + rank] = copysign(fmax(fabs(z), EPSILON / 4 / sqrt((R)m)), z);
    } else if (stage == 1) {
        // The squares of z add up to 2, which bounds the last root.
        const bool is_last = own == m - 1;
        const R reach = is_last ? 3 * rho : GAP(own + 1, own) / 2;
        R height;
        SECULAR(height, own, reach)
        const uint origin = own + (!is_last && height < 0);
        const R side = origin == own ? 1 : -1;
        // Bisecting the offset's bit pattern finds it to the last bit, whatever its magnitude.
        union { R number; BITS bits; } near = {0}, far = {reach}, middle;
        while (far.bits - near.bits > 1) {
            middle.bits = near.bits + (far.bits - near.bits) / 2;
            SECULAR(height, origin, side * middle.number)
            if (side * height >= 0) far = middle; else near = middle;
        }
        origins[at] = origin;
        offsets[at] = side * far.number;
        const R root = poles[first + origin] + side * far.number;
        values[at] = fmax(poles[at], is_last ? root : fmin(root, poles[at + 1]));
    } else if (stage == 2) {
        R square = PAST(m - 1, own) / rho;
        for (uint j = 0; j < m - 1; j++) square *= PAST(j, own) / GAP(j + (j >= own), own);
        weights[at] = copysign(sqrt(square), weights[at]);
    } else if (stage == 3) {
        // No pole is nearer to the root than its offset, so these ratios cannot overflow.
        R squares = 0;
        for (uint i = 0; i < m; i++) squares += norm_sqr(weights[first + i] * (offsets[at] / PAST(own, i)));
        lengths[at] = sqrt(squares);
    } else {
        const index_t matrix = join, row = id - at * m, i = ranks[first + row];
        ENTRY(u, row, own) = weights[first + i] * (offsets[at] / PAST(own, i)) / lengths[at];
    }
}
