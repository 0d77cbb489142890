/* The tile interface of <ptxrt/sdk/row.h>, as a job with one fold and one round. */
#include "../layout/plan.h"
#include "walk.h"

#include <string.h>

struct ptx_row {
    walk *k;
    int merges;
    bool is_staged;
};

ptxrt_status ptx_rows_launch(const ptx_row_job *rows, const ptxrt_target *target,
                             const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_job job = {
        .name = rows->name,
        .outputs = 1U << PTX_ROW_OUTPUT | rows->per_row, /* which of those it stores is unknown */
        .per_row = rows->per_row,
        .axes = 1U << rows->axis,
        .folds = 1,
        .numbers_rows = rows->numbers_rows,
        .limits_rows = rows->limits_rows,
        .strategy = rows->strategy,
        .tiling = rows->tiling,
        .options_label = rows->options_label,
        .arguments = rows->arguments,
        .argument_bytes = rows->argument_bytes,
    };

    memcpy(job.operands, rows->operands, sizeof rows->operands);
    memcpy(job.options, rows->options, sizeof job.options);
    return ptx_plan_launch(&job, true, target, limits, host);
}

ptxrt_status ptx_rows_emit(const char *name, ptx_row_algorithm *algorithm, const void *key,
                           uint32_t key_bytes, const ptxrt_target *target, ptxrt_host *host)
{
    job_variant v;

    if (!ptx_walk_read_key(&v, key, key_bytes) || v.slots * v.along > PTX_TILE_ELEMENTS)
        return ptx_refuse(host, PTXRT_INVALID, "the key is not one of a row kernel");
    ptx_row row = {.k = ptx_walk_begin(name, &v, target)};
    if (!row.k)
        return ptx_refuse(host, PTXRT_NO_MEMORY, "out of memory");
    /* These algorithms compute in the input's type, whatever the output's. */
    row.k->type = ptx_compute_type(v.operands[PTX_ROW_INPUT].dtype);
    ptx_walk_enter_piece(row.k, ptx_walk_first_piece(row.k));
    ptx_walk_enter_tile(row.k, row.k->group);
    algorithm(row.k->w, &row, v.options);
    if (row.merges != 1)
        ptx_mistake(row.k->w, "a row algorithm must merge or fold once, not %d times", row.merges);
    ptx_walk_stage_out(row.k);
    return ptx_walk_finish(row.k, host);
}

const uint8_t *ptx_rows_options(const void *key, uint32_t key_bytes)
{
    job_variant v;

    return ptx_walk_read_key(&v, key, key_bytes)
               ? (const uint8_t *)key + offsetof(job_variant, options)
               : NULL;
}

bool ptx_row_has(const ptx_row *row, int operand)
{
    return operand >= 0 && operand < PTX_ROW_OPERANDS && row->k->v->operands[operand].route;
}

ptx_type ptx_row_type(const ptx_row *row)
{
    return row->k->type;
}

const ptx_team *ptx_row_team(const ptx_row *row)
{
    return &row->k->team;
}

ptx_value ptx_row_columns(const ptx_row *row)
{
    return job_arg(row->k, columns);
}

ptx_value ptx_row_number(const ptx_row *row)
{
    return row->k->rows[0].index;
}

void ptx_row_limit(ptx_row *row, ptx_value begin, ptx_value end)
{
    row->k->rows[0].begin = begin;
    row->k->rows[0].end = end;
}

void ptx_row_load(ptx_row *row, int operand, double fill, ptx_tile *tile)
{
    walk *k = row->k;

    if (!ptx_row_has(row, operand) || operand == PTX_ROW_OUTPUT) {
        ptx_mistake(k->w, "operand %d is loaded, but is no input of the job", operand);
        operand = PTX_ROW_INPUT;
    }
    if (!row->is_staged)
        ptx_walk_stage_in(k);
    row->is_staged = true;
    tile->count = k->v->slots * k->v->along;
    for (int slot = 0; slot < k->v->slots && k->v->operands[operand].route >= ROUTE_DIRECT; slot++)
        ptx_walk_load(k, operand, 0, slot, &fill, PTX_ALWAYS);
    for (int i = 0; i < tile->count; i++)
        tile->at[i] = ptx_walk_read(k, operand, 0, i, &fill, PTX_ALWAYS);
}

bool ptx_row_is_cramped(const ptx_row *row)
{
    (void)row;
    return false;
}

void ptx_row_unpack_again(ptx_row *row, ptx_value after, ptx_tile *tile)
{
    (void)after;
    ptx_row_load(row, PTX_ROW_INPUT, -INFINITY, tile);
}

void ptx_row_hide(const ptx_row *row, ptx_tile *tile, double value)
{
    for (int i = 0; i < tile->count; i++)
        tile->at[i] = ptx_select(ptx_walk_is_live(row->k, 0, i), tile->at[i], value);
}

void ptx_row_map_live(const ptx_row *row, ptx_tile *tile, ptx_element_fn *map, const void *context)
{
    for (int i = 0; i < tile->count; i++) {
        ptx_value mapped = map(tile->at[i], context);
        tile->at[i] = ptx_select(ptx_walk_is_live(row->k, 0, i), mapped, tile->at[i]);
    }
}

ptx_value ptx_row_value(const ptx_row *row, int operand)
{
    return ptx_load_element(ptx_global(row->k->rows[0].addresses[operand]),
                            row->k->v->operands[operand].dtype, row->k->rows[0].exists, 0);
}

void ptx_row_store_value(const ptx_row *row, int operand, ptx_value value)
{
    if (!ptx_row_has(row, operand))
        return;
    if (!row->k->v->operands[operand].is_output)
        ptx_mistake(row->k->w,
                    "operand %d is stored as one value a row, but is not in the job's per_row; a "
                    "second full-size output needs <ptxrt/sdk/formula.h>",
                    operand);
    if (walk_writes_results(row->k))
        ptx_walk_store_row_value(row->k, operand, 0, value);
}

ptx_state ptx_row_merge(ptx_row *row, ptx_state state, ptx_state identity, ptx_merger merger)
{
    row->merges++;
    return ptx_walk_exchange(row->k, 0, 0, state, identity, merger);
}

ptx_value ptx_row_fold(ptx_row *row, const ptx_tile *tile, ptx_fold_fn *fold, double identity)
{
    ptx_value value = ptx_lanes_fold(&row->k->team, ptx_tile_fold(tile, fold), fold);
    ptx_state empty = {1, {ptx_constant(row->k->w, value.type, identity)}};

    return ptx_row_merge(row, (ptx_state){1, {value}}, empty, ptx_merger_of(&fold)).at[0];
}

static ptx_value overridden(const walk *k, int element, ptx_value value,
                            const ptx_row_override *override)
{
    ptx_value begin =
        k->rows[0].begin.writer ? ptx_max(k->rows[0].begin, 0) : ptx_constant(k->w, PTX_S64, 0);
    ptx_value is_first =
        ptx_eq(ptx_sub(ptx_walk_in_piece(k, begin), k->column), ptx_walk_offset(k, element));
    ptx_value other = ptx_select(is_first, override->first_live, override->other_live);

    other = ptx_select(ptx_walk_is_live(k, 0, element), other, override->hidden);
    return ptx_select(override->when, other, value);
}

void ptx_row_store(ptx_row *row, const ptx_tile *tile, const ptx_row_override *override)
{
    const walk *k = row->k;
    ptx_tile results = *tile;

    if (!walk_writes_elements(k) || !ptx_row_has(row, PTX_ROW_OUTPUT))
        return;
    for (int i = 0; override && i < results.count; i++)
        results.at[i] = overridden(k, i, results.at[i], override);
    for (int slot = 0; slot < k->v->slots; slot++)
        ptx_walk_store(k, PTX_ROW_OUTPUT, 0, slot, &results.at[slot * k->v->along]);
}
