/* Thread t is member t / spread % members of team t / (spread * members) * spread + t % spread.
 * The members in one warp are its "lanes". */
#include "instruction.h"

#include <ptxrt/sdk/flow.h>
#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/partials.h>

static int lanes_of(ptx_team_shape shape)
{
    int room = shape.spread < PTX_WARP ? PTX_WARP / shape.spread : 1;

    return shape.members < room ? shape.members : room;
}

static bool is_sound(ptx_team_shape shape)
{
    return ptx_is_power_of_two(shape.threads) && ptx_is_power_of_two(shape.members) &&
           ptx_is_power_of_two(shape.spread) && ptx_is_power_of_two(shape.blocks) &&
           shape.threads >= PTX_WARP && shape.members <= shape.threads / shape.spread;
}

ptx_team ptx_team_of(ptx_writer *w, ptx_team_shape shape)
{
    if (!is_sound(shape)) {
        ptx_mistake(w, "a team's shape must be powers of two that fit in a block of whole warps");
        shape = (ptx_team_shape){PTX_WARP, 1, 1, 1};
    }
    ptx_value thread = ptx_special(w, "tid.x");
    ptx_value zero = ptx_constant(w, PTX_U32, 0);
    ptx_team team = {shape, zero, zero};
    bool is_one_group = shape.members * shape.spread == shape.threads;

    if (shape.members > 1)
        team.rank = ptx_shr(thread, ptx_log2_up(shape.spread));
    if (shape.members > 1 && !is_one_group)
        team.rank = ptx_and(team.rank, shape.members - 1);
    if (shape.spread > 1)
        team.index = ptx_and(thread, shape.spread - 1);
    if (!is_one_group)
        team.index = ptx_fma(ptx_shr(thread, ptx_log2_up(shape.members * shape.spread)),
                             shape.spread, team.index);
    if (shape.blocks > 1) {
        /* No block's memory may be touched before it starts. Arriving now makes that wait free. */
        ptx_line(w, LINE_EFFECT, "barrier.cluster.arrive.relaxed.aligned");
        w->cluster_is_starting = true;
        team.rank = ptx_fma(ptx_special(w, "cluster_ctarank"), shape.members, team.rank);
    }
    return team;
}

static ptx_value exchange(ptx_value value, int lane_mask)
{
    if (ptx_type_bytes(value.type) == 8) {
        ptx_value halves[2];
        ptx_split_halves(value, halves);
        for (int i = 0; i < 2; i++)
            halves[i] = exchange(halves[i], lane_mask);
        return ptx_join_halves(value.type, halves[0], halves[1]);
    }
    value = ptx_in_register(value);
    ptx_value other = ptx_new_register(value.writer, value.type);
    ptx_line(value.writer, LINE_PURE, "shfl.sync.bfly.b32 %s, %s, %d, 31, 0xffffffff", SPELL(other),
             SPELL(value), lane_mask);
    return other;
}

static ptx_state merge_lanes(ptx_state state, int lanes, int spread, ptx_merger merger)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        ptx_state other = state;
        for (int i = 0; i < state.count; i++)
            other.at[i] = exchange(state.at[i], distance * spread);
        state = merger.merge(state, other, merger.context);
    }
    return state;
}

ptx_state ptx_lanes_merge(const ptx_team *team, ptx_state state, ptx_merger merger)
{
    return merge_lanes(state, lanes_of(team->shape), team->shape.spread, merger);
}

/* Every block keeps a board with a state for each warp of each of its teams. */
typedef struct board {
    ptx_place team_column;
    int32_t warp_bytes;
    int warps;
    int lanes;
    ptx_value lane;
} board;

static void post(const ptx_team *team, const board *b, ptx_state state, int32_t offset)
{
    ptx_value warp = ptx_shr(team->rank, ptx_log2_up(b->lanes));
    ptx_place mine = ptx_skip(ptx_step(b->team_column, warp, b->warp_bytes), offset);
    int blocks = team->shape.blocks;

    /* Lane i writes to block i, so that all reads are local and one barrier serves. */
    for (int first = 0; first < blocks; first += b->lanes) {
        ptx_value block = ptx_and(ptx_add(b->lane, first), blocks - 1);
        ptx_value writes = b->lanes > blocks ? ptx_lt(b->lane, blocks) : PTX_ALWAYS;
        ptx_state_store(blocks > 1 ? ptx_in_block(mine, block) : mine, state, writes);
    }
}

static ptx_state collect(const ptx_team *team, const board *b, ptx_state like, int32_t offset,
                         ptx_merger merger)
{
    int readers = b->warps < b->lanes ? b->warps : b->lanes;
    ptx_value first = ptx_and(b->lane, readers - 1);
    ptx_place place = ptx_skip(ptx_step(b->team_column, first, b->warp_bytes), offset);
    ptx_state state = ptx_state_load(place, like);

    for (int warp = readers; warp < b->warps; warp += readers) {
        ptx_state next = ptx_state_load(ptx_skip(place, warp * b->warp_bytes), like);
        state = merger.merge(state, next, merger.context);
    }
    return merge_lanes(state, readers, team->shape.spread, merger);
}

static void synchronise(ptx_writer *w, const ptx_team *team)
{
    if (team->shape.blocks == 1) {
        ptx_barrier(w);
        return;
    }
    ptx_line(w, LINE_EFFECT, "barrier.cluster.arrive.release.aligned");
    ptx_line(w, LINE_EFFECT, "barrier.cluster.wait.acquire.aligned");
}

void ptx_warps_merge(const ptx_team *team, ptx_state *states, int count, ptx_merger merger)
{
    ptx_writer *w = team->rank.writer;
    ptx_team_shape shape = team->shape;
    int32_t state_bytes = ptx_state_bytes(states[0]);
    board b = {.lanes = lanes_of(shape), .warp_bytes = shape.threads / shape.members * state_bytes};

    b.warps = shape.members * shape.blocks / b.lanes;
    if (b.warps == 1)
        return;
    int32_t board_bytes = b.warps * b.warp_bytes;
    b.team_column = ptx_step(ptx_shared(w, count * board_bytes), team->index, state_bytes);
    b.lane = ptx_and(team->rank, b.lanes - 1);

    if (shape.blocks > 1 && w->cluster_is_starting) {
        if (w->depth)
            ptx_mistake(w, "a cluster's first fold must stand outside any PTX_IF or PTX_FOR");
        ptx_line(w, LINE_EFFECT, "barrier.cluster.wait.aligned");
        w->cluster_is_starting = false;
    }
    for (int i = 0; i < count; i++)
        post(team, &b, states[i], i * board_bytes);
    synchronise(w, team);
    for (int i = 0; i < count; i++)
        states[i] = collect(team, &b, states[i], i * board_bytes, merger);
    /* Each fold has a board of its own, so only a loop writes one twice. */
    if (w->loop_depth)
        synchronise(w, team);
}

void ptx_team_merge(const ptx_team *team, ptx_state *states, int count, ptx_merger merger)
{
    for (int i = 0; i < count; i++)
        states[i] = ptx_lanes_merge(team, states[i], merger);
    ptx_warps_merge(team, states, count, merger);
}

static ptx_state merge_by_fold(ptx_state a, ptx_state b, const void *context)
{
    ptx_fold_fn *const *fold = context;

    return (ptx_state){1, {(*fold)(a.at[0], b.at[0])}};
}

ptx_merger ptx_merger_of(ptx_fold_fn *const *fold)
{
    return (ptx_merger){merge_by_fold, fold};
}

ptx_value ptx_lanes_fold(const ptx_team *team, ptx_value value, ptx_fold_fn *fold)
{
    return ptx_lanes_merge(team, (ptx_state){1, {value}}, ptx_merger_of(&fold)).at[0];
}

ptx_value ptx_team_fold(const ptx_team *team, ptx_value value, ptx_fold_fn *fold)
{
    ptx_state state = {1, {value}};

    ptx_team_merge(team, &state, 1, ptx_merger_of(&fold));
    return state.at[0];
}

ptx_state ptx_state_variable(ptx_state initial)
{
    for (int i = 0; i < initial.count; i++)
        initial.at[i] = ptx_variable(initial.at[i]);
    return initial;
}

void ptx_state_set(ptx_state variable, ptx_state value)
{
    for (int i = 0; i < variable.count; i++)
        ptx_set(variable.at[i], value.at[i]);
}
