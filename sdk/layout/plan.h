/* The steps from a job to its launches: measure, tile, route. */
#ifndef SDK_LAYOUT_PLAN_H
#define SDK_LAYOUT_PLAN_H

#include "variant.h"

#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>

typedef struct job_plan {
    const ptx_job *job;
    const ptxrt_limits *limits;
    /* Sets of operands. A stream has an element for each of the job's. */
    uint32_t present, streams, totals, constants;
    uint32_t contiguous;          /* along a row */
    uint32_t crosswise;           /* not that, but from row to row */
    uint32_t aligned;             /* contiguous, and every slot is a vector */
    uint32_t width;               /* the elements of the widest stream that fill a vector */
    uint32_t input_bytes;         /* of an element, in the inputs that differ from row to row */
    uint32_t inputs, fresh_bytes; /* of those, the ones that no two rows share, and their bytes */
    uint32_t shared_bytes;
    bool has_tiles;   /* its algorithm takes a thread's elements all at once */
    bool is_wide;     /* it computes in f64 */
    bool is_streamed; /* it keeps no element after the fold */
    bool is_fine;     /* its lengths seldom change, so variants may be many */
    uint64_t segments;
    uint64_t shares; /* rows that are one row to the caller */
    uint8_t bytes[PTX_JOB_OPERANDS];
    job_variant variant;
    job_arguments arguments;
} job_plan;

/* Finds the rows, the columns and how each operand lies. `may_share` lets short runs of a reduced
 * row count as rows of their own. */
void ptx_plan_measure(job_plan *plan, bool may_share);
/* Whether each run of the operand starts and ends on a multiple of `bytes`, apart from the stride
 * of dimension `skipped`, which is -1 for the columns. */
bool ptx_plan_is_aligned(const job_plan *plan, uint32_t operand, int skipped, uint64_t bytes);

static inline bool job_is_told(const ptx_job *job)
{
    return job->tiling && job->tiling->present;
}

/* Sets the team, the slots, the rounds, the chunks and the parts. */
ptxrt_status ptx_plan_tile(job_plan *plan, uint32_t candidate, ptxrt_host *host);
/* Offers the host the candidates, if the job leaves a choice, and gives the one to plan. */
uint32_t ptx_plan_candidate(const ptx_job *job, ptxrt_host *host);

/* Cuts the rows into tiles and the columns into chunks, and gives each stream its route. */
void ptx_plan_route(job_plan *plan);

/* All that those three steps read of a job, unless it has a `tiling`. */
typedef struct plan_key {
    uint32_t bytes, place;
    uint64_t words[10 + PTX_JOB_OPERANDS * (1 + 2 * PTXRT_MAX_RANK)];
} plan_key;

void ptx_plan_key(plan_key *key, const ptx_job *job, bool has_tiles, uint32_t candidate,
                  const ptxrt_limits *limits);
bool ptx_plan_recall(const plan_key *key, const ptx_job *job, job_plan *plan);
void ptx_plan_remember(const plan_key *key, const job_plan *plan);

ptxrt_status ptx_plan_launch(const ptx_job *job, bool has_tiles, const ptxrt_target *target,
                             const ptxrt_limits *limits, ptxrt_host *host);

#endif
