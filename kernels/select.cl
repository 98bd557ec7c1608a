// Radix selection: finds the key of a given rank in a lane of LANE elements, one byte at a time from the highest. Each
// pass makes a histogram of the next byte, over the keys that match the bytes found so far. The histogram gives the
// wanted key's next byte, and its rank among the keys that still match.
//
// If RANKS is 2, each lane has PER_LANE jobs, and a job finds the element of one given rank and the element after it.
// If RANKS is 1, a job finds the key of rank K - 1, and then lists the K smallest keys and their positions, in the
// order of the lane.
//
// With WHOLE, one group does a whole job. Otherwise a group takes one of the lane's STRIPS strips, and each `stage` is
// a launch:
//
//   0            clears `counts`
//   1 .. PASSES  replays the earlier passes from `counts`, and adds its strip's histogram to that of the next pass
//   PASSES + 1   stores the two elements; or if RANKS is 1, stores in `tallies` how many of the strip's keys are
//                below and equal to the key found
//   PASSES + 2   lists the K smallest keys

#define PASSES ((uint)sizeof(T))
#define KEY(x) ((T)(key(x) ^ (T)FLIP))
#define EACH_COUNTER for (uint n = item; n < RANKS * 256; n += GROUP)

// Runs `statements` for each key of the strip, which it calls `own`. A tile's loads all come first, so that they
// overlap.
#define EACH_KEY(statements) for (index_t start = begin + item; start < end; start += ITEMS * GROUP) { \
    T loaded[ITEMS];                                                                                   \
    EACH(k, ITEMS) loaded[k] = x[first + min((index_t)(start + k * GROUP), end - 1)];                  \
    EACH(k, ITEMS) if (start + k * GROUP < end) {                                                      \
        const T own = KEY(loaded[k]);                                                                  \
        statements                                                                                     \
    }                                                                                                  \
}

// Finds which of 16 `counters` contains `rank`. Adds that counter's index to `at`, and subtracts the earlier counters
// from `rank`.
#define WALK(counters, at, rank) {                                    \
    uint passed = 0, sum = 0, steps = 0;                              \
    EACH(k, 15) {                                                     \
        sum += (counters)[k];                                         \
        passed = sum <= rank ? sum : passed;                          \
        steps += sum <= rank;                                         \
    }                                                                 \
    at += steps;                                                      \
    rank -= passed;                                                   \
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    // For each rank: the bytes of its key that are known, and its rank among the keys that start with them.
    local T prefixes[RANKS];
    local uint rests[RANKS], seen[RANKS * 256], sixteens[RANKS * 16];
    const uint item = get_local_id(0);
    const index_t group = get_group_id(0), job = BY_STRIPS(group), strip = group - job * STRIPS, lane = BY_PER_LANE(job);
    const index_t first = x_offset + lane * LANE, begin = strip * STRIP, end = min((index_t)(begin + STRIP), LANE);
    global uint *job_counts = counts + (WHOLE ? 0 : job * PASSES * RANKS * 256);

#if RANKS == 2
    const uint wanted = ranks[ranks_offset + lane * RANKS_STEP0 + (job - lane * PER_LANE) * RANKS_STEP1];
#else
    const uint wanted = K - 1;
#endif
    if (item == 0) EACH(r, RANKS) {
        prefixes[r] = 0;
        rests[r] = min(min(wanted, (uint)LANE - 1) + r, (uint)LANE - 1);
    }
    if (!WHOLE && stage == 0 && strip == 0) for (uint n = item; n < PASSES * RANKS * 256; n += GROUP) job_counts[n] = 0;
    SYNC

    for (uint pass = 0; pass < (WHOLE ? PASSES : min((uint)stage, PASSES)); pass++) {
        const bool is_new = WHOLE || pass + 1 == stage;
        const uint shift = 8 * (PASSES - 1 - pass);
        const T known = (T)(~0ul << 8 << shift), prefix = prefixes[0], next_prefix = prefixes[RANKS - 1];
        EACH_COUNTER seen[n] = is_new ? 0 : job_counts[pass * RANKS * 256 + n];
        SYNC
        // The two ranks share one histogram for as long as their prefixes are equal.
        if (is_new) EACH_KEY(
            const T start_bits = own & known;
            if (start_bits == prefix || start_bits == next_prefix)
                atomic_inc(seen + (start_bits == prefix ? 0 : 256) + (uint)((ulong)own >> shift & 255));
        )
        SYNC
        if (!WHOLE && is_new) EACH_COUNTER if (seen[n] > 0) atomic_add(job_counts + pass * RANKS * 256 + n, seen[n]);
        for (uint n = item; n < RANKS * 16; n += GROUP) {
            uint sum = 0;
            EACH(k, 16) sum += seen[16 * n + (k ^ n / 2 % 16)];
            sixteens[n] = sum;
        }
        SYNC
        for (uint r = item; r < RANKS; r += GROUP) {
            const uint table = prefix == next_prefix ? 0 : r;
            uint rest = rests[r], byte = 0;
            WALK(sixteens + 16 * table, byte, rest)
            byte *= 16;
            const uint row = 256 * table + byte;
            WALK(seen + row, byte, rest)
            prefixes[r] |= (T)((ulong)byte << shift);
            rests[r] = rest;
        }
        SYNC
    }

#if RANKS == 2
    if (stage > PASSES && strip == 0 && item == 0) EACH(r, 2) out[2 * job + r] = element_of(prefixes[r]);
#else
    local uint sums[2][GROUP];
    const T limit = prefixes[0];
    // `ties` keys equal to the limit are listed. `below` and `equal` count the keys before the current tile.
    const uint ties = rests[0] + 1;
    uint below = 0, equal = 0;
#if !WHOLE
    uint own_below = 0, own_equal = 0, unused;
    if (stage == PASSES + 1) EACH_KEY(own_below += own < limit; own_equal += own == limit;)
    if (stage == PASSES + 2) for (index_t earlier = job * STRIPS + item; earlier < group; earlier += GROUP) {
        own_below += tallies[2 * earlier];
        own_equal += tallies[2 * earlier + 1];
    }
    SCAN_GROUP(uint, own_below, unused, below)
    SYNC
    SCAN_GROUP(uint, own_equal, unused, equal)
    SYNC
    if (stage == PASSES + 1 && item == 0) {
        tallies[2 * group] = below;
        tallies[2 * group + 1] = equal;
    }
    // Most strips of a long lane have nothing to list.
    const bool lists = stage == PASSES + 2 && (tallies[2 * group] > 0 || (tallies[2 * group + 1] > 0 && equal < ties));
#else
    const bool lists = true;
#endif
    for (index_t tile = begin; tile < (lists ? end : begin); tile += GROUP * ITEMS) {
        const index_t start = tile + item * ITEMS;
        T keys[ITEMS];
        // Keys below the limit are counted in the low half, and equal ones in the high half.
        uint own = 0, before, all;
        EACH(k, ITEMS) keys[k] = KEY(x[first + min((index_t)(start + k), end - 1)]);
        EACH(k, ITEMS) if (start + k < end) own += (keys[k] < limit) + ((uint)(keys[k] == limit) << 16);
        SCAN_GROUP(uint, own, before, all)
        uint below_before = below + (before & 0xFFFF), equal_before = equal + (before >> 16);
        EACH(k, ITEMS) if (start + k < end && keys[k] <= limit) {
            const uint place = below_before + min(equal_before, ties);
            if ((keys[k] < limit || equal_before < ties) && place < K) {
                out[job * K + place] = keys[k];
                positions[job * K + place] = start + k;
            }
            below_before += keys[k] < limit;
            equal_before += keys[k] == limit;
        }
        below += all & 0xFFFF;
        equal += all >> 16;
        SYNC
    }
#endif
}
