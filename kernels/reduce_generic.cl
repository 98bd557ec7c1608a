// Reductions of any shape. This kernel combines elements in exactly the order that `reduce.cl` would with the same
// TEAM, PACKS, RUN and ROUNDS, and so gives the same bits, but it takes those numbers as arguments. It loads elements
// one at a time, and again for each stage that needs them, which suits small arrays.
//
// A team has WORKERS work-items. If that is fewer than TEAM, each does the work of eight members, one after the other.
//
// ACROSS    whether neighbouring work-items take neighbouring rows
// IN_ORDER  whether a member's packs are neighbours
// IN_TURN   whether a member adds its elements one by one, rather than as a tree
//
// A line that starts with a dollar sign is replaced by generated code.

#define BATCH ((uint)(PACKS * RUN))
#define MEMBERS (TEAM > WORKERS ? 8 : 1)
#define SLOT(w) (ACROSS ? (w) * teams + team : team * (uint)WORKERS + (w))
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

#define EACH_MEMBER for (uint turn = 0, member = worker * MEMBERS; turn < MEMBERS; turn++, member++)
#define EACH_IN_BATCH for (index_t round = 0; round < ROUNDS; round++) for (uint e = 0; e < BATCH; e++)
#define PACK (e >> (31 - clz((uint)RUN)))
#define POSITION (segment * (ROUNDS * TEAM * BATCH) + (e & (RUN - 1)) + RUN * \
    (IN_ORDER ? (member * ROUNDS + round) * PACKS + PACK : (round * PACKS + PACK) * TEAM + member))

// Adds `next`, which is element `e` of a batch, to a member's `own` state. The batch is combined pairwise, and `tree`
// holds a finished subtree for each set bit of `e`.
#define ABSORB(JOIN, own, tree, next) {                                                     \
    uint level = 0;                                                                         \
    if (!IN_TURN) for (; e >> level & 1; level++) next = JOIN(tree[level], next);           \
    tree[level] = next;                                                                     \
    if (IN_TURN || e + 1 == BATCH) own = JOIN(own, next);                                   \
}

// Combines the states of a team's workers, and gives each worker the result. The loop runs to GROUP rather than
// WORKERS, so that no barrier depends on an argument.
#define REDUCE_TEAM(State, JOIN, state) {                                                   \
    local State *shared = (local State *)scratch;                                           \
    shared[SLOT(worker)] = state;                                                           \
    SYNC                                                                                    \
    UNROLLED for (uint step = 1; step < GROUP; step *= 8) {                                 \
        const uint first = worker * 8 * step;                                               \
        if (first + step < WORKERS) {                                                       \
            State joined = shared[SLOT(first)];                                             \
            for (uint k = 1; k < 8 && k * step < WORKERS; k++)                              \
                joined = JOIN(joined, shared[SLOT(first + k * step)]);                      \
            shared[SLOT(first)] = joined;                                                   \
        }                                                                                   \
        SYNC                                                                                \
    }                                                                                       \
    state = shared[SLOT(0)];                                                                \
    SYNC                                                                                    \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local ulong scratch[SCRATCH] __attribute__((aligned(32)));
    const uint item = get_local_id(0), teams = GROUP / (uint)WORKERS;
    const uint worker = ACROSS ? item / teams : item % (uint)WORKERS, team = ACROSS ? item % teams : item / (uint)WORKERS;
    const index_t group = get_group_id(0), segment = BY_BLOCKS(group);
    const index_t row = (group - segment * BLOCKS) * teams + team, position = 0;
    const bool exists = row < ROWS;
    $stages
}
