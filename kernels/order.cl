// Included before every kernel that orders elements. They are handled as their bits, so no float type is needed.
//
// T         an unsigned type as large as an element
// SIGN      the sign bit, or 0 for unsigned numbers
// INFINITE  the bits of infinity, or 0 for integers
// FLIP      optional; picks the extreme that is sought: 0 for the largest, and all ones for the smallest

// An element that sorts last, for padding: the largest integer, or a NaN.
#define LAST ((T)~(T)SIGN)

// An unsigned key that sorts as the element does. The two zeros share a key, and every NaN has the largest.
T key(T x) {
    const T size = x & (T)~(T)SIGN;
    if (INFINITE == 0) return x ^ (T)SIGN;
    return size > (T)INFINITE ? (T)~(T)0 : x == size ? (T)((T)SIGN + size) : (T)((T)SIGN - size);
}

// The inverse of `key`. It gives +0 for either zero, and an arbitrary NaN for any NaN.
T element_of(T key) {
    return INFINITE == 0 || key >= (T)SIGN ? (T)(key ^ (T)SIGN) : (T)((T)SIGN | (T)((T)SIGN - key));
}

#ifdef FLIP
// An unsigned key that grows towards the wanted extreme. A NaN has the largest key, so it wins both a maximum and a
// minimum. The key 0 stands for the extreme of no elements: for integers the value that never wins, and for floats a
// NaN.
T extreme_key(T x) {
    const T size = x & (T)~(T)SIGN, key = (INFINITE == 0 || x == size ? (T)(x ^ (T)SIGN) : (T)~x) ^ (T)FLIP;
    return INFINITE != 0 && size > (T)INFINITE ? (T)~(T)0 : key;
}

T extreme_element(T key) {
    key ^= (T)FLIP;
    return INFINITE == 0 || key >= (T)SIGN ? (T)(key ^ (T)SIGN) : (T)~key;
}
#endif
