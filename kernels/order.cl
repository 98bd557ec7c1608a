// Opens every kernel that orders elements. They are handled as their bits, so no float type is needed.
//
// T         an unsigned type as large as an element
// SIGN      the sign bit, or 0 for unsigned numbers
// INFINITE  the bits of infinity, or 0 for integers
// FLIP      where one end of the order is looked for: no bits for the largest, and all for the smallest

// What sorts last.
#define LAST ((T)~(T)SIGN)

// A number that rises with the element. The two zeros share one, and every NaN has the largest.
T key(T x) {
    const T size = x & (T)~(T)SIGN;
    if (INFINITE == 0) return x ^ (T)SIGN;
    return size > (T)INFINITE ? (T)~(T)0 : x == size ? (T)((T)SIGN + size) : (T)((T)SIGN - size);
}

// The element with this key; of the zeros the positive one, and of the NaNs any.
T element_of(T key) {
    return INFINITE == 0 || key >= (T)SIGN ? (T)(key ^ (T)SIGN) : (T)((T)SIGN | (T)((T)SIGN - key));
}

#ifdef FLIP
// A number that rises towards the wanted end, and is largest for a NaN, which wins at both ends. The key 0 belongs
// to the integer that never wins, and for floats to a NaN: in each case the extreme of no elements.
T extreme_key(T x) {
    const T size = x & (T)~(T)SIGN, key = (INFINITE == 0 || x == size ? (T)(x ^ (T)SIGN) : (T)~x) ^ (T)FLIP;
    return INFINITE != 0 && size > (T)INFINITE ? (T)~(T)0 : key;
}

T extreme_element(T key) {
    key ^= (T)FLIP;
    return INFINITE == 0 || key >= (T)SIGN ? (T)(key ^ (T)SIGN) : (T)~key;
}
#endif
