/* Where a thread's row lies, and which of its columns are the thread's. Member m of a team of T
 * takes vectors m, m + T, m + 2T and so on, so that each load of a warp is contiguous. */
#include "row.h"

#include <ptxrt/sdk/launch.h>

bool ptx_row_has(const ptx_row *row, int operand)
{
    return operand >= 0 && operand < PTX_ROW_OPERANDS &&
           row->variant->access[operand] != ROW_ABSENT;
}

ptx_type ptx_row_type(const ptx_row *row)
{
    return ptx_compute_type(row->variant->dtypes[PTX_ROW_INPUT]);
}

const ptx_team *ptx_row_team(const ptx_row *row)
{
    return &row->team;
}

ptx_value ptx_row_columns(const ptx_row *row)
{
    return ptx_arg(row->w, row_arguments, columns);
}

ptx_value ptx_row_number(const ptx_row *row)
{
    return ptx_add(row->first_number, row->current);
}

static ptx_value operand_argument(const ptx_row *row, size_t array, int operand)
{
    return ptx_arg_at(row->w, PTX_U64, array + operand * sizeof(uint64_t));
}

void ptx_row_enter(ptx_row *row, ptx_value number)
{
    const row_variant *variant = row->variant;
    ptx_value addresses[PTX_ROW_OPERANDS];

    row->first_number = number;
    row->exists = PTX_ALWAYS;
    /* Threads past the last row stay, for the shuffles and barriers. */
    if (variant->threads > variant->members)
        row->exists = ptx_lt(number, ptx_arg(row->w, row_arguments, rows));
    row->columns = ptx_select(row->exists, ptx_convert(ptx_row_columns(row), row->column_type), 0);

    for (int i = 0; i < PTX_ROW_OPERANDS; i++)
        addresses[i] = operand_argument(row, offsetof(row_arguments, addresses), i);
    ptx_locate(number, offsetof(row_arguments, dimensions), variant->dimensions, addresses,
               PTX_ROW_OPERANDS);
    for (int i = 0; i < PTX_ROW_OPERANDS; i++)
        row->starts[i] = ptx_global(addresses[i]);
}

ptx_place ptx_row_start(const ptx_row *row, int operand, int which)
{
    size_t strides = offsetof(row_arguments, dimensions) + offsetof(ptx_dimension, strides);
    ptx_place place = row->starts[operand];

    if (which)
        place.address = ptx_fma(operand_argument(row, strides, operand), which, place.address);
    return place;
}

static bool has_adjacent_columns(const ptx_row *row, int operand)
{
    return row->variant->across == 1 && row->variant->access[operand] != ROW_STRIDED;
}

ptx_place ptx_row_column(const ptx_row *row, int operand, ptx_place place, ptx_value column)
{
    if (has_adjacent_columns(row, operand))
        return ptx_step(place, column, row_element_bytes(row->variant, operand));

    ptx_value stride = operand_argument(row, offsetof(row_arguments, column_strides), operand);
    place.address = ptx_fma(stride, ptx_convert(column, PTX_U64), place.address);
    return place;
}

ptx_place ptx_row_further(const ptx_row *row, int operand, ptx_place place, int columns)
{
    if (has_adjacent_columns(row, operand))
        return ptx_skip(place, columns * row_element_bytes(row->variant, operand));
    return ptx_row_column(row, operand, place, ptx_constant(row->w, PTX_U64, columns));
}

static ptx_value distance_to(ptx_value bound, ptx_value column)
{
    const int far = 1 << 30; /* beyond any run, and within s32 */
    ptx_value distance = ptx_sub(bound, column);

    if (distance.type == PTX_S64)
        distance = ptx_max(ptx_min(distance, far), -far);
    return ptx_convert(distance, PTX_S32);
}

static void add_run(ptx_row *row, ptx_value column, ptx_value bound, int slots, int width)
{
    int pitch = row->variant->members * row->variant->blocks * width;
    ptx_value room = distance_to(bound, column);

    for (int i = 0; i < slots; i++)
        row->slots[row->slot_count++] =
            (row_slot){row->run_count, i * pitch, width, ptx_gt(room, i * pitch)};
    row->runs[row->run_count++] = (row_run){.column = column, .room = room};
}

/* The columns before the first aligned vector. */
static ptx_value measure_head(const ptx_row *row, int padding)
{
    int anchor = row_anchor(row->variant);
    int element = row_element_bytes(row->variant, anchor);
    ptx_value address = ptx_convert(row->starts[anchor].address, PTX_U32);
    ptx_value bytes = ptx_and(ptx_sub(0, address), row->variant->along * element - 1);
    ptx_value head = ptx_add(ptx_shr(bytes, ptx_log2_up(element)), padding);

    return ptx_min(ptx_convert(head, row->column_type), row->columns);
}

/* Head and tail are numbered as one list, which the first part's members share. */
static void deal_ends(ptx_row *row, ptx_value rank, ptx_value head, ptx_value body)
{
    const row_variant *variant = row->variant;
    ptx_value bound = row->columns;

    if (variant->phase != ROW_WHOLE)
        bound = ptx_select(ptx_eq(row->part, 0), bound, 0);
    for (int i = 0; i < row_end_slots(variant); i++) {
        ptx_value place = ptx_add(rank, i * variant->members * variant->blocks);
        ptx_value in_tail = ptx_add(place, body);
        add_run(row, ptx_select(ptx_lt(place, head), place, in_tail), bound, 1, 1);
    }
}

void ptx_row_deal(ptx_row *row)
{
    const row_variant *variant = row->variant;
    int width = variant->along, padding = variant->ends == ROW_ENDS_PADDED ? width : 0;
    ptx_value rank = ptx_convert(row->team.rank, row->column_type);
    ptx_value vector =
        ptx_fma(ptx_convert(row->part, row->column_type), variant->members * variant->slots, rank);

    row->run_count = row->slot_count = 0;
    if (variant->ends == ROW_ENDS_NONE) {
        add_run(row, ptx_mul(vector, width), row->columns, variant->slots, width);
        return;
    }
    ptx_value head = measure_head(row, padding);
    ptx_value body = ptx_and(ptx_sub(row->columns, head), -width);
    if (padding)
        body = ptx_max(ptx_sub(body, padding), 0);
    ptx_value tail_start = ptx_add(head, body);
    add_run(row, ptx_fma(vector, width, head), tail_start, variant->slots, width);
    deal_ends(row, rank, head, body);
}

void ptx_row_limit(ptx_row *row, ptx_value begin, ptx_value end)
{
    ptx_value columns = ptx_row_columns(row);
    bool starts_at_zero = ptx_same(begin, ptx_constant(row->w, PTX_S64, 0));

    if (!starts_at_zero)
        begin = ptx_min(ptx_max(begin, 0), columns);
    end = ptx_min(ptx_max(end, begin), columns);
    row->begin = ptx_convert(begin, row->column_type);
    row->end = ptx_convert(end, row->column_type);
    for (row_run *run = row->runs; run < row->runs + row->run_count; run++) {
        run->live_from = starts_at_zero ? PTX_ALWAYS : distance_to(row->begin, run->column);
        run->live_to = ptx_min(distance_to(row->end, run->column), run->room);
    }
}
