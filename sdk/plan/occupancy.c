/* What a tiling will take of a multiprocessor, before any of its kernel is written. */
#include "plan.h"
#include "tuning.h"

#include <ptxrt/sdk/warp.h>

enum { RESERVED_SHARED_BYTES = 1024 };

/* Those that hold a thread's global loads, which all go out before the first is used. */
static uint32_t loaded_registers(const job_plan *plan)
{
    const job_variant *v = &plan->variant;
    uint32_t loaded = 0;

    FOR_EACH_BIT (i, plan->streams & plan->inputs) {
        operand_variant o = v->operands[i];
        if (o.route <= ROUTE_CONTIGUOUS &&
            (v->loads_first || !(v->reloads || (v->folds && o.is_constant))))
            loaded += (o.is_constant ? 1 : v->rounds) * v->slots * v->width *
                      (o.is_vector || plan->bytes[i] > 4 ? plan->bytes[i] : 4) / 4;
    }
    return loaded;
}

/* The weights are fitted to ptxas 13 on the calls that bench/inspect lists. It frees loaded words
 * as it unpacks them, and works on several elements at once where registers allow. */
uint32_t ptx_plan_registers(const job_plan *plan)
{
    const job_variant *v = &plan->variant;
    uint32_t elements = v->slots * v->width, loaded = loaded_registers(plan), registers;
    uint32_t working = plan->formula->temporary_registers, trip = v->trip_slots * v->width;

    if (plan->totals)
        registers = 20 + 2 * working + loaded + 3 * elements / 4 +
                    (elements << v->is_f64) * __builtin_popcount(plan->totals);
    else if (plan->is_streamed)
        registers = 16 + 4 * (working + plan->formula->state_registers) + 4 * loaded / 5 +
                    (v->loops ? 17 * (uint32_t)ptx_least(plan->stages, 2)
                     : loaded ? 0
                              : 2 * v->rounds);
    else if (v->reloads)
        registers = (trip ? 28 + trip * (working + 3) / 8 : 44 + 4 * working) + loaded;
    else if (v->folds)
        registers = 22 + working + (loaded ? loaded / 8 : elements / 8) +
                    4 * (uint32_t)ptx_most(elements * plan->held_registers, loaded) / 5;
    else
        registers = (loaded ? 34 : 20) + 7 * working / 2 + 3 * loaded / 5;
    return (uint32_t)ptx_least(registers, UINT8_MAX);
}

uint64_t ptx_plan_shared_bytes(const job_plan *plan)
{
    const job_variant *v = &plan->variant;
    uint64_t lanes = ptx_least(v->row_threads, ptx_shift_up(PTX_WARP, v->thread_stride));
    uint64_t warps = (uint64_t)v->row_threads * v->blocks / lanes;

    return plan->shared_bytes +
           (warps > 1 ? warps * job_tile_rows(v) * plan->formula->state_bytes + 256 : 0);
}

uint64_t ptx_plan_resident_blocks(const job_plan *plan, uint32_t registers)
{
    const ptxrt_limits *limits = plan->limits;
    uint64_t threads = ptx_least(limits->threads_per_multiprocessor,
                                 MULTIPROCESSOR_REGISTERS / ((registers + 7) & -8));

    return ptx_least(threads / plan->variant.threads,
                     limits->shared_bytes_per_multiprocessor /
                         (ptx_plan_shared_bytes(plan) + RESERVED_SHARED_BYTES));
}
