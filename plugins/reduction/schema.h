/* The order of the operands and attributes, for all that reads a call. */
#ifndef REDUCTION_SCHEMA_H
#define REDUCTION_SCHEMA_H

#include "variant.h"

/* The operands are X and Y. Arg reductions stop before OUT_DTYPE, and only reduce_var goes on to
 * CORRECTION. */
enum { AXIS, KEEPDIMS, BLOCK_SIZE, TILING, OUT_DTYPE, CORRECTION, ATTRIBUTES };

/* The items of `tiling`. */
enum { TILING_THREADS, TILING_LOADS, TILING_PARTS, TILING_BLOCKS, TILING_ITEMS };

/* Bit i is set if axis i goes. The axes must have passed validate(). */
static inline uint32_t reduced_axes(const ptxrt_call *call)
{
    const ptxrt_attribute *axis = ptxrt_call_attribute(call, AXIS);
    uint32_t rank = ptxrt_call_operand(call, X)->rank;
    uint32_t axes = axis->present ? 0 : (1u << rank) - 1;

    for (uint32_t i = 0; rank && i < axis->count; i++)
        axes |= 1u << (axis->items[i] < 0 ? axis->items[i] + rank : axis->items[i]);
    return axes;
}

ptxrt_status reduction_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                     const ptxrt_limits *limits, ptxrt_host *host);

#endif
