/* What threads tell each other: a row's states, and the totals over rows. */
#include "walk.h"

static ptx_place partials_of(const walk *k, size_t partials, int round, ptx_state like,
                             ptx_value *count)
{
    ptx_value offset = ptx_arg_at(k->w, PTX_U64, partials + offsetof(job_partials, offset));
    ptx_place start = ptx_global(ptx_add(job_arg(k, scratch), offset));

    *count = ptx_arg_at(k->w, PTX_U64, partials + offsetof(job_partials, count));
    return ptx_step(start, ptx_mul(k->rows[round].index, *count), ptx_state_bytes(like));
}

ptx_state ptx_walk_exchange(const walk *k, int round, int fold, ptx_state state, ptx_state identity,
                            ptx_merger merger)
{
    const job_variant *v = k->v;
    ptx_value exists = k->rows[round].exists, count;

    if (fold < v->known_folds) {
        ptx_place first = partials_of(k, offsetof(job_arguments, in) + fold * sizeof(job_partials),
                                      round, identity, &count);
        state = ptx_partials_merge(
            &k->team, first, ptx_select(exists, ptx_convert(count, PTX_U32), 0), identity, merger);
    } else {
        ptx_warps_merge(&k->team, &state, 1, merger);
    }
    if (!walk_writes_results(k) && fold == v->known_folds - (v->phase == PHASE_COMBINE)) {
        ptx_place mine = partials_of(k, offsetof(job_arguments, out), round, state, &count);
        mine = ptx_step(mine, k->part, ptx_state_bytes(state));
        ptx_state_store(mine, state, ptx_and(exists, ptx_eq(k->team.rank, 0)));
    }
    return state;
}

/* The block's teams add their sums through shared memory, which the staging has finished with. */
void ptx_walk_store_totals(const walk *k, int number, const ptx_value *sums)
{
    int teams = job_teams(k->v), columns = job_tile_columns(k->v),
        bytes = (int)ptx_type_bytes(k->type);
    int along = k->v->along, width = (int)ptx_least(along, PTX_VECTOR_BYTES / bytes);
    uint32_t dtype = k->type == PTX_F64 ? PTXRT_F64 : PTXRT_F32;
    ptx_value row = ptx_fma(job_arg(k, group_step), number, k->group);
    ptx_value first = ptx_fma(row, ptx_convert(job_arg(k, columns), PTX_U64), k->first_index);
    ptx_place out = ptx_step(ptx_global(job_arg(k, scratch)), first, bytes), mine = out;

    if (teams > 1)
        mine = ptx_step(ptx_dynamic_shared(k->w), k->team.index, columns * bytes);
    mine = ptx_step(mine, k->column, bytes);
    for (int i = 0; i < k->v->slots * along; i += width) {
        ptx_packed packed = ptx_pack(dtype, sums + i, width);
        ptx_value is_inside = ptx_gt(ptx_sub(k->counts[0], k->column), ptx_walk_offset(k, i));
        ptx_store_packed(ptx_skip(mine, ptx_walk_offset(k, i) * bytes), &packed, is_inside);
    }
    if (teams == 1)
        return;
    ptx_barrier(k->w);
    PTX_FOR (column, ptx_convert(ptx_special(k->w, "tid.x"), PTX_S32), k->counts[0],
             k->v->threads) {
        ptx_place place = ptx_step(ptx_dynamic_shared(k->w), column, bytes);
        ptx_value sum = ptx_load(place, k->type, PTX_ALWAYS);
        for (int team = 1; team < teams; team++)
            sum = ptx_add(sum,
                          ptx_load(ptx_skip(place, team * columns * bytes), k->type, PTX_ALWAYS));
        ptx_store(ptx_step(out, column, bytes), sum, PTX_ALWAYS);
    }
    ptx_barrier(k->w);
}
