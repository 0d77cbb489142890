#include <ptxrt/sdk/flow.h>
#include <ptxrt/sdk/partials.h>

/* Each value takes the room of the widest, so that all are aligned. */
static int32_t value_bytes(ptx_state like)
{
    for (int i = 0; i < like.count; i++)
        if (ptx_type_bytes(like.at[i].type) == 8)
            return 8;
    return 4;
}

int32_t ptx_state_bytes(ptx_state like)
{
    return like.count * value_bytes(like);
}

void ptx_state_store(ptx_place place, ptx_state state, ptx_value guard)
{
    for (int i = 0; i < state.count; i++)
        ptx_store(ptx_skip(place, i * value_bytes(state)), state.at[i], guard);
}

ptx_state ptx_state_load(ptx_place place, ptx_state like)
{
    for (int i = 0; i < like.count; i++)
        like.at[i] = ptx_load(ptx_skip(place, i * value_bytes(like)), like.at[i].type, PTX_ALWAYS);
    return like;
}

/* Loads go out a few at a time, and a second level keeps chains of roundings short. */
enum { LOADS = 4, INNER_TRIPS = 16 };

static ptx_state merge_trip(ptx_place first, ptx_value index, int step, ptx_value count,
                            ptx_state identity, ptx_merger merger)
{
    int32_t bytes = ptx_state_bytes(identity);
    ptx_place place = ptx_step(first, index, bytes);
    ptx_state next[LOADS];

    for (int i = 0; i < LOADS; i++) {
        next[i] = ptx_state_variable(identity);
        PTX_IF (i ? ptx_lt(ptx_add(index, i * step), count) : PTX_ALWAYS)
            ptx_state_set(next[i], ptx_state_load(ptx_skip(place, i * step * bytes), identity));
    }
    for (int i = 1; i < LOADS; i++)
        next[0] = merger.merge(next[0], next[i], merger.context);
    return next[0];
}

ptx_state ptx_partials_merge(const ptx_team *team, ptx_place first, ptx_value count,
                             ptx_state identity, ptx_merger merger)
{
    int step = team->shape.row_threads * team->shape.blocks;
    ptx_state total = ptx_state_variable(identity);

    PTX_FOR (start, team->rank, count, step * LOADS * INNER_TRIPS) {
        ptx_state some = ptx_state_variable(identity);
        ptx_value end = ptx_min(ptx_add(start, step * LOADS * INNER_TRIPS), count);
        PTX_FOR (index, start, end, step * LOADS) {
            ptx_state next = merge_trip(first, index, step, count, identity, merger);
            ptx_state_set(some, merger.merge(some, next, merger.context));
        }
        ptx_state_set(total, merger.merge(total, some, merger.context));
    }
    ptx_team_merge(team, &total, 1, merger);
    return total;
}
