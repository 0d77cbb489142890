/* The steps from a job to its launches: roles, measure, tile, route. */
#ifndef SDK_PLAN_PLAN_H
#define SDK_PLAN_PLAN_H

#include "variant.h"

#include <ptxrt/sdk/launch.h>
#include <ptxrt/sdk/shape.h>

typedef struct job_plan {
    const ptx_job *job;
    const ptxrt_target *target;
    const ptxrt_limits *limits;
    ptxrt_host *host;
    const formula_facts *formula; /* only while the plan is being made */
    struct memo *memo;
    uint64_t scratch_bytes, blocks; /* up to this launch, and of it */
    /* Sets of operands. A stream has an element for each of the job's. */
    uint32_t used, inputs, outputs, streams, totals, constants, shorter;
    uint32_t vectors;                   /* streams that run along one axis only, such as a weight */
    uint32_t contiguous;                /* along a row */
    uint32_t transposed;                /* not that, but from row to row */
    uint32_t aligned;                   /* contiguous, and every slot is a vector */
    uint32_t lead;                      /* the stream whose layout decides most */
    uint32_t full_width;                /* the elements of the widest stream that fill a vector */
    uint32_t input_bytes;               /* of an element, in the inputs that are no vectors */
    uint32_t fresh_inputs, fresh_bytes; /* of those, the ones that no two rows share */
    uint32_t held_registers;            /* for each element, across a fold */
    uint32_t most_unrolled, most_repeated; /* elements that compile soon; so in each pass */
    uint32_t shared_bytes, stages, merge_registers;
    bool is_streamed;       /* it keeps no element after the fold */
    bool may_loop;          /* a block may take several chunks of such a row */
    bool is_fine;           /* its lengths seldom change, so variants may be many */
    bool is_dear_to_repeat; /* its formula is too long to work out in each pass */
    uint64_t segments;
    uint64_t shares; /* rows that are one row to the caller */
    uint64_t totals_bytes;
    uint8_t bytes[PTX_JOB_OPERANDS];   /* of an element, with one that is interleaved */
    uint8_t origins[PTX_JOB_OPERANDS]; /* the job's operand that each is a view of */
    job_variant variant;
    /* A launch's arguments: the job's own end where the engine's start. */
    uint64_t own_arguments[PTX_JOB_ARGUMENT_BYTES / sizeof(uint64_t)];
    job_arguments arguments;
    job_partials in[PTX_JOB_FOLDS];
} job_plan;

/* The operands as the engine sees them, and the shape that they broadcast to. */
typedef struct job_operands {
    const ptxrt_operand *at[PTX_JOB_OPERANDS];
    ptxrt_operand views[PTX_JOB_OPERANDS];
    uint32_t rank;
    int64_t shape[PTXRT_MAX_RANK];
} job_operands;

/* Reads the formula, and gives each operand its role. */
ptxrt_status ptx_plan_roles(job_plan *plan, job_operands *operands);

/* That, and then the rows, the columns and how each operand lies. `may_share` lets short runs of a
 * reduced row count as rows of their own. */
ptxrt_status ptx_plan_measure(job_plan *plan, bool may_share);
/* Whether each run of the operand starts and ends on a multiple of `bytes`, apart from the stride
 * of dimension `skipped`, which is -1 for the columns. Of the address, only a vector's bits count.
 */
bool ptx_plan_is_aligned(const job_plan *plan, uint32_t operand, int skipped, uint64_t bytes);

static inline bool job_has_tiling(const ptx_job *job)
{
    return job->tiling && job->tiling->present;
}

static inline bool job_has_operand(const ptx_job *job, uint32_t i)
{
    return job->operands[i] && job->operands[i]->state != PTXRT_ABSENT;
}

/* Sets the team, the slots, the rounds, the chunks and the parts. */
ptxrt_status ptx_plan_tile(job_plan *plan, uint32_t candidate);
/* Offers the host the candidates, if the job leaves a choice, and gives the one to plan. */
uint32_t ptx_plan_candidate(const ptx_job *job, ptxrt_host *host);

/* Cuts the rows into tiles and the columns into chunks, and gives each stream its route. */
void ptx_plan_route(job_plan *plan);

/* What a thread is expected to take, with the tiling and the routes so far. */
uint32_t ptx_plan_registers(const job_plan *plan);
/* All of a block's shared memory: the stages, and the partials of its folds. */
uint64_t ptx_plan_shared_bytes(const job_plan *plan);
/* The blocks that a multiprocessor holds, if each thread takes that many registers. */
uint64_t ptx_plan_resident_blocks(const job_plan *plan, uint32_t registers);

/* Sets the blocks of a cluster, the parts and the loops, for a plan that may loop. */
void ptx_plan_share_chunks(job_plan *plan);
/* Makes exactly that many blocks fit a multiprocessor. */
void ptx_plan_fix_occupancy(job_plan *plan, uint64_t resident);

/* Sizes the grid of a job with totals, and the scratch for each block's. */
void ptx_plan_share_tiles(job_plan *plan);
/* The most blocks whose totals are a small share of the traffic. */
uint64_t ptx_plan_cheap_blocks(const job_plan *plan);
/* The launches that add up the blocks' totals. */
ptxrt_status ptx_plan_add_totals(const job_plan *plan);

/* Gives the number of the job's launches if they are remembered, and points at the first. If they
 * are not, each that is then planned goes to ptx_plan_remember(). */
int ptx_plan_recall(job_plan *plan, uint32_t candidate, job_plan **launches);
void ptx_plan_remember(const job_plan *launch);

#endif
