/* A launch as it is being chosen. */
#ifndef REDUCTION_PLAN_H
#define REDUCTION_PLAN_H

#include "schema.h"

typedef struct plan {
    const ptxrt_limits *limits;
    uint32_t element_bytes;
    uint32_t block_size;           /* forced, or 0 */
    uint32_t tiling[TILING_ITEMS]; /* each forced, or 0 */
    uint64_t tasks_per_block;
    variant variant;
    arguments arguments;
} plan;

static inline uint64_t parts_of(const plan *p)
{
    return p->arguments.slices.value * p->arguments.groups;
}

/* Given the dimensions, these complete the variant and its arguments: for the launch that reads x,
 * which fails only for a forced tiling, and for each that merges the parts of the one before. */
ptxrt_status choose_layout(plan *p, ptxrt_host *host);
void choose_merge(plan *p);

#endif
