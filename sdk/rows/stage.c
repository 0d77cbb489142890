/* Narrow rows that no vector divides. A block's rows are one aligned stretch of memory, so it moves
 * them as flat vectors, and its teams work on them in shared memory. */
#include "row.h"

#include <ptxrt/sdk/launch.h>

enum { MOST_VECTORS = 8 }; /* of one thread: 16 elements of f64 */

static void copy(const ptx_row *row, int operand, ptx_place to, ptx_place from, ptx_value elements)
{
    const row_variant *variant = row->variant;
    uint32_t dtype = variant->dtypes[operand];
    int width = ptx_vector_elements(dtype), pitch = variant->threads * PTX_VECTOR_BYTES;
    int count = (int)ptx_divide_up(variant->rounds * variant->slots, width);
    ptx_value thread = ptx_special(row->w, "tid.x");
    ptx_value whole = ptx_shr(elements, ptx_log2_up(width));
    ptx_value room = ptx_convert(ptx_sub(whole, thread), PTX_S32);
    ptx_place source = ptx_step(from, thread, PTX_VECTOR_BYTES);
    ptx_place target = ptx_step(to, thread, PTX_VECTOR_BYTES);
    ptx_packed vectors[MOST_VECTORS];
    ptx_value is_inside[MOST_VECTORS];

    if (count > MOST_VECTORS) {
        ptx_mistake(row->w, "a thread cannot stage %d vectors", count);
        return;
    }
    for (int i = 0; i < count; i++) {
        is_inside[i] = ptx_gt(room, i * variant->threads);
        vectors[i] = ptx_load_packed(ptx_skip(source, i * pitch), dtype, width, is_inside[i], 0);
    }
    for (int i = 0; i < count; i++)
        ptx_store_packed(ptx_skip(target, i * pitch), &vectors[i], is_inside[i]);

    /* Only the last block can end inside a vector. */
    ptx_value last = ptx_fma(whole, width, thread);
    PTX_IF (ptx_lt(last, elements)) {
        int bytes = row_element_bytes(variant, operand);
        ptx_packed element = ptx_load_packed(ptx_step(from, last, bytes), dtype, 1, PTX_ALWAYS, 0);
        ptx_store_packed(ptx_step(to, last, bytes), &element, PTX_ALWAYS);
    }
}

void ptx_rows_stage(ptx_row *row, ptx_row_algorithm *algorithm)
{
    ptx_writer *w = row->w;
    const row_variant *variant = row->variant;
    int teams = variant->threads / variant->members, block_rows = teams * variant->rounds;
    ptx_value first = ptx_mul(ptx_convert(ptx_special(w, "ctaid.x"), PTX_U64), block_rows);
    ptx_value rows = ptx_min(ptx_sub(ptx_arg(w, row_arguments, rows), first), block_rows);
    ptx_value columns = ptx_convert(ptx_row_columns(row), PTX_U32);
    ptx_value elements = ptx_mul(ptx_convert(rows, PTX_U32), columns);
    ptx_place stages[PTX_ROW_OPERANDS] = {0};

    ptx_comment(w, "Copy the block's rows to shared memory");
    ptx_row_enter(row, first);
    ptx_place output = row->starts[PTX_ROW_OUTPUT];
    for (int i = 0; i < PTX_ROW_OPERANDS; i++) {
        if (variant->access[i] != ROW_STAGED)
            continue;
        stages[i] = ptx_shared(w, variant->threads * variant->rounds * variant->slots *
                                      row_element_bytes(variant, i));
        if (i != PTX_ROW_OUTPUT)
            copy(row, i, stages[i], ptx_streamed(row->starts[i].address), elements);
    }
    ptx_barrier(w);

    PTX_FOR (local, row->team.index, block_rows, teams) {
        ptx_row_enter(row, ptx_add(first, ptx_convert(local, PTX_U64)));
        ptx_value offset = ptx_mul(local, columns);
        for (int i = 0; i < PTX_ROW_OPERANDS; i++)
            if (variant->access[i] == ROW_STAGED)
                row->starts[i] = ptx_step(stages[i], offset, row_element_bytes(variant, i));
        ptx_row_run(row, algorithm);
    }

    if (variant->access[PTX_ROW_OUTPUT] == ROW_STAGED) {
        ptx_comment(w, "Copy the results out");
        ptx_barrier(w);
        copy(row, PTX_ROW_OUTPUT, output, stages[PTX_ROW_OUTPUT], elements);
    }
}
