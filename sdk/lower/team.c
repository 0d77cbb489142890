/* Thread t has rank t / thread_stride % row_threads in its team, and neighbouring threads are in
 * neighbouring teams as far as the stride goes. A team's threads in one warp are its "lanes". */
#include "walk.h"

/* Of partials. ptxas would load them all at once, and spill. */
enum { MOST_UNROLLED_BYTES = 192 };

static int lanes_of(ptx_team_shape shape)
{
    return (int)ptx_least(shape.row_threads, ptx_shift_up(PTX_WARP, shape.thread_stride));
}

static bool is_sound(ptx_team_shape shape)
{
    return ptx_is_power_of_two(shape.threads) && ptx_is_power_of_two(shape.row_threads) &&
           ptx_is_power_of_two(shape.thread_stride) && ptx_is_power_of_two(shape.blocks) &&
           shape.threads >= PTX_WARP && shape.row_threads <= shape.threads / shape.thread_stride;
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
    bool is_one_group = shape.row_threads * shape.thread_stride == shape.threads;

    if (shape.row_threads > 1)
        team.rank = ptx_shr(thread, ptx_log2_up(shape.thread_stride));
    if (shape.row_threads > 1 && !is_one_group)
        team.rank = ptx_and(team.rank, shape.row_threads - 1);
    if (shape.thread_stride > 1)
        team.index = ptx_and(thread, shape.thread_stride - 1);
    if (!is_one_group)
        team.index = ptx_fma(ptx_shr(thread, ptx_log2_up(shape.row_threads * shape.thread_stride)),
                             shape.thread_stride, team.index);
    if (shape.blocks > 1) {
        ptx_ir_start_cluster(w);
        team.rank = ptx_fma(ptx_special(w, "cluster_ctarank"), shape.row_threads, team.rank);
    }
    return team;
}

ptx_state ptx_lanes_merge(const ptx_team *team, ptx_state state, ptx_merger merger)
{
    for (int distance = lanes_of(team->shape) / 2; distance > 0; distance /= 2) {
        ptx_state other = state;
        for (int i = 0; i < state.count; i++)
            other.at[i] =
                ptx_shuffle(state.at[i], PTX_FROM_XOR,
                            ptx_c_integer(distance * team->shape.thread_stride), PTX_WARP);
        state = merger.merge(state, other, merger.context);
    }
    return state;
}

/* Shared partials: every block keeps a state for each warp of each of its teams. */
typedef struct partials {
    ptx_place of_team;
    int32_t warp_bytes;
    int warps;
    int lanes;
    ptx_value lane;
    ptx_transfer transfer;
} partials;

static void post(const ptx_team *team, const partials *p, ptx_state state, int32_t offset)
{
    ptx_value warp = ptx_shr(team->rank, ptx_log2_up(p->lanes));
    ptx_place mine = ptx_skip(ptx_step(p->of_team, warp, p->warp_bytes), offset);
    int blocks = team->shape.blocks, value_bytes = ptx_state_bytes(state) / state.count;
    ptx_value writes = p->lanes > blocks ? ptx_lt(p->lane, blocks) : PTX_ALWAYS;
    bool is_paired = value_bytes == 4 && state.count % 2 == 0;

    if (blocks == 1)
        ptx_state_store(mine, state, writes);
    /* Lane i writes to block i, so that all reads are local. */
    for (int first = 0; blocks > 1 && first < blocks; first += p->lanes) {
        ptx_value block = ptx_and(ptx_add(p->lane, first), blocks - 1);
        for (int i = 0; i < state.count; i += 1 + is_paired) {
            const ptx_value *at = &state.at[i];
            ptx_value sent = is_paired ? ptx_ir_join(PTX_U64, at[0], at[1]) : *at;
            ptx_transfer_send(p->transfer, ptx_skip(mine, i * value_bytes), block, sent, writes);
        }
    }
}

static ptx_state collect(const ptx_team *team, const partials *p, ptx_state like, int32_t offset,
                         ptx_merger merger, lanes_merge_fn *merge_lanes)
{
    ptx_team some = *team;
    int readers = some.shape.row_threads = p->warps < p->lanes ? p->warps : p->lanes;
    ptx_value first = ptx_and(p->lane, readers - 1);
    ptx_place place = ptx_skip(ptx_step(p->of_team, first, p->warp_bytes), offset);
    ptx_state state = ptx_state_load(place, like);

    if (p->warps / readers * ptx_state_bytes(like) <= MOST_UNROLLED_BYTES) {
        for (int warp = readers; warp < p->warps; warp += readers)
            state = merger.merge(state, ptx_state_load(ptx_skip(place, warp * p->warp_bytes), like),
                                 merger.context);
        return merge_lanes(&some, state, merger);
    }
    state = ptx_state_variable(state);
    PTX_FOR (warp, ptx_constant(first.writer, PTX_U32, readers), p->warps, readers) {
        ptx_state next = ptx_state_load(ptx_step(place, warp, p->warp_bytes), like);
        ptx_state_set(state, merger.merge(state, next, merger.context));
    }
    return merge_lanes(&some, state, merger);
}

void ptx_warps_merge(const ptx_team *team, ptx_state *states, int count, ptx_merger merger)
{
    ptx_warps_merge_by(team, states, count, merger, ptx_lanes_merge);
}

void ptx_warps_merge_by(const ptx_team *team, ptx_state *states, int count, ptx_merger merger,
                        lanes_merge_fn *merge_lanes)
{
    ptx_writer *w = team->rank.writer;
    ptx_team_shape shape = team->shape;
    int32_t state_bytes = ptx_state_bytes(states[0]), teams = shape.threads / shape.row_threads;
    partials p = {.lanes = lanes_of(shape), .warp_bytes = teams * state_bytes};
    uint32_t sent = 0;

    p.warps = shape.row_threads * shape.blocks / p.lanes;
    if (p.warps == 1)
        return;
    int32_t bytes = p.warps * p.warp_bytes;
    p.of_team = ptx_step(ptx_shared(w, count * bytes), team->index, state_bytes);
    p.lane = ptx_and(team->rank, p.lanes - 1);

    for (int i = 0; i < states[0].count; i++)
        sent += count * teams * p.warps * ptx_type_bytes(states[0].at[i].type);
    if (shape.blocks > 1)
        p.transfer = (w->loop_depth ? ptx_transfer_open_in_loop
                                    : ptx_transfer_open)(ptx_constant(w, PTX_U32, sent));
    for (int i = 0; i < count; i++)
        post(team, &p, states[i], i * bytes);
    if (shape.blocks > 1)
        ptx_transfer_wait(p.transfer);
    else
        ptx_barrier(w);
    for (int i = 0; i < count; i++)
        states[i] = collect(team, &p, states[i], i * bytes, merger, merge_lanes);
    /* Each fold has partials of its own, so only a loop writes them twice. */
    if (w->loop_depth && shape.blocks > 1)
        ptx_transfer_finish(p.transfer, shape.blocks);
    else if (w->loop_depth)
        ptx_barrier(w);
}

void ptx_warp_state_store(const ptx_team *team, ptx_place first, ptx_value block, ptx_state state)
{
    int lanes = lanes_of(team->shape);
    ptx_value warp = ptx_shr(team->rank, ptx_log2_up(lanes));

    warp = ptx_fma(block, team->shape.row_threads / lanes, warp);
    ptx_state_store(ptx_step(first, warp, ptx_state_bytes(state)), state,
                    ptx_eq(ptx_and(team->rank, lanes - 1), 0));
}

ptx_state ptx_warp_states_merge(const ptx_team *team, ptx_place first, int blocks, ptx_state like,
                                ptx_merger merger, lanes_merge_fn *merge_lanes)
{
    partials p = {
        .of_team = first, .warp_bytes = ptx_state_bytes(like), .lanes = lanes_of(team->shape)};

    p.warps = team->shape.row_threads * blocks / p.lanes;
    p.lane = ptx_and(team->rank, p.lanes - 1);
    return collect(team, &p, like, 0, merger, merge_lanes);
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

ptx_value ptx_lanes_fold(const ptx_team *team, ptx_value value, ptx_fold_fn *fold)
{
    return ptx_lanes_merge(team, (ptx_state){1, {value}}, (ptx_merger){merge_by_fold, &fold}).at[0];
}

ptx_value ptx_team_fold(const ptx_team *team, ptx_value value, ptx_fold_fn *fold)
{
    ptx_state state = {1, {value}};

    ptx_team_merge(team, &state, 1, (ptx_merger){merge_by_fold, &fold});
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
