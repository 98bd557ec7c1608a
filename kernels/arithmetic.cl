// Opens every hand-written kernel that adds up products.
//
// T    the type of elements in memory
// ACC  the type of sums: float for halves, and unsigned for integers, so that they wrap
// KIND which of the cases below T is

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

// Emits `count` neighbours from `sums`, which start at `column` of a row of `columns` that starts at
// position `row_start`. WIDTH divides both numbers.
#define EMIT_RUN(sums, count, row_start, column, columns)                     \
    EACH(piece, (count) / WIDTH) if ((column) + piece * WIDTH < (columns)) {  \
        ACC results[WIDTH];                                                   \
        EACH(w, WIDTH) results[w] = (sums)[piece * WIDTH + w];                \
        EMIT((row_start) + (column) + piece * WIDTH)                          \
    }
