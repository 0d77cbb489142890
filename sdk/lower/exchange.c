/* What threads tell each other: a row's states, and the totals over rows. */
#include "walk.h"

static ptx_place partials_of(const job_walk *walk, size_t partials, int round, ptx_state like,
                             ptx_value *count)
{
    ptx_value offset = ptx_arg_at(walk->w, PTX_U64, partials + offsetof(job_partials, offset));
    ptx_place start = ptx_global(ptx_add(job_arg(walk, scratch), offset));

    *count = ptx_arg_at(walk->w, PTX_U64, partials + offsetof(job_partials, count));
    return ptx_step(start, ptx_mul(walk->rows[round].index, *count), ptx_state_bytes(like));
}

static ptx_state merge_partials(const job_walk *walk, int round, int number, ptx_merger merger)
{
    ptx_state identity = ptx_fold_identity(walk, merger.context);
    ptx_value count;
    size_t all = walk->variant.own_bytes + job_partials_offset(&walk->variant);
    ptx_place first =
        partials_of(walk, all + number * sizeof(job_partials), round, identity, &count);

    if (walk->variant.emulated_blocks)
        return ptx_warp_states_merge(&walk->team, first, walk->variant.emulated_blocks, identity,
                                     merger, ptx_fold_merge_lanes);
    count = ptx_select(walk->rows[round].exists, ptx_convert(count, PTX_U32), 0);
    return ptx_partials_merge(&walk->team, first, count, identity, merger);
}

ptx_state ptx_walk_exchange(const job_walk *walk, int round, int fold, ptx_state state)
{
    const job_variant *v = &walk->variant;
    ptx_merger merger = {ptx_fold_merge, &walk->rows[round].folds[fold]};
    ptx_value count;

    if (fold < v->known_folds)
        state = merge_partials(walk, round, fold, merger);
    else if (!v->emulated_blocks)
        ptx_warps_merge_by(&walk->team, &state, 1, merger, ptx_fold_merge_lanes);
    if (walk_writes_results(walk) || fold != v->known_folds - (v->phase == PHASE_COMBINE))
        return state;
    ptx_place out = partials_of(walk, job_offset(walk, out), round, state, &count);
    if (v->emulated_blocks) {
        ptx_warp_state_store(&walk->team, out, ptx_convert(walk->part, PTX_U32), state);
    } else {
        out = ptx_step(out, walk->part, ptx_state_bytes(state));
        ptx_state_store(out, state, ptx_and(walk->rows[round].exists, ptx_eq(walk->team.rank, 0)));
    }
    return state;
}

/* The block's teams add their sums through shared memory, which the staging has finished with. */
void ptx_walk_store_totals(const job_walk *walk, int number)
{
    int teams = job_teams(&walk->variant), columns = job_tile_columns(&walk->variant),
        bytes = (int)ptx_type_bytes(walk->type);
    int width = (int)ptx_least(walk->variant.width, PTX_VECTOR_BYTES / bytes);
    uint32_t dtype = walk->type == PTX_F64 ? PTXRT_F64 : PTXRT_F32;
    ptx_value row = ptx_fma(job_arg(walk, group_step), number, walk->group);
    ptx_value first =
        ptx_fma(row, ptx_convert(job_arg(walk, columns), PTX_U64), walk->first_column);
    ptx_place out = ptx_step(ptx_global(job_arg(walk, scratch)), first, bytes), mine = out;

    if (teams > 1)
        mine = ptx_step(ptx_dynamic_shared(walk->w), walk->team.index, columns * bytes);
    mine = ptx_step(mine, walk->column, bytes);
    for (int i = 0; i < walk->variant.slots * walk->variant.width; i += width) {
        ptx_packed packed = ptx_pack(dtype, walk->sums[number] + i, width);
        ptx_value is_inside =
            ptx_gt(ptx_sub(walk->counts[0], walk->column), ptx_walk_offset(walk, i));
        ptx_store_packed(ptx_skip(mine, ptx_walk_offset(walk, i) * bytes), &packed, is_inside);
    }
    if (teams == 1)
        return;
    ptx_barrier(walk->w);
    PTX_FOR (column, ptx_convert(ptx_special(walk->w, "tid.x"), PTX_S32), walk->counts[0],
             walk->variant.threads) {
        ptx_value sum = ptx_variable(ptx_constant(walk->w, walk->type, 0));
        PTX_FOR (first_total, column, teams * columns, TEAMS_A_TRIP * columns) {
            ptx_place at = ptx_step(ptx_dynamic_shared(walk->w), first_total, bytes);
            for (int i = 0; i < teams && i < TEAMS_A_TRIP; i++, at.offset += columns * bytes)
                ptx_set(sum, ptx_add(sum, ptx_load(at, walk->type, PTX_ALWAYS)));
        }
        ptx_store(ptx_step(out, column, bytes), sum, PTX_ALWAYS);
    }
    ptx_barrier(walk->w);
}
