// Included before every kernel of the decompositions, after `arithmetic.cl`.
//
// T        a real or complex float
// R        its real type
// EPSILON  the gap between 1 and the next R
//
// Matrices are stored by columns. ENTRY(x, i, j) is element (i, j) of `x`, in the matrix of the batch that the kernel's
// variable `matrix` selects.

#define ENTRY(x, i, j) x[(index_t)(x##_offset + matrix * x##_batch + (j) * x##_column + (i))]
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

T times(T a, T b) { return add_product((T)0, a, b); }

#if KIND == COMPLEX
T conjugate(T x) { return (T)(x.x, -x.y); }
T of_real(R x) { return (T)(x, 0); }
R real_part(T x) { return x.x; }
R norm_sqr(T x) { return fma(x.x, x.x, x.y * x.y); }
// The magnitude to within a factor of √2, computed without squares, which could overflow.
R rough_size(T x) { return fabs(x.x) + fabs(x.y); }

T quotient(T a, T b) {
    const R scale = fmax(fabs(b.x), fabs(b.y));
    return times(a / scale, conjugate(b / scale)) / norm_sqr(b / scale);
}

// The number of magnitude 1 in the direction of x.
T phase(T x) {
    const T scaled = x / rough_size(x);
    return rough_size(x) == 0 ? of_real(1) : scaled / sqrt(norm_sqr(scaled));
}
#else
T conjugate(T x) { return x; }
T of_real(R x) { return x; }
R real_part(T x) { return x; }
R norm_sqr(T x) { return x * x; }
R rough_size(T x) { return fabs(x); }
T quotient(T a, T b) { return a / b; }
T phase(T x) { return x < 0 ? -1 : 1; }
#endif

// A sum of squares below this is negligible in a matrix whose largest element is near 1, yet far from underflow.
#define NEGLIGIBLE (EPSILON * EPSILON * EPSILON)

// Declares the Householder reflection I - gain v v^H that maps a vector to (image, 0, ..). `head` is the vector's first
// element, and `tail_squares` the sum of the squared magnitudes of the rest. v is 1, followed by that rest times
// `inverse`.
#define REFLECTION(head, tail_squares, inverse, gain, image)                               \
    const bool has_tail = (tail_squares) > NEGLIGIBLE;                                     \
    const R length = sqrt(norm_sqr(head) + (tail_squares));                                \
    const R reach = length + sqrt(norm_sqr(head)), gain = has_tail ? reach / length : 2;   \
    const T inverse = has_tail ? conjugate(phase(head)) / reach : (T)0;                    \
    const T image = has_tail ? -phase(head) * length : -(head);
