/* A row kernel's outline. A block's teams take consecutive rows; where rows are split, consecutive
 * blocks take the parts of the same rows. */
#include "row.h"

#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>
#include <stdlib.h>
#include <string.h>

const uint8_t *ptx_rows_options(const void *key, uint32_t key_bytes)
{
    return key_bytes == sizeof(row_variant) ? (const uint8_t *)key + offsetof(row_variant, options)
                                            : NULL;
}

static bool is_sound(const row_variant *variant)
{
    return ptx_is_power_of_two(variant->threads) && ptx_is_power_of_two(variant->members) &&
           ptx_is_power_of_two(variant->blocks) &&
           ptx_is_power_of_two(variant->along * variant->across) &&
           variant->along * variant->across <= PTX_PACKED_ELEMENTS && variant->slots > 0 &&
           variant->ends <= ROW_ENDS_PADDED && variant->phase <= ROW_FINISH &&
           variant->dimensions > 0 && variant->dimensions < PTXRT_MAX_RANK &&
           variant->slots + row_end_slots(variant) <= ROW_MOST_SLOTS &&
           (variant->slots * variant->along + row_end_slots(variant)) * variant->across <=
               PTX_TILE_ELEMENTS;
}

void ptx_row_run(ptx_row *row, ptx_row_algorithm *algorithm)
{
    ptx_row_deal(row);
    for (row->current = 0; row->current < row->variant->across; row->current++) {
        row->merges = 0;
        row->begin = ptx_constant(row->w, row->column_type, 0);
        row->end = row->columns;
        algorithm(row->w, row, row->variant->options);
        if (row->merges != 1)
            ptx_mistake(row->w, "a row algorithm must merge or fold once, not %d times",
                        row->merges);
    }
}

static ptx_value find_first_row(ptx_row *row)
{
    const row_variant *variant = row->variant;
    ptx_value block = ptx_special(row->w, "ctaid.x");

    /* The parts that the first pass read last are the likeliest to be in the L2. */
    if (variant->phase == ROW_FINISH)
        block = ptx_sub(ptx_sub(ptx_special(row->w, "nctaid.x"), 1), block);
    ptx_value group = ptx_convert(ptx_shr(block, ptx_log2_up(variant->blocks)), PTX_U64);
    if (variant->phase != ROW_WHOLE) {
        ptx_division split = ptx_divide(group, offsetof(row_arguments, parts));
        group = split.quotient;
        row->part = split.remainder;
    }
    ptx_value index = ptx_convert(row->team.index, PTX_U64);
    return ptx_mul(ptx_fma(group, variant->threads / variant->members, index), variant->across);
}

ptxrt_status ptx_rows_emit(const char *name, ptx_row_algorithm *algorithm, const void *key,
                           uint32_t key_bytes, const ptxrt_target *target, ptxrt_host *host)
{
    row_variant variant = {0};
    ptx_writer w;

    if (key_bytes == sizeof variant)
        memcpy(&variant, key, sizeof variant);
    if (!is_sound(&variant))
        return ptx_refuse(host, PTXRT_INVALID, "the key is not one of a row kernel");
    ptx_row *row = calloc(1, sizeof *row);
    if (!row)
        return ptx_refuse(host, PTXRT_NO_MEMORY, "out of memory");

    ptx_begin(&w, target,
              (ptx_kernel){name, row_argument_bytes(&variant), variant.threads,
                           ptx_rows_least_blocks(&variant)});
    ptx_comment(&w, "Find this thread's row");
    row->w = &w;
    row->variant = &variant;
    row->column_type = variant.phase == ROW_WHOLE ? PTX_S32 : PTX_S64;
    row->part = ptx_constant(&w, PTX_U64, 0);
    row->team = ptx_team_of(
        &w, (ptx_team_shape){variant.threads, variant.members, variant.spread, variant.blocks});
    if (variant.rounds) {
        ptx_rows_stage(row, algorithm);
    } else {
        ptx_row_enter(row, find_first_row(row));
        ptx_row_run(row, algorithm);
    }
    free(row);
    return ptx_finish(&w, host);
}
