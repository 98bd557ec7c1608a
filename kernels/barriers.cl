// Included before every program that has barriers.
//
// From version 7 on, PoCL repeats a load after a barrier instead of keeping its value, even if the memory has been
// written in between. Volatile loads are not affected, but would cost speed on other drivers. PoCL has no macro for its
// version, so the version of its Clang is tested instead.
#if defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ >= 18
#define local volatile __local
#define global volatile __global
#endif

// A barrier for one warp, on NVIDIA's GPUs only.
#define SYNC_WARP asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
