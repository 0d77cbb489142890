#include "row.h"

static void store_all(const ptx_row *row, int which, const ptx_value *values, ptx_value guard)
{
    const row_variant *variant = row->variant;
    ptx_place start = ptx_row_start(row, PTX_ROW_OUTPUT, which), run = start;

    for (const row_slot *slot = row->slots; slot < row->slots + row->slot_count; slot++) {
        int width = row_moves_across(row, PTX_ROW_OUTPUT) ? variant->across : slot->width;
        ptx_packed packed = ptx_pack(variant->dtypes[PTX_ROW_OUTPUT], values, width);

        if (slot->distance == 0)
            run = ptx_row_column(row, PTX_ROW_OUTPUT, start, row->runs[slot->run].column);
        ptx_place place = ptx_row_further(row, PTX_ROW_OUTPUT, run, slot->distance);
        ptx_store_packed(place, &packed, ptx_and(slot->is_inside, guard));
        values += width;
    }
}

/* A short loop, so that rare rows cost the others neither registers nor compile time. */
static void store_exception(const ptx_row *row, int which)
{
    const struct row_exception *exception = &row->exceptions[which];
    const ptx_row_override *override = &exception->override;
    const row_variant *variant = row->variant;
    int team = variant->members * variant->blocks;
    ptx_value first = ptx_convert(row->team.rank, row->column_type), bound = row->columns;

    if (variant->phase != ROW_WHOLE) {
        int part_columns = team * variant->slots * variant->along;
        ptx_value offset = ptx_convert(ptx_mul(row->part, part_columns), PTX_S64);
        ptx_value last_part = ptx_sub(ptx_arg(row->w, row_arguments, parts.value), 1);
        ptx_value part_end = ptx_min(ptx_add(offset, part_columns), bound);
        bound = ptx_select(ptx_eq(row->part, last_part), bound, part_end);
        first = ptx_add(first, offset);
    }
    ptx_place start = ptx_row_start(row, PTX_ROW_OUTPUT, which);
    PTX_FOR (column, first, bound, team) {
        ptx_value value = ptx_select(ptx_eq(column, exception->begin), override->first_live,
                                     override->other_live);
        ptx_value has_begun = ptx_ge(column, exception->begin);
        value =
            ptx_select(ptx_and(has_begun, ptx_lt(column, exception->end)), value, override->hidden);
        ptx_store_element(ptx_row_column(row, PTX_ROW_OUTPUT, start, column),
                          variant->dtypes[PTX_ROW_OUTPUT], value, PTX_ALWAYS);
    }
}

/* A vector holds several rows, so an exception overwrites its row afterwards. The loop gives each
 * thread the columns that it has just stored. */
static void store_across(ptx_row *row, const ptx_tile *tile, bool has_exceptions)
{
    int rows = row->variant->across;
    ptx_tile *held = &row->held[PTX_ROW_OUTPUT];

    for (int i = 0; i < row->slot_count; i++)
        held->at[i * rows + row->current] = tile->at[i];
    if (row->current + 1 < rows)
        return;
    store_all(row, 0, held->at, PTX_ALWAYS);
    for (int which = 0; has_exceptions && which < rows; which++)
        PTX_IF (row->exceptions[which].override.when)
            store_exception(row, which);
}

void ptx_row_store(ptx_row *row, const ptx_tile *tile, const ptx_row_override *override)
{
    if (!row_writes_results(row) || !ptx_row_has(row, PTX_ROW_OUTPUT))
        return;
    if (override)
        row->exceptions[row->current] = (struct row_exception){*override, row->begin, row->end};
    if (row_moves_across(row, PTX_ROW_OUTPUT)) {
        store_across(row, tile, override != NULL);
    } else if (override) {
        /* Behind a branch, all results would have to be ready before the first store. */
        store_all(row, row->current, tile->at, ptx_not(override->when));
        ptx_comment(row->w, "Write an exceptional row outright");
        PTX_IF (override->when)
            store_exception(row, row->current);
    } else {
        store_all(row, row->current, tile->at, PTX_ALWAYS);
    }
}

void ptx_row_store_value(const ptx_row *row, int operand, ptx_value value)
{
    if (!row_writes_results(row) || !ptx_row_has(row, operand))
        return;
    ptx_value leads = ptx_and(row->exists, ptx_eq(row->team.rank, 0));
    if (row->variant->phase != ROW_WHOLE)
        leads = ptx_and(leads, ptx_eq(row->part, 0));
    ptx_store_element(ptx_row_start(row, operand, row->current), row->variant->dtypes[operand],
                      value, leads);
}
