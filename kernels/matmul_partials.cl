// Adds up PARTS partial results of LEN elements each. A group takes GROUP / TEAM elements, and each
// member of an element's team every TEAM-th part:
//
//   part 0      | member 0 of team 0 | member 0 of team 1 | ..
//   part 1      | member 1 of team 0 | member 1 of team 1 | ..

#define TEAMS (GROUP / (uint)TEAM)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    local ACC totals[GROUP];
    const uint item = get_local_id(0), member = item / TEAMS;
    const index_t position = (index_t)get_group_id(0) * TEAMS + item % TEAMS;

    ACC results[1] = {0};
    if (position < LEN) {
        _Pragma("unroll 4") for (index_t part = member; part < PARTS; part += TEAM)
            results[0] += partials[part * LEN + position];
    }
    totals[item] = results[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member == 0 && position < LEN) {
        for (uint other = 1; other < TEAM; other++) results[0] += totals[item + other * TEAMS];
        EMIT(position)
    }
}
