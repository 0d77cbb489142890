/* How many blocks ptxas is asked to fit on a multiprocessor. Unasked, it spills a few registers, or
 * delays loads, to fit one more. */
#include "row.h"
#include "tuning.h"

#include <ptxrt/sdk/launch.h>

static int tile_registers(const row_variant *variant)
{
    int elements = (variant->slots * variant->along + row_end_slots(variant)) * variant->across;
    int copies = variant->is_heavy || variant->ends == ROW_ENDS_PADDED ? 2 : 1;

    if (variant->is_cramped)
        return elements / 2;
    return elements * copies * (row_element_bytes(variant, PTX_ROW_INPUT) == 8 ? 2 : 1);
}

static int spare_registers(const row_variant *variant)
{
    int spare = PLAIN_REGISTERS, extras = variant->has_extras ? 2 : 0;

    if (variant->ends != ROW_ENDS_NONE)
        spare += RAGGED_REGISTERS;
    if (variant->phase != ROW_WHOLE)
        extras += 2;
    for (int i = 0; i < PTX_ROW_OPERANDS; i++) {
        if (variant->access[i] == ROW_ABSENT)
            continue;
        extras += i > PTX_ROW_OUTPUT || variant->dtypes[i] != variant->dtypes[PTX_ROW_INPUT];
        extras += variant->access[i] == ROW_STRIDED;
        extras += variant->dtypes[i] == PTXRT_F64 && variant->dtypes[PTX_ROW_INPUT] != PTXRT_F64;
    }
    /* Each of the thread's rows has its own maximum, sum and operands. */
    extras += variant->across / 4;
    spare += EXTRA_REGISTERS * extras * (variant->across > 1 ? 2 : 1);
    return row_element_bytes(variant, PTX_ROW_INPUT) == 8 ? 3 * spare / 2 + EXTRA_REGISTERS : spare;
}

bool ptx_row_is_cramped(const ptx_row *row)
{
    return row->variant->is_cramped;
}

uint32_t ptx_rows_least_blocks(const row_variant *variant)
{
    uint64_t needed =
        ptx_most(tile_registers(variant) + spare_registers(variant), LEAST_REGISTER_BUDGET);
    uint64_t threads = ptx_most(variant->threads, LEAST_BLOCK_THREADS);

    /* The hardware deals registers in eights. */
    return (uint32_t)ptx_most(1, MULTIPROCESSOR_REGISTERS / (threads * ((needed + 7) & -8)));
}
