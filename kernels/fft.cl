// One pass of a Stockham FFT along the middle axis of [lane][LEN][INNER].
//
// A pass does COLUMNS = LEN / SIZE transforms of length SIZE in each signal. DONE is the product of the earlier
// passes' sizes; usually there is only one pass. A team of work-items does each of these transforms, again by
// Stockham's method, in stages of radix R0, R1, ... Butterflies are in registers, with local memory between stages:
//
//   global --> butterflies of R0 --> local --> butterflies of R1 --> .. --> global
//
// TEAM        work-items per transform
// ACROSS_IN, ACROSS_OUT  whether neighbouring work-items belong to neighbouring teams rather than to one, in the first
//             stage and in the others. Either way they touch neighbouring numbers in global memory
// PITCH       the distance between the teams' numbers in local memory
// IN, OUT     the signals' lengths in memory: inputs past IN are zero, and outputs past OUT are dropped
// REAL_IN, REAL_OUT   whether memory holds only real parts
// MIRRORED    if not 0, the length of a real signal; the input is the first half of its spectrum
// SWAP_IN, SWAP_OUT   whether real and imaginary parts are exchanged; doing both gives the inverse transform
// WEIGHS_IN, WEIGHS_OUT  whether numbers are multiplied by a table, as Bluestein's method needs
// DIVISOR     what the results are divided by
//
// For each stage, `roots` holds the R roots of unity, followed by the twiddle factors as [R - 1][ns].

#define TEAMS (GROUP / TEAM)
#define PADDED(at) ((at) + (at) / 16)
#define HELD(at) held[team * PITCH + PADDED(at)]

C times(C a, C b) {
    return (C)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

// Rotates z clockwise by 0 to 7 sixteenths of a circle.
C turned(C z, int sixteenths) {
    const T near = LITERAL(0.92387953251128675613), far = LITERAL(0.38268343236508977173);
    if (sixteenths >= 4) z = (C)(z.y, -z.x);
    if (sixteenths % 4 == 2) return (C)(z.x + z.y, z.y - z.x) * LITERAL(0.70710678118654752440);
    return sixteenths % 4 == 0 ? z : times(z, sixteenths % 4 == 1 ? (C)(near, -far) : (C)(far, -near));
}

// Transforms R numbers in place: by radix-2 steps if R is a power of two, and otherwise by a direct sum that pairs k
// with R - k.
#define BUTTERFLY(R, z, first_root) {                                                   \
    C next[R];                                                                          \
    if (R % 2 == 0) EACH(level, 4) {                                                    \
        const int ns = 1 << level;                                                      \
        if (ns < R) {                                                                   \
            EACH(j, R / 2) {                                                            \
                const int k = j % ns;                                                   \
                const C odd = turned(z[j + R / 2], 8 * k / ns);                         \
                next[(2 * j - k) % R] = z[j] + odd;                                     \
                next[(2 * j - k + ns) % R] = z[j] - odd;                                \
            }                                                                           \
            EACH(j, R) z[j] = next[j];                                                  \
        }                                                                               \
    } else {                                                                            \
        EACH(k, R / 2 + 1) {                                                            \
            C even = z[0], odd = 0;                                                     \
            EACH(j, R / 2) {                                                            \
                const C root = roots[first_root + (j + 1) * k % R];                     \
                even = fma(z[j + 1] + z[R - 1 - j], (C)(root.x), even);                 \
                odd = fma(z[j + 1] - z[R - 1 - j], (C)(root.y), odd);                   \
            }                                                                           \
            next[k] = k == 0 ? even : (C)(even.x - odd.y, even.y + odd.x);              \
            if (k > 0) next[(R - k) % R] = (C)(even.x + odd.y, even.y - odd.x);         \
        }                                                                               \
        EACH(j, R) z[j] = next[j];                                                      \
    }                                                                                   \
}

#if REAL_IN
#define INPUT(at) (C)(x[at], 0)
#else
#define INPUT(at) x[at]
#endif
#if REAL_OUT
#define OUTPUT(z) (z).x
#else
#define OUTPUT(z) (z)
#endif

// The spectrum of a real signal has no imaginary part at 0 and in the middle.
#define LOAD(z, row) {                                                                  \
    const index_t at = column + (row) * COLUMNS, mirror = MIRRORED - at;                \
    const index_t from = MIRRORED > 0 && mirror < at ? mirror : at;                     \
    z = INPUT(x_offset + (lane * IN + (IN == LEN ? from : min(from, IN - 1))) * INNER + inner); \
    z = IN != LEN && from >= IN ? (C)0 : z;                                             \
    if (MIRRORED > 0) z.y = at == 0 || mirror == at ? 0 : mirror < at ? -z.y : z.y;     \
    if (SWAP_IN) z = z.yx;                                                              \
    if (WEIGHS_IN) z = times(z, weights[at]);                                           \
}

#define STORE(z, row) {                                                                 \
    const index_t at = (column - phase) * SIZE + phase + (row) * DONE;                  \
    if (WEIGHS_OUT) z = times(z, weights[out_weights + at]);                            \
    if (SWAP_OUT) z = z.yx;                                                             \
    if (DIVISOR > 1) z *= 1 / (T)DIVISOR;                                               \
    if (exists && (OUT == LEN || at < OUT)) out[(lane * OUT + at) * INNER + inner] = OUTPUT(z); \
}

// The twiddle factor of a row, in a pass that follows others.
C root_of(index_t row, index_t phase, index_t len) {
    const T angle = (T)(2 * row * phase) / (T)len;
    return (C)(cospi(angle), -sinpi(angle));
}

// The factors of a butterfly's rows are a geometric series. Making each the product of two that are worked out directly
// takes half as many sines.
#define TWIDDLE(R, z) {                                                                 \
    C fine[4];                                                                          \
    EACH(r, 4) if (r > 0 && r < R) fine[r] = root_of(r * (SIZE / R), phase, DONE * SIZE); \
    EACH(q, (R + 3) / 4) {                                                              \
        const C coarse = root_of(j + 4 * q * (SIZE / R), phase, DONE * SIZE);           \
        EACH(r, 4) if (4 * q + r < R) z[4 * q + r] = times(z[4 * q + r], r == 0 ? coarse : times(coarse, fine[r])); \
    }                                                                                   \
}

// Declares the work-item's place. Teams past the end repeat the last transform, but store nothing.
#define LOCATE(is_across)                                                                                     \
    const uint member = (is_across) ? item / TEAMS : item % TEAM, team = (is_across) ? item % TEAMS : item / TEAM; \
    const index_t wanted = (index_t)get_group_id(0) * TEAMS + team, number = min(wanted, transforms - 1);     \
    const bool exists = wanted < transforms;                                                                  \
    const index_t outer = BY_INNER(number), inner = number - outer * INNER;                                   \
    const index_t lane = outer / COLUMNS, column = outer - lane * COLUMNS, phase = column % DONE;

// `ns` is the product of the earlier stages' radices.
#define STAGE(R, ns, first_root) {                                                      \
    LOCATE(ns == 1 ? ACROSS_IN : ACROSS_OUT)                                            \
    C z[(SIZE / R + TEAM - 1) / TEAM][R];                                               \
    EACH(b, (SIZE / R + TEAM - 1) / TEAM) {                                             \
        const uint j = min(member + b * TEAM, (uint)(SIZE / R - 1));                    \
        EACH(r, R) if (ns == 1) LOAD(z[b][r], j + r * (SIZE / R)) else z[b][r] = HELD(j + r * (SIZE / R)); \
        if (ns == 1 && DONE > 1) TWIDDLE(R, z[b])                                       \
        if (ns > 1) EACH(r, R - 1) z[b][r + 1] = times(z[b][r + 1], roots[first_root + R + r * (ns) + j % (ns)]); \
        BUTTERFLY(R, z[b], first_root)                                                  \
    }                                                                                   \
    if (ns > 1 && ns * R < SIZE) barrier(CLK_LOCAL_MEM_FENCE);                          \
    EACH(b, (SIZE / R + TEAM - 1) / TEAM) {                                             \
        const uint j = member + b * TEAM, first = (j - j % (ns)) * R + j % (ns);        \
        if (SIZE / R % TEAM == 0 || j < SIZE / R) EACH(r, R) {                          \
            if (ns * R == SIZE) STORE(z[b][r], first + r * (ns)) else HELD(first + r * (ns)) = z[b][r]; \
        }                                                                               \
    }                                                                                   \
    if (ns * R < SIZE) barrier(CLK_LOCAL_MEM_FENCE);                                    \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local C held[TEAMS * PITCH];
    const uint item = get_local_id(0);

    $stages
}
