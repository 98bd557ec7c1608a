// Opens every kernel that orders elements. They are handled as their bits, so no float type is needed.
//
// T         an unsigned type as large as an element
// SIGN      the sign bit, or 0 for unsigned numbers
// INFINITE  the bits of infinity, or 0 for integers

// What sorts last.
#define LAST ((T)~(T)SIGN)

// A number that rises with the element. The two zeros share one, and every NaN has the largest.
T key(T x) {
    const T size = x & (T)~(T)SIGN;
    if (INFINITE == 0) return x ^ (T)SIGN;
    return size > (T)INFINITE ? (T)~(T)0 : x == size ? (T)((T)SIGN + size) : (T)((T)SIGN - size);
}
