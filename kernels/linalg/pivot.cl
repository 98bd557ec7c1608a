// Goes before the panels of LU, and finds the row with the largest element among those of a team of TEAM work-items.
//
// pivots  for each column, the row that was swapped with its own
// order   for each row, the one of the original matrix that has come to be there

// Keeps the larger of two candidates, and of equal ones the upper.
#define CONSIDER(size, row) {                                                     \
    const bool wins = (size) > best || ((size) == best && (row) < best_row);      \
    best_row = wins ? (row) : best_row;                                           \
    best = wins ? (size) : best;                                                  \
}

#define OFFER sizes[item] = best; candidates[item] = best_row;
// Leaves the best of every eight among the first `count` offers.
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
