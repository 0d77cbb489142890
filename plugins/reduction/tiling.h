/* What the layouts' planners share. */
#ifndef REDUCTION_TILING_H
#define REDUCTION_TILING_H

#include "plan.h"
#include "tuning.h"

/* Cuts each task into about that many parts, given the trips that one run takes. */
void set_parts(plan *p, uint64_t tasks, uint64_t parts, uint64_t run_trips);
/* Also chooses how many. `threads` is what all the tasks take before any is cut,
 * and p->tasks_per_block must be set. */
void split(plan *p, uint64_t tasks, uint64_t threads, uint64_t run_trips);

ptxrt_status plan_vector_rows(plan *p, bool is_ragged, ptxrt_host *host);
ptxrt_status plan_scalar_rows(plan *p, ptxrt_host *host);
/* These two give false for a call that their layouts cannot serve. */
bool plan_slabs(plan *p, uint64_t inner, uint64_t longest_bytes);
bool plan_columns(plan *p);

/* The least power of two that is not below the value, within bounds. */
static inline uint32_t power_between(uint64_t value, uint32_t low, uint32_t high)
{
    return (uint32_t)ptx_most(UINT64_C(1) << ptx_log2_up(ptx_least(value, high)), low);
}

static inline uint32_t forced_or(uint32_t forced, uint32_t automatic)
{
    return forced ? forced : automatic;
}

static inline uint64_t resident_threads(const plan *p)
{
    return (uint64_t)p->limits->multiprocessors * p->limits->threads_per_multiprocessor;
}

static inline const ptx_dimension *run_of(const plan *p)
{
    return &p->arguments.dimensions[p->variant.kept_rank];
}

/* The bits of one operand's strides over dimensions `from` up to `to`: the low ones tell their
 * alignment. */
static inline uint64_t stride_bits(const plan *p, int operand, int from, int to)
{
    uint64_t bits = 0;

    for (int i = from; i < to; i++)
        bits |= (uint64_t)p->arguments.dimensions[i].strides[operand];
    return bits;
}

static inline uint64_t segment_bits(const plan *p)
{
    int first = p->variant.kept_rank + 1;

    return stride_bits(p, X, first, first + p->variant.segment_rank);
}

static inline void start_variant(plan *p, int layout, uint32_t threads)
{
    const variant *old = &p->variant;

    p->variant = (variant){.threads = (uint16_t)forced_or(p->block_size, threads),
                           .members = 1,
                           .op = old->op,
                           .layout = (uint8_t)layout,
                           .x_dtype = old->x_dtype,
                           .y_dtype = old->y_dtype,
                           .width = 1,
                           .loads = 1,
                           .rows = 1,
                           .runs = 1,
                           .blocks = 1,
                           .kept_rank = old->kept_rank,
                           .segment_rank = old->segment_rank};
}

/* A block of 1024 threads has only 64 registers for each. */
static inline uint32_t fit_registers(const plan *p, uint32_t loads)
{
    bool is_light = state_bytes(&p->variant) == 4;

    return (uint32_t)ptx_least(loads, p->block_size < 1024 ? MOST_LOADS : (is_light ? 4 : 2));
}

/* Half types that compute in f64 would fill the registers from half a vector. */
static inline uint32_t full_width(const plan *p)
{
    uint32_t width = (uint32_t)ptx_vector_elements(p->variant.x_dtype);

    return computes_in_f64(&p->variant) ? (uint32_t)ptx_least(width, 4) : width;
}

#endif
