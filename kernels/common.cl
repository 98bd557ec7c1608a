// Included in every program, after index_t and the program's constants are defined.
//
// A work-item handles elements in packs of neighbours, so that one instruction moves up to 16 bytes.
// RAW is an unsigned type as large as the pack.

// Otherwise a * b + c would round differently from the host.
#pragma OPENCL FP_CONTRACT OFF

#define UNROLLED _Pragma("unroll")
#define EACH(k, n) UNROLLED for (int k = 0; k < (n); k++)

#define LOAD_PACK(T, RAW, N, to, from) {        \
    union { RAW raw; T each[N]; } pack;         \
    pack.raw = *(global const RAW *)(from);     \
    EACH(k, N) (to)[k] = pack.each[k];          \
}

// `from` points at the first element wanted, which is the last one in memory.
#define LOAD_REVERSED(T, RAW, N, to, from) {            \
    union { RAW raw; T each[N]; } pack;                 \
    pack.raw = *(global const RAW *)((from) - (N - 1)); \
    EACH(k, N) (to)[k] = pack.each[N - 1 - k];          \
}

// Sets `result` to the pack that starts `bytes` bytes into the concatenation of the packs `low` and `high`.
#define SHIFT(RAW, result, low, high, bytes) {                                                 \
    enum { WORDS = sizeof(RAW) / 4 };                                                          \
    union { RAW raw[2]; uint word[2 * WORDS]; } both = {{low, high}};                          \
    UNROLLED for (int step = WORDS / 2; step > 0; step /= 2) EACH(w, WORDS + step)             \
        both.word[w] = (bytes) & 4 * step ? both.word[w + step] : both.word[w];                \
    EACH(w, WORDS) both.word[w] = upsample(both.word[w + 1], both.word[w]) >> (bytes) % 4 * 8; \
    result = both.raw[0];                                                                      \
}

// Loads `count` elements from an unaligned position, by loading the aligned packs that hold the first and the last of
// them. Other work-items may be writing the remaining elements of those packs, which are discarded.
#define LOAD_SHIFTED(T, RAW, N, to, buffer, position, count) {                                         \
    const index_t at = position;                                                                       \
    global const RAW *packs = (global const RAW *)(buffer);                                            \
    union { RAW raw; T each[N]; } pack;                                                                \
    SHIFT(RAW, pack.raw, packs[at / N], packs[(at + (count) - 1) / N], (uint)at % N * (uint)sizeof(T)) \
    EACH(k, N) (to)[k] = pack.each[k];                                                                 \
}

#define STORE_PACK(T, RAW, N, from, to) {       \
    union { RAW raw; T each[N]; } pack;         \
    EACH(k, N) pack.each[k] = (from)[k];        \
    *(global RAW *)(to) = pack.raw;             \
}

// i / d for i < 2^31, where the host has turned d into a multiplier and a shift.
#define DIVIDE(i, magic) ((mul_hi((uint)(i), (uint)(magic)) + (uint)(i)) >> (uint)((magic) >> 32))

// Sets r to `fmod(x, y)`. Where a tiny y divides x, Intel's CPU runtime may give y instead of zero.
#define REMAINDER(r, x, y) (r = fmod(x, y), r = fabs(r) == fabs(y) ? copysign(y - y, x) : r)
