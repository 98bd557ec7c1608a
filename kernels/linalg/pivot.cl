// Included before LU's panel kernels. It finds the pivot row: the one with the largest element among the candidates of
// a team of TEAM work-items. Those kernels write two lists:
//
// pivots  for each step j, the row that was swapped with row j
// order   for each row, the row of the original matrix that is now there

// Keeps the better of the best candidate so far and this one: the larger, or on a tie the one with the lower row index.
#define CONSIDER(size, row) {                                                     \
    const bool wins = (size) > best || ((size) == best && (row) < best_row);      \
    best_row = wins ? (row) : best_row;                                           \
    best = wins ? (size) : best;                                                  \
}

#define OFFER sizes[item] = best; candidates[item] = best_row;
// Reduces the team's first `count` candidates in local memory to `count / 8`, keeping the best of every eight.
#define NARROW(count)                                                                            \
    if (member < count / 8) {                                                                    \
        EACH(k, 7) CONSIDER(sizes[item + (k + 1) * (count / 8)], candidates[item + (k + 1) * (count / 8)]) \
        OFFER                                                                                    \
    }                                                                                            \
    barrier(CLK_LOCAL_MEM_FENCE);

#if TEAM > 64
#define FINALISTS (TEAM / 64)
#define HEATS NARROW(TEAM) NARROW(TEAM / 8)
#elif TEAM > 8
#define FINALISTS (TEAM / 8)
#define HEATS NARROW(TEAM)
#else
#define FINALISTS TEAM
#define HEATS
#endif

// Gives each member the best of its team's candidates. A barrier must come before the next use.
#define AGREE                      \
    OFFER                          \
    barrier(CLK_LOCAL_MEM_FENCE);  \
    HEATS                          \
    EACH(k, FINALISTS) CONSIDER(sizes[item - member + k], candidates[item - member + k])
