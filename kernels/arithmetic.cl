// Included before every hand-written kernel that adds up products.
//
// T    the type of elements in memory
// ACC  the type of sums: float for halves, and unsigned for integers, so that they wrap
// ACC4 a vector of four ACC
// KIND the kind of type that T is, as one of the constants below

#define INTEGER 0
#define REAL 1
#define COMPLEX 2
#define HALF 3
#define BRAIN_HALF 4

ACC widen(T x) {
#if KIND == HALF
    return vload_half(0, (const private half *)&x);
#elif KIND == BRAIN_HALF
    return as_float((uint)x << 16);
#else
    return x;
#endif
}

ACC add_product(ACC sum, ACC a, ACC b) {
#if KIND == INTEGER
    return sum + a * b;
#elif KIND == COMPLEX
    return (ACC)(fma(-a.y, b.y, fma(a.x, b.x, sum.x)), fma(a.y, b.x, fma(a.x, b.y, sum.y)));
#else
    return fma(a, b, sum);
#endif
}

// Four sums that move to and from local memory together.
typedef union { ACC4 all; ACC each[4]; } Four;

// Passes `count` consecutive `sums` to the epilogue, skipping those past the end of the row. The first belongs in
// `column` of a row that starts at position `row_start` and has `columns` elements. WIDTH divides `count` and
// `columns`.
#define EMIT_RUN(sums, count, row_start, column, columns)                     \
    EACH(piece, (count) / WIDTH) if ((column) + piece * WIDTH < (columns)) {  \
        ACC results[WIDTH];                                                   \
        EACH(w, WIDTH) results[w] = (sums)[piece * WIDTH + w];                \
        EMIT((row_start) + (column) + piece * WIDTH)                          \
    }
