// A prefix sum over a work-group. The kernel must declare its local id as `item`, and `local TYPE sums[2][GROUP]`.

#define SYNC barrier(CLK_LOCAL_MEM_FENCE);

// Sets `before` to the sum of `own` over the work-items before this one, and `all` to that over the group. A barrier
// must come before the next use.
#define SCAN_GROUP(TYPE, own, before, all) {                                             \
    TYPE sum = own;                                                                      \
    uint side = 0;                                                                       \
    sums[0][item] = sum;                                                                 \
    SYNC                                                                                 \
    UNROLLED for (uint step = 1; step < GROUP; step *= 4) {                              \
        EACH(k, 3) if (item >= (k + 1) * step) sum += sums[side][item - (k + 1) * step]; \
        side ^= 1;                                                                       \
        sums[side][item] = sum;                                                          \
        SYNC                                                                             \
    }                                                                                    \
    before = sum - own;                                                                  \
    all = sums[side][GROUP - 1];                                                         \
}

