// Opens every program that has barriers.
//
// From version 7 on, PoCL repeats a load after a barrier instead of keeping its value, even if the memory has
// been written in between. It leaves volatile loads alone. Elsewhere they would cost speed, and PoCL has no
// macro for its version, so its compiler's stands in.
#if defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ >= 18
#define local volatile __local
#define global volatile __global
#endif
