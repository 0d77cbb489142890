#include "row.h"

/* Whether any of `width` columns, this far into the slot, is live. */
static ptx_value is_live(const ptx_row *row, const row_slot *slot, int first, int width)
{
    const row_run *run = &row->runs[slot->run];

    if (!run->live_to.writer)
        return slot->is_inside;
    ptx_value live = ptx_gt(run->live_to, slot->distance + first);
    if (run->live_from.writer)
        live = ptx_and(live, ptx_lt(run->live_from, slot->distance + first + width));
    return live;
}

void ptx_row_hide(const ptx_row *row, ptx_tile *tile, double value)
{
    ptx_value *element = tile->at;

    for (const row_slot *slot = row->slots; slot < row->slots + row->slot_count; slot++)
        for (int i = 0; i < slot->width; i++, element++)
            *element = ptx_select(is_live(row, slot, i, 1), *element, value);
}

void ptx_row_map_live(const ptx_row *row, ptx_tile *tile, ptx_element_fn *map, const void *context)
{
    ptx_value *element = tile->at;

    for (const row_slot *slot = row->slots; slot < row->slots + row->slot_count; slot++) {
        bool may_jump = row->runs[slot->run].live_to.writer && slot->width > 1;

        for (int i = 0; i < slot->width; i++)
            element[i] = may_jump ? ptx_variable(element[i]) : map(element[i], context);
        if (may_jump)
            PTX_IF (is_live(row, slot, 0, slot->width))
                for (int i = 0; i < slot->width; i++)
                    ptx_set(element[i], map(element[i], context));
        element += slot->width;
    }
}

/* The input is read once, and neighbouring threads use all of each sector. Other operands are often
 * broadcast, and gain from the L1. */
static bool is_streamed(const ptx_row *row, int operand, int width)
{
    return operand == PTX_ROW_INPUT && width > 1 &&
           row->variant->members * row->variant->spread > 1;
}

/* Gives the number of loads. */
static int issue(const ptx_row *row, int operand, const row_slot *slot, ptx_place run, double fill,
                 ptx_packed *loads)
{
    uint32_t dtype = row->variant->dtypes[operand];
    row_access access = row->variant->access[operand];
    bool across = row_moves_across(row, operand);
    int width = across ? row->variant->across : slot->width;
    ptx_value guard = across ? slot->is_inside : is_live(row, slot, 0, slot->width);

    if (access == ROW_STRIDED) {
        for (int i = 0; i < width; i++)
            loads[i] = ptx_load_packed(ptx_row_further(row, operand, run, slot->distance + i),
                                       dtype, 1, guard, fill);
        return width;
    }
    ptx_place place = ptx_row_further(row, operand, run, slot->distance);
    if (is_streamed(row, operand, width))
        place.space = PTX_STREAMED;
    *loads = (access == ROW_SKEWED ? ptx_load_skewed : ptx_load_packed)(place, dtype, width, guard,
                                                                        fill);
    return 1;
}

static int issue_all(const ptx_row *row, int operand, double fill, ptx_packed *loads)
{
    ptx_place start = ptx_row_start(row, operand, row->current), run = start;
    int count = 0;

    for (const row_slot *slot = row->slots; slot < row->slots + row->slot_count; slot++) {
        if (slot->distance == 0)
            run = ptx_row_column(row, operand, start, row->runs[slot->run].column);
        count += issue(row, operand, slot, run, fill, loads + count);
    }
    return count;
}

static void unpack_all(const ptx_row *row, const ptx_packed *loads, int count, ptx_tile *tile)
{
    tile->count = 0;
    for (int i = 0; i < count; i++) {
        ptx_unpack(&loads[i], tile->at + tile->count);
        tile->count += loads[i].count;
    }
    for (int i = 0; i < tile->count; i++)
        tile->at[i] = ptx_convert(tile->at[i], ptx_row_type(row));
}

static void load_all(const ptx_row *row, int operand, double fill, ptx_tile *tile)
{
    ptx_packed loads[PTX_TILE_ELEMENTS];

    unpack_all(row, loads, issue_all(row, operand, fill, loads), tile);
}

/* ptxas would keep the first unpacking's results, or make the next ones early, unless the words
 * seem to change with `after`. */
void ptx_row_unpack_again(ptx_row *row, ptx_value after, ptx_tile *tile)
{
    ptx_packed *loads = row->packed_input;
    ptx_value zero = ptx_and(ptx_arg(row->w, row_arguments, zero), ptx_reinterpret(after, PTX_U32));

    if (!loads[0].count)
        ptx_mistake(row->w, "only a cramped row that was loaded can be unpacked again");
    for (int i = 0; i < row->slot_count; i++)
        for (int j = 0; j < loads[i].word_count; j++)
            loads[i].words[j] = ptx_xor(loads[i].words[j], zero);
    unpack_all(row, loads, row->slot_count, tile);
}

void ptx_row_load(ptx_row *row, int operand, double fill, ptx_tile *tile)
{
    if (!ptx_row_has(row, operand) || row->variant->access[operand] == ROW_SINGLE) {
        ptx_mistake(row->w, "operand %d has no row to load", operand);
        operand = PTX_ROW_INPUT;
    }
    if (row->variant->is_cramped) {
        unpack_all(row, row->packed_input, issue_all(row, operand, fill, row->packed_input), tile);
        return;
    }
    if (!row_moves_across(row, operand)) {
        load_all(row, operand, fill, tile);
        return;
    }
    if (row->current == 0)
        load_all(row, operand, fill, &row->held[operand]);
    tile->count = row->slot_count;
    for (int i = 0; i < tile->count; i++)
        tile->at[i] = row->held[operand].at[i * row->variant->across + row->current];
}

ptx_value ptx_row_value(const ptx_row *row, int operand)
{
    if (!ptx_row_has(row, operand)) {
        ptx_mistake(row->w, "operand %d is absent", operand);
        operand = PTX_ROW_INPUT;
    }
    return ptx_load_element(ptx_row_start(row, operand, row->current),
                            row->variant->dtypes[operand], row->exists, 0);
}
