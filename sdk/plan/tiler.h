/* What the rules that choose a tiling share. */
#ifndef SDK_PLAN_TILER_H
#define SDK_PLAN_TILER_H

#include "plan.h"
#include "tuning.h"

#include <ptxrt/sdk/team.h>

typedef struct tiler {
    job_plan *plan;
    uint64_t row, usual; /* in slots: the row, and what a thread usually takes */
    uint64_t threads, thread_stride, cluster; /* the last is the most blocks */
    uint64_t row_threads, slots, blocks;
    uint64_t thin;     /* the slots of a thread in a small call; 0 in any other */
    bool is_candidate; /* then the load of a thread is set, and no rule adjusts it */
} tiler;

/* load.c. The first sets most_unrolled and is_dear_to_repeat, once the width is known. */
void ptx_weigh_formula(job_plan *plan);
uint64_t ptx_usual_elements(const job_plan *plan);
/* Teams of up to `most_full_team` may have fuller threads than usual. */
uint64_t ptx_usual_team(const tiler *t, uint64_t most_full_team);
uint64_t ptx_choose_rounds(const tiler *t);

/* resident.c. A team holds its whole row. False if none can; `capacity` is then the most slots. */
bool ptx_tile_resident(tiler *t, ptx_strategy strategy, uint64_t *capacity);

/* chunks.c. Each block takes a chunk of its rows, or loops over several. */
void ptx_tile_chunks(tiler *t);

static inline uint64_t power_above(uint64_t value)
{
    return UINT64_C(1) << ptx_log2_up(value);
}

static inline uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return ptx_least(ptx_most(value, least), most);
}

static inline uint64_t most_cluster_blocks(const job_plan *plan)
{
    uint64_t blocks = ptx_least(plan->limits->blocks_per_cluster, MOST_CLUSTER_BLOCKS);

    return UINT64_C(1) << (63 - __builtin_clzll(blocks | 1));
}

static inline uint64_t fullest_slots(const tiler *t)
{
    return clamp(t->plan->most_unrolled / t->plan->variant.width, t->usual,
                 (3 + t->plan->is_dear_to_repeat) * t->usual / 2);
}

/* A vector; but pairs have twice the streams, and a narrow norm has threads to spare. */
static inline uint64_t thin_elements(const job_plan *plan)
{
    bool is_narrow = plan->variant.folds && plan->constants && !plan->totals &&
                     plan->arguments.columns <= (int64_t)4 * MOST_THREADS;

    return ptx_least(plan->full_width, plan->formula->paired_count ? 2 : is_narrow ? 4 : UINT8_MAX);
}

/* Whether the GPU holds all of the call at once, with a thread for each vector. Its time is then
 * one warp's, so it has a tiling for each octave of its width, whatever its rows. */
static inline bool is_small(const job_plan *plan)
{
    uint64_t threads = plan->limits->multiprocessors * (uint64_t)SMALL_THREADS
                       << !plan->variant.folds;

    return plan->arguments.rows * plan->segments <= threads >>
           ptx_log2_up(ptx_shift_up(plan->arguments.columns, thin_elements(plan)));
}

/* A B200 has half an H100's for each byte. An invariant job keeps an H100's tiling. */
static inline bool is_short_of_issue_slots(const job_plan *plan)
{
    return has_packed_arithmetic(plan->target) && !plan->job->is_invariant;
}

/* There, and where rows are staged element by element, a large call of half types gives a thread
 * twice the elements, which halves its own costs. Small blocks let registers hold more threads. */
static inline bool has_full_threads(const job_plan *plan)
{
    const job_arguments *a = &plan->arguments;
    bool is_held = plan->variant.folds && !plan->is_streamed;
    bool is_ragged = is_held && plan->variant.width == 1 && plan->target->sm == 90 &&
                     (a->rows >= LEAST_FINE_ROWS || a->columns > MOST_COARSE_COLUMNS);

    return (is_short_of_issue_slots(plan) || (is_ragged && !plan->job->is_invariant)) &&
           plan->bytes[plan->lead] <= 2 && !plan->totals &&
           a->rows * plan->segments * a->columns / LEAST_FULL_ELEMENTS >=
               plan->limits->multiprocessors &&
           (!is_held || a->columns <= MOST_CLUSTER_BLOCKS * LEAST_THREADS * 3 * USUAL_ELEMENTS);
}

static inline uint64_t usual_threads(const job_plan *plan)
{
    return USUAL_THREADS >> (has_full_threads(plan) && !plan->is_streamed && !plan->transposed);
}

/* Whether some streams run along the rows, and some across them. */
static inline bool is_mixed(const job_plan *plan)
{
    return plan->transposed && plan->contiguous & ~plan->constants;
}

#endif
