// Opens every generated program, after index_t and the program's constants are defined.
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

#define STORE_PACK(T, RAW, N, from, to) {       \
    union { RAW raw; T each[N]; } pack;         \
    EACH(k, N) pack.each[k] = (from)[k];        \
    *(global RAW *)(to) = pack.raw;             \
}

// i / d for i < 2^31, where the host has turned d into a multiplier and a shift.
#define DIVIDE(i, magic) ((mul_hi((uint)(i), (uint)(magic)) + (uint)(i)) >> (uint)((magic) >> 32))
