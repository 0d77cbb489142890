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
    ptx_state state = like;

    for (int i = 0; i < like.count; i++)
        state.at[i] = ptx_load(ptx_skip(place, i * value_bytes(like)), like.at[i].type, PTX_ALWAYS);
    return state;
}

ptx_state ptx_partials_merge(const ptx_team *team, ptx_place first, ptx_value count,
                             ptx_state identity, ptx_merger merger)
{
    ptx_state state = ptx_state_variable(identity);

    PTX_FOR (index, team->rank, count, team->shape.members * team->shape.blocks) {
        ptx_state next = ptx_state_load(ptx_step(first, index, ptx_state_bytes(state)), state);
        ptx_state_set(state, merger.merge(state, next, merger.context));
    }
    ptx_team_merge(team, &state, 1, merger);
    return state;
}
