// Combines LEN values, of shape [outer, COUNT, INNER], into BINS bins, of shape [outer, GROUPS, INNER]. Each of the
// COUNT rows has a label, which picks its bin.
//
// Bins are integers of one or more 32-bit words and are updated by atomics, so the order in which values arrive cannot
// matter. `planes` holds BINS words for the peaks (see the table), followed by BINS more for each further word of a
// bin. There are up to four passes:
//
//   KIND          CLEAR  PEAK                       REST                               FINISH
//   WRAPPING_SUM  zeros  -                          adds the elements                  copies
//   FLOAT_SUM     zeros  the largest magnitude      adds in fixed point                rounds once
//   EXTREME       zeros  the high word of the key   the low word, if there is one      copies
//
// The fixed-point format has 32 bits below the ulp of the bin's largest value, so even 2^32 values lose at most one
// such ulp in all. It has enough high bits for a sum of 2^39 values.
//
// A group takes STRIP values, and accumulates them in SLOTS slots of local memory, which it adds to the global bins at
// the end. If there is room, it keeps 2^COPY_BITS copies of each bin, so that atomics rarely collide. If the bins do
// not fit, they are cut into RANGES ranges, and each strip has a group for each range. With CACHES, the slots are a
// cache instead: each goes to the first bin that asks for it, which favours frequent labels, and values for other bins
// go straight to global memory.
//
// WORDS, LOCAL_WORDS  the words that this pass updates per global bin, and per slot
// COUNTS              whether each value is 1, instead of being read
// IS_VECTOR           whether outer and INNER are 1

#define WRAPPING_SUM 0
#define FLOAT_SUM 1
#define EXTREME 2
#define CLEAR 0
#define PEAK 1
#define REST 2
#define FINISH 3

#define HIGH_WORD(x) ((uint)((ulong)(x) >> (sizeof(T) == 8 ? 32 : 0)))
#define ADDS (PASS == REST && KIND != EXTREME)
#define READS_PEAK (PASS == REST && KIND != WRAPPING_SUM)
#define FREE 0xFFFFFFFFu

// A subnormal number has the scale of the smallest normal one.
#define EXPONENT(high_word) max((high_word) >> FRACTION_BITS % 32, 1u)

void negate(uint *words) {
    uint carry = 1;
    EACH(w, WORDS) {
        words[w] = ~words[w] + carry;
        carry &= words[w] == 0;
    }
}

// What a value contributes to its bin in this pass.
void contribute(uint *terms, T x, uint peak) {
    const T size = x & (T)~(T)SIGN;
#if KIND == WRAPPING_SUM
    EACH(w, WORDS) terms[w] = (ulong)x >> 32 * w;
#elif PASS == PEAK
    terms[0] = HIGH_WORD(KIND == EXTREME ? extreme_key(x) : size);
#elif KIND == EXTREME
    terms[0] = HIGH_WORD(extreme_key(x)) == peak ? (uint)extreme_key(x) : 0;
#else
    const T one = (T)1 << FRACTION_BITS, digits = size < one ? size : size % one + one;
    const uint gap = EXPONENT(peak) - EXPONENT(HIGH_WORD(size));
    const T whole = gap <= FRACTION_BITS ? digits >> gap : 0;
    terms[0] = gap <= 32 ? (uint)((ulong)digits << (32 - gap)) : gap <= 32 + FRACTION_BITS ? (uint)(digits >> (gap - 32)) : 0;
    EACH(w, WORDS) if (w > 0) terms[w] = w < WORDS - 1 ? (uint)((ulong)whole >> 32 * (w - 1)) : 0;
    if (x != size) negate(terms);
    // If the bin has an infinity or a NaN, finite values are ignored. The first word then counts +inf, the last counts
    // -inf, and a NaN counts in both.
    if (peak >= HIGH_WORD(INFINITE)) EACH(w, WORDS)
        terms[w] = size >= (T)INFINITE && ((w == 0 && x != (T)(INFINITE | SIGN)) || (w == WORDS - 1 && x != (T)INFINITE));
#endif
}

#if KIND == FLOAT_SUM && PASS == FINISH
// The float nearest to a sum in fixed point.
T rounded(uint *sum, uint peak) {
    if (peak >= HIGH_WORD(INFINITE)) {
        const bool rises = sum[0] | sum[1], falls = sum[WORDS - 1];
        return (T)INFINITE | (rises && falls ? (T)1 << (FRACTION_BITS - 1) : falls ? (T)SIGN : 0);
    }
    const bool is_negative = sum[WORDS - 1] >> 31;
    if (is_negative) negate(sum);
    const ulong low = upsample(sum[1], sum[0]), high = upsample(WORDS > 3 ? sum[WORDS - 1] : 0, sum[2]);
    if ((low | high) == 0) return 0;
    // The leading 64 bits of the sum. The lowest is a sticky bit for all that follow.
    const int zeros = high ? clz(high) : 64 + clz(low);
    const ulong leading = high ? high << zeros | low >> 1 >> (63 - zeros) | low << zeros != 0 : low << (zeros - 64);
    const int exponent = 127 - zeros + (int)EXPONENT(peak) - FRACTION_BITS - 32;
    const uint dropped = min(63 - FRACTION_BITS + max(1 - exponent, 0), 63);
    const ulong kept = leading >> dropped, rest = leading << (64 - dropped);
    const ulong bits = ((ulong)max(exponent - 1, 0) << FRACTION_BITS) + kept + ((rest | kept & 1) > 1ul << 63);
    return (T)min(bits, (ulong)INFINITE) | (is_negative ? (T)SIGN : 0);
}
#endif

// Atomically adds the first `count` words of `terms` to a bin, with carries, or takes the maximum in a pass that does
// not add. The bin's words start at `bin` and lie `pitch` apart.
#define DEPOSIT(bin, pitch, count, terms) {                                                 \
    uint carry = 0;                                                                         \
    EACH(w, count) {                                                                        \
        const uint term = terms[w] + carry;                                                 \
        if (term != 0 && ADDS) carry = atomic_add((bin) + w * (pitch), term) + term < term; \
        else if (term != 0) atomic_max(bin, term);                                          \
    }                                                                                       \
}
#define TAKE_SLOT(terms, slot) uint terms[WORDS]; EACH(w, WORDS) terms[w] = w < LOCAL_WORDS ? slots[w * SLOTS + (slot)] : 0;

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    const uint item = get_local_id(0);
#if PASS == CLEAR || PASS == FINISH
    const index_t at = (index_t)get_group_id(0) * GROUP + item;
    if (at >= LEN) return;
#endif
#if PASS == CLEAR
    planes[at] = 0;
#elif PASS == FINISH
    uint rest[WORDS];
    EACH(w, WORDS) rest[w] = planes[(w + 1) * BINS + at];
#if KIND == FLOAT_SUM
    out[at] = rounded(rest, planes[at]);
#elif KIND == EXTREME
    out[at] = extreme_element(sizeof(T) == 8 ? upsample(planes[at], rest[0]) : planes[at]);
#else
    out[at] = upsample(rest[WORDS - 1], rest[0]);
#endif
#else
    // With CACHES, `notes` holds the tag of the bin that owns each slot. Otherwise it holds the peak of each slot's
    // bin.
    local uint slots[LOCAL_WORDS * SLOTS], notes[CACHES || READS_PEAK ? SLOTS : 1];
    global uint *bins = planes + (PASS == REST ? BINS : 0);
    const index_t group = get_group_id(0), strip = BY_RANGES(group), first_bin = (group - strip * RANGES) * SLOTS;
    const index_t own_bins = CACHES ? BINS : min((index_t)(BINS - first_bin), (index_t)SLOTS);
    const uint used = CACHES ? SLOTS : own_bins << COPY_BITS, copy = item & ((1 << COPY_BITS) - 1);
    for (uint slot = item; slot < used; slot += GROUP) {
        EACH(w, LOCAL_WORDS) slots[w * SLOTS + slot] = 0;
        if (CACHES || READS_PEAK) notes[slot] = CACHES ? FREE : planes[first_bin + (slot >> COPY_BITS)];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const index_t begin = strip * STRIP, end = min((index_t)(begin + STRIP), LEN);
    for (index_t start = begin + item; start < end; start += ITEMS * GROUP) {
        index_t targets[ITEMS];
        T own[ITEMS];
        EACH(k, ITEMS) {
            const index_t at = min((index_t)(start + k * GROUP), end - 1), line = IS_VECTOR ? at : BY_INNER(at);
            const index_t outer = IS_VECTOR ? 0 : BY_COUNT(line), row = line - outer * COUNT;
            const index_t col = IS_VECTOR ? 0 : at - line * INNER, label = labels[labels_offset + row];
            targets[k] = IS_VECTOR ? label - first_bin : label < GROUPS ? (outer * GROUPS + label) * INNER + col : BINS;
#if COUNTS
            own[k] = 1;
#else
            own[k] = values[values_offset + outer * VALUES_STEP0 + row * VALUES_STEP1 + col * VALUES_STEP2];
#endif
        }
        EACH(k, ITEMS) if (start + k * GROUP < end && targets[k] < own_bins) {
            const index_t bin = targets[k];
            const uint slot = CACHES ? bin % SLOTS : bin << COPY_BITS | copy;
            uint terms[WORDS];
            contribute(terms, own[k], !READS_PEAK ? 0 : CACHES ? planes[bin] : notes[slot]);
            const uint owner = CACHES ? atomic_cmpxchg(notes + slot, FREE, (uint)(bin / SLOTS)) : FREE;
            if (owner == FREE || owner == bin / SLOTS) DEPOSIT(slots + slot, SLOTS, LOCAL_WORDS, terms)
            else DEPOSIT(bins + bin, BINS, WORDS, terms)
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint slot = item; slot < used; slot += GROUP) if (slot & ((1 << COPY_BITS) - 1)) {
        TAKE_SLOT(terms, slot)
        DEPOSIT(slots + (slot >> COPY_BITS << COPY_BITS), SLOTS, LOCAL_WORDS, terms)
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint nth = item; nth < used >> COPY_BITS; nth += GROUP) {
        const index_t bin = (CACHES ? (index_t)notes[nth] * SLOTS : first_bin) + nth;
        TAKE_SLOT(terms, nth << COPY_BITS)
        if (bin < BINS) DEPOSIT(bins + bin, BINS, WORDS, terms)
    }
#endif
}
