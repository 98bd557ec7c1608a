// Reductions and scans. The domain is ROWS rows of AXIS_LEN elements, and each row is cut into segments. A team of
// work-items, called its members, takes one segment of one row, or with ACROSS of WIDTH neighbouring rows. It works
// through the segment in ROUNDS rounds, each laid out like this:
//
//   along a row                                       across rows
//   |member 0|member 1| .. |member 0|member 1| ..     member 0  | team 0 | team 1 | ..
//   |<WIDTH >|             |                          member 1  | team 0 | team 1 | ..
//   |<------ pack 0 ------>|<------ pack 1 ---           :      |<WIDTH >|
//
// Each member reduces its own elements, and then the team reduces the members' states in local memory.
// The order depends only on these constants, never on timing, and no group waits for another.
//
// GROUP, TEAM  work-items per group and per team
// WIDTH        neighbouring elements per pack
// RAGGED       whether the axis that packs run along ends inside a pack
// PACKS        packs per member and round; after a single round, all are still in registers
// BLOCKS       groups per segment
// CUT          whether rows have several segments
// SWEEPS       whether one team scans its whole row, a round at a time
// STORES       whether anything is stored per element
// AHEAD        how many rows ahead to prefetch, if any
// EVEN         whether the rounds end exactly where the row does
// IN_ORDER     whether a member's packs are consecutive, as a reduction that is not commutative needs
// IN_TURN      whether a member adds its elements one by one, rather than as a tree
//
// A line that starts with a dollar sign is replaced by generated code.

#define TEAMS (GROUP / TEAM)
#define HELD (ACROSS ? WIDTH : 1)  // rows per member
#define RUN (ACROSS ? 1 : WIDTH)   // elements of one row per pack
#define COUNT (PACKS * WIDTH)      // elements per member and round
#define SPAN (TEAM * PACKS * RUN)  // elements of one row per team and round

#define ROW_OF(e) (ACROSS ? (e) % WIDTH : 0)
#define POSITION(p) (begin + (index_t)RUN * \
    (IN_ORDER ? (member * ROUNDS + round) * PACKS + (p) : (round * PACKS + (p)) * TEAM + member))
#define ROW_INSIDE (ROWS % (TEAMS * HELD) == 0 || row < ROWS)
#define IN_ROW(p) (EVEN || POSITION(p) < end)
#define INSIDE(p) (ROW_INSIDE && IN_ROW(p))
// How many elements there are from the start of a pack to the end of its axis.
#define LEFT_AT(position) (ACROSS ? ROWS - row : end - (position))
#define LEFT LEFT_AT(position)
#define EXISTS(e) (INSIDE((e) / WIDTH) && (!RAGGED || (e) % WIDTH < LEFT_AT(POSITION((e) / WIDTH))))
#define ROW_EXISTS(h) (ROW_INSIDE && (!RAGGED || row + (h) < ROWS))

// The index in local memory of the state that member `m` of this team has for its row `h`.
#define SLOT(m, h) ((h) * GROUP + (ACROSS ? (m) * TEAMS + team : team * TEAM + (m)))

// Replaces the elements past the end of the row by the identity. A scan does not need this, since those elements affect
// only later results, which are not stored.
#define TRIM(batch, identity)                                    \
    if (!EVEN && POSITION(PACKS - 1) + RUN > end) EACH(e, COUNT) \
        if (POSITION(e / WIDTH) + e % RUN >= end) batch[e] = identity;

// Reduces this round's `batch` into the member's `state`.
#define REDUCE_BATCH(JOIN, state, batch)                                         \
    if (IN_TURN) {                                                               \
        EACH(e, COUNT) state[ROW_OF(e)] = JOIN(state[ROW_OF(e)], batch[e]);      \
    } else {                                                                     \
        EACH(level, 6) EACH(e, COUNT)                                            \
            if ((HELD << level) < COUNT && e / HELD % (2 << level) == 0)         \
                batch[e] = JOIN(batch[e], batch[(e + (HELD << level)) % COUNT]); \
        EACH(h, HELD) state[h] = JOIN(state[h], batch[h]);                       \
    }

// Combines the states of a team's members, and gives each member the result. A tree of radix eight needs few barriers.
#define REDUCE_TEAM(State, JOIN, state)                                       \
    if (TEAM > 1) {                                                           \
        local State *shared = (local State *)scratch;                         \
        EACH(h, HELD) shared[SLOT(member, h)] = state[h];                     \
        barrier(CLK_LOCAL_MEM_FENCE);                                         \
        UNROLLED for (uint step = 1; step < TEAM; step *= 8) {                \
            if (member * 8 * step < TEAM) EACH(h, HELD) {                     \
                const uint first = member * 8 * step;                         \
                State joined = shared[SLOT(first, h)];                        \
                EACH(k, 8) if (k > 0 && k * step < TEAM)                      \
                    joined = JOIN(joined, shared[SLOT(first + k * step, h)]); \
                shared[SLOT(first, h)] = joined;                              \
            }                                                                 \
            barrier(CLK_LOCAL_MEM_FENCE);                                     \
        }                                                                     \
        EACH(h, HELD) state[h] = shared[SLOT(0, h)];                          \
        barrier(CLK_LOCAL_MEM_FENCE);                                         \
    }

// Scans `batch` across the team. Each element is replaced by the reduction of `start` and all earlier elements, and of
// itself too if INCLUSIVE. With SWEEPS, `start` is then advanced past this round.
//
// The packs' totals are put into local memory in the row's order. Each member combines PACKS consecutive totals, the
// team scans the members' results, and the prefixes are passed back down the same way.
#define UNIT(u, h) (((h) * PACKS + (u) % PACKS) * (GROUP + 1) + SLOT((u) / PACKS, 0))
#define SCAN_TEAM(State, JOIN, start, batch, INCLUSIVE) {                              \
    local State *units = (local State *)scratch;                                       \
    EACH(h, HELD) EACH(p, PACKS) {                                                     \
        State total = batch[p * WIDTH + h];                                            \
        EACH(k, RUN) if (k > 0) total = JOIN(total, batch[p * WIDTH + k]);             \
        units[UNIT(p * TEAM + member, h)] = total;                                     \
    }                                                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                      \
    State own[HELD * PACKS], total[HELD];                                              \
    EACH(h, HELD) EACH(p, PACKS) {                                                     \
        own[h * PACKS + p] = units[UNIT(member * PACKS + p, h)];                       \
        total[h] = p == 0 ? own[h * PACKS] : JOIN(total[h], own[h * PACKS + p]);       \
    }                                                                                  \
    /* Rounds alternate between two halves, so that one barrier each is enough. */     \
    local State *from = units + HELD * PACKS * (GROUP + 1), *to = from + HELD * GROUP; \
    EACH(h, HELD) from[SLOT(member, h)] = total[h];                                    \
    barrier(CLK_LOCAL_MEM_FENCE);                                                      \
    UNROLLED for (uint step = 1; step < TEAM; step *= 4) {                             \
        EACH(h, HELD) {                                                                \
            EACH(k, 4) if (k > 0 && member >= k * step)                                \
                total[h] = JOIN(from[SLOT(member - k * step, h)], total[h]);           \
            to[SLOT(member, h)] = total[h];                                            \
        }                                                                              \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
        local State *written = to;                                                     \
        to = from;                                                                     \
        from = written;                                                                \
    }                                                                                  \
    EACH(h, HELD) {                                                                    \
        State before = start[h];                                                       \
        if (member > 0) before = JOIN(before, from[SLOT(member - 1, h)]);              \
        EACH(p, PACKS) {                                                               \
            units[UNIT(member * PACKS + p, h)] = before;                               \
            before = JOIN(before, own[h * PACKS + p]);                                 \
        }                                                                              \
        if (SWEEPS) start[h] = JOIN(start[h], from[SLOT(TEAM - 1, h)]);                \
    }                                                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                      \
    EACH(h, HELD) EACH(p, PACKS) {                                                     \
        State before = units[UNIT(p * TEAM + member, h)];                              \
        EACH(k, RUN) {                                                                 \
            const State after = JOIN(before, batch[p * WIDTH + h + k]);                \
            batch[p * WIDTH + h + k] = INCLUSIVE ? after : before;                     \
            before = after;                                                            \
        }                                                                              \
    }                                                                                  \
}

#define EACH_ROUND for (index_t round = 0; round < ROUNDS; round++)
#define EACH_PACK(statements) if (ROW_INSIDE) EACH(p, PACKS) if (IN_ROW(p)) { \
    const index_t position = POSITION(p);                                     \
    const int e = p * WIDTH;                                                  \
    statements                                                                \
}
// Like EACH_PACK, but past the end of the row it loads a valid pack again, since loads behind branches would wait for
// each other. Reloading the row's first pack needs no test of the member's position, which saves registers. With
// STORES, though, another member may be overwriting that pack, so the member reloads its own first pack.
#define EACH_LOAD(statements) if (STORES ? INSIDE(0) : ROW_INSIDE) EACH(p, PACKS) { \
    const index_t position = IN_ROW(p) ? POSITION(p) : STORES ? POSITION(0) : 0;    \
    const int e = p * WIDTH;                                                        \
    statements                                                                      \
}
// So few of the largest groups are resident at once that memory would idle while they reduce. Each member therefore
// prefetches its share of a later row into the L2 cache.
#define PREFETCH(buffer, AT) if (row + AHEAD < ROWS && member * COUNT < AXIS_LEN) \
    asm volatile("prefetch.global.L2 [%0];" :: "l"(buffer + AT(row + AHEAD, member * COUNT, 0)));
#define EACH_ROW(statements) EACH(k, HELD) if (ROW_EXISTS(k)) { \
    const index_t position = 0;                                 \
    const int e = 0;                                            \
    statements                                                  \
}

// Stores a member's packs at any alignment. The packs of LINE work-items are consecutive in memory, and form a line.
// The work-items exchange them through local memory, store the aligned packs within the line whole, and store the
// elements at its two ends one by one.
//
//   held      |  item 0   |  item 1   |  item 2   |
//   stored    |0 1|  item 0   |  item 1   |0 1 2 0|
//                 head                    tail
#define LINE (ACROSS ? TEAMS : IN_ORDER ? 1 : TEAM)
#define STORE_SHIFTED(T, RAW, from, buffer, AT) {                                                    \
    const uint place = item % LINE;                                                                  \
    local RAW *line = (local RAW *)scratch + item - place;                                           \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                    \
    EACH(p, PACKS) {                                                                                 \
        union { RAW raw; T each[WIDTH]; } pack;                                                      \
        EACH(k, WIDTH) pack.each[k] = (from)[p * WIDTH + k];                                         \
        line[place] = pack.raw;                                                                      \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                \
        const index_t top = ACROSS ? row - place * WIDTH : row;                                      \
        const index_t position = ACROSS ? POSITION(p) : POSITION(p) - place * WIDTH;                 \
        if (top < ROWS && position < end) {                                                          \
            const index_t at = AT(top, position, segment);                                           \
            const uint count = min(ACROSS ? ROWS - top : end - position, (index_t)LINE * WIDTH);     \
            const uint head = min(-(uint)at % WIDTH, count), tail = count - (count - head) % WIDTH;  \
            global RAW *whole = (global RAW *)(buffer + at + head);                                  \
            if (head + place * WIDTH < tail)                                                         \
                SHIFT(RAW, whole[place], pack.raw, line[place + (head > 0)], head * (uint)sizeof(T)) \
            for (uint k = place; k < head + count - tail; k += LINE) {                               \
                const uint edge = k < head ? k : k - head + tail;                                    \
                buffer[at + edge] = ((local T *)line)[edge];                                         \
            }                                                                                        \
        }                                                                                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                \
    }                                                                                                \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local ulong scratch[SCRATCH] __attribute__((aligned(16)));
    const uint item = get_local_id(0);
    const uint member = ACROSS ? item / TEAMS : item % TEAM, team = ACROSS ? item % TEAMS : item / TEAM;
    const index_t group = get_group_id(0), segment = CUT ? BY_BLOCKS(group) : 0;
    const index_t row = ((group - segment * BLOCKS) * TEAMS + team) * HELD;
    const index_t end = AXIS_LEN, round = 0;
    index_t begin = segment * (SPAN * ROUNDS);
    $arrays

#if SWEEPS
    for (; begin < end; begin += SPAN) {
#endif
    $stages
#if SWEEPS
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#endif
}
