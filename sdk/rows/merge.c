/* A row's one fold. Every phase of a split row runs the same algorithm: what differs is where the
 * state comes from and goes to, and the writer drops whatever a phase then leaves unused. */
#include "row.h"

#include <ptxrt/sdk/partials.h>

static ptx_state merge_partials(const ptx_row *row, ptx_state identity, ptx_merger merger)
{
    ptx_value count = ptx_arg(row->w, row_arguments, partials_per_row);
    ptx_value number = ptx_row_number(row);
    ptx_value first = ptx_mul(number, ptx_convert(count, PTX_U64));
    ptx_place partials = ptx_global(ptx_arg(row->w, row_arguments, partials_in));

    partials = ptx_step(partials, first, ptx_state_bytes(identity));
    return ptx_partials_merge(&row->team, partials, ptx_select(row->exists, count, 0), identity,
                              merger);
}

static void store_partial(const ptx_row *row, ptx_state state)
{
    ptx_value parts = ptx_arg(row->w, row_arguments, parts.value);
    ptx_value index = ptx_fma(ptx_row_number(row), parts, row->part);
    ptx_place partials = ptx_global(ptx_arg(row->w, row_arguments, partials_out));

    partials = ptx_step(partials, index, ptx_state_bytes(state));
    ptx_state_store(partials, state, ptx_and(row->exists, ptx_eq(row->team.rank, 0)));
}

ptx_state ptx_row_merge(ptx_row *row, ptx_state state, ptx_state identity, ptx_merger merger)
{
    row_phase phase = row->variant->phase;

    row->merges++;
    if (phase == ROW_COMBINE || phase == ROW_FINISH)
        state = merge_partials(row, identity, merger);
    else
        ptx_warps_merge(&row->team, &state, 1, merger);
    if (!row_writes_results(row))
        store_partial(row, state);
    return state;
}

ptx_value ptx_row_fold(ptx_row *row, const ptx_tile *tile, ptx_fold_fn *fold, double identity)
{
    ptx_value value = ptx_lanes_fold(&row->team, ptx_tile_fold(tile, fold), fold);
    ptx_state empty = {1, {ptx_constant(row->w, value.type, identity)}};

    return ptx_row_merge(row, (ptx_state){1, {value}}, empty, ptx_merger_of(&fold)).at[0];
}
