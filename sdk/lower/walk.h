/* What a thread knows as it walks a job's memory, shared by the parts of the schedule. */
#ifndef SDK_LOWER_WALK_H
#define SDK_LOWER_WALK_H

#include "plan/variant.h"

#include <ptxrt/sdk.h>

/* A field of job_arguments, which follow the job's own. */
#define job_offset(walk, field) ((walk)->variant.own_bytes + offsetof(job_arguments, field))
#define job_arg(walk, field)                                                                       \
    ptx_arg_at((walk)->w, PTX_TYPE_OF(((job_arguments *)0)->field), job_offset(walk, field))
#define job_arg_of(walk, array, i)                                                                 \
    ptx_arg_at((walk)->w, PTX_U64, job_offset(walk, array) + (i) * sizeof(uint64_t))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is a name. */
#define FOR_EACH_OPERAND(i) for (int i = 0; i < PTX_JOB_OPERANDS; i++)

/* A given tiling may add a slot or two for a ragged row's ends. */
enum { MOST_SLOTS = MOST_THREAD_ELEMENTS + 32, MOST_BATCH = 32, TEAMS_A_TRIP = 8 };
enum { SOURCES = PTX_JOB_OPERANDS + MOST_ROW_READS };

/* An access to an operand as it lies, or to one row of a table. */
typedef struct walk_access {
    int operand, round;
    int source;         /* tells an operand's loads apart: its number, or one past the operands' */
    ptx_value index;    /* u64: the table's row; unset for an operand as it lies */
    const double *fill; /* what a read gives where the element is not live; may be NULL */
    bool is_store;
} walk_access;

typedef struct walk_slot {
    uint32_t block;
    bool is_filled;
    double fill;
    ptx_packed packed[]; /* one vector, or single elements */
} walk_slot;

/* The terms of one fold, whose states travel as one. */
typedef struct walk_fold {
    int count;
    const traced_term *terms[PTX_STATE_VALUES];
    ptx_reducer reducers[PTX_STATE_VALUES];
    int starts[PTX_STATE_VALUES + 1];
    ptx_state row;
    ptx_state near[MOST_SLOTS / MOST_BATCH]; /* of each batch; unset if not at hand */
} walk_fold;

/* The row that this thread's team takes in one round. */
typedef struct walk_row {
    ptx_value exists;
    ptx_value index, in_tile; /* u64 and u32 */
    ptx_value addresses[PTX_JOB_OPERANDS];
    ptx_value begin, end; /* s64: the live columns, if limited; an unset `begin` is 0 */
    /* The row's own operands as loaded, by source. Then the values of the formula's nodes, by id:
     * the row's, and the latest element's. */
    ptx_value *values;
    walk_fold folds[PTX_JOB_FOLDS];
} walk_row;

typedef struct job_walk {
    ptx_writer writer, *w;
    job_variant variant;
    formula_trace trace;
    ptx_type type;
    /* Sets of operands. `varying` has BY_COLUMN too. */
    uint32_t inputs, outputs, varying, totals, staged;
    int8_t followers[PTX_JOB_OPERANDS]; /* the operand that is interleaved with each, or -1 */

    ptx_team team;
    ptx_value row_thread, column; /* u32 and s32: in the block's team, and of its first element */
    ptx_value group, part;        /* u64 */

    ptx_value first_row, row_count; /* of the tile: u64 and u32 */
    ptx_value origins[PTX_JOB_OPERANDS];
    walk_row rows[MOST_ROUNDS];

    ptx_value first_column;             /* u64: of the chunk, in its row */
    ptx_value counts[2];                /* s32: its columns, and those of shorter operands */
    ptx_value shifts[PTX_JOB_OPERANDS]; /* u64: its bytes from a row's start */

    /* By source, then by round and slot; made when first used. */
    walk_slot *slots[SOURCES][MOST_SLOTS];
    ptx_batch batches[PTX_STATE_VALUES];
    ptx_value results[PTX_JOB_OPERANDS][PTX_PACKED_ELEMENTS]; /* of the slot that is under way */
    ptx_value sums[PTX_JOB_OPERANDS][MOST_SLOTS];
} job_walk;

/* walk.c */
void ptx_walk_start(job_walk *walk);
void ptx_walk_enter_tile(job_walk *walk, ptx_value group);
/* u64: the block's chunk, or the first of them. */
ptx_value ptx_walk_first_chunk(const job_walk *walk);
void ptx_walk_enter_chunk(job_walk *walk, ptx_value chunk);
/* s32: a column (s64) of the row as one of the chunk, clamped to just outside it. */
ptx_value ptx_walk_in_chunk(const job_walk *walk, ptx_value column);

/* staging.c */
/* Its copies are done after ptx_stage_wait(). */
void ptx_walk_stage_in(const job_walk *walk);
void ptx_walk_stage_out(const job_walk *walk);
/* Where the chunk's first column lies in that round's row. */
ptx_place ptx_walk_row_start(const job_walk *walk, int operand, int round);

/* slots.c. A thread's elements of a row are numbered from 0. */
int ptx_walk_offset(const job_walk *walk, int element);
/* Whether it is in the chunk and the limits. */
ptx_value ptx_walk_is_live(const job_walk *walk, int round, int element);
ptx_value ptx_walk_hide(const job_walk *walk, int round, int element, ptx_value value, double fill);
const walk_slot *ptx_walk_load(job_walk *walk, walk_access access, int slot);
ptx_value ptx_walk_read(job_walk *walk, walk_access access, int element);
/* Stores the slot's `results`. */
void ptx_walk_store(const job_walk *walk, walk_access access, int slot);
/* The word that holds it. */
ptx_value ptx_walk_load_row_value(const job_walk *walk, walk_access access);
void ptx_walk_store_row_value(const job_walk *walk, walk_access access, ptx_value value);
/* Forgets the loads of that set of sources, so that they are made again. */
void ptx_walk_forget(job_walk *walk, uint32_t sources);

/* instance.c makes the kernel's nodes from the formula's. `needs` is as in node_facts. */
/* The row's values that wait for at most `folds`, and for no other operands than `reads`. */
void ptx_walk_compute_row(job_walk *walk, int round, uint32_t needs, int folds, uint32_t reads);
/* Issues the loads of the row's own operands, and does nothing with them. */
void ptx_walk_load_row(job_walk *walk, int round, uint32_t needs);
/* Issues the loads of those operands' elements, as far as their addresses are known. */
void ptx_walk_load_elements(job_walk *walk, int round, uint32_t operands);
void ptx_walk_compute_element(job_walk *walk, int round, int element, uint32_t needs);
/* The kernel's value for one of the formula's. */
ptx_value ptx_walk_value(const job_walk *walk, int round, ptx_value traced);

/* folds.c */
/* Gathers a fold's terms, with their reducers' parameters as they now are. */
void ptx_walk_prepare_fold(job_walk *walk, int round, int fold);
ptx_state ptx_fold_identity(const job_walk *walk, const walk_fold *fold);
ptx_state ptx_fold_merge(ptx_state a, ptx_state b, const void *fold);
/* The merger's context is the fold. */
ptx_state ptx_fold_merge_lanes(const ptx_team *team, ptx_state state, ptx_merger merger);
/* The state of the walk's `batches`. */
ptx_state ptx_fold_lift(const job_walk *walk, const walk_fold *fold);

/* team.c. Does what ptx_lanes_merge() does, perhaps more quickly. */
typedef ptx_state lanes_merge_fn(const ptx_team *team, ptx_state state, ptx_merger merger);
void ptx_warps_merge_by(const ptx_team *team, ptx_state *states, int count, ptx_merger merger,
                        lanes_merge_fn *merge_lanes);

/* That for a cluster, in two launches, with the same additions in the same order.
 * `block` (u32) is the rank that this block would have in the cluster. */
void ptx_warp_state_store(const ptx_team *team, ptx_place first, ptx_value block, ptx_state state);
ptx_state ptx_warp_states_merge(const ptx_team *team, ptx_place first, int blocks, ptx_state like,
                                ptx_merger merger, lanes_merge_fn *merge_lanes);

/* exchange.c. Gives the row's state, from one that the team's lanes in each warp agree on, or from
 * an earlier launch. It leaves the state in the scratch if this launch ends with that fold. */
ptx_state ptx_walk_exchange(const job_walk *walk, int round, int fold, ptx_state state);
void ptx_walk_store_totals(const job_walk *walk, int number);

/* schedule.c: the whole kernel. */
void ptx_walk_schedule(job_walk *walk);

static inline const stage_variant *walk_stage(const job_walk *walk, int operand)
{
    return &walk->variant.stages[walk->variant.operands[operand].link];
}

/* A u64 that counts rows or columns, as a u32 if the call allows. */
static inline ptx_value walk_narrow(const job_walk *walk, ptx_value count)
{
    return ptx_convert(count, walk->variant.is_narrow ? PTX_U32 : PTX_U64);
}

/* Whether a team with no row may read the tile's first, in shared memory that stays as it is. */
static inline bool walk_borrows_row(const job_walk *walk, int operand)
{
    if (!(walk->staged >> operand & 1) || walk->trace.facts.is_limited)
        return false;
    FOR_EACH_BIT (i, walk->staged & walk->outputs)
        if (walk_stage(walk, (int)i)->buffer == walk_stage(walk, operand)->buffer)
            return false;
    return true;
}

/* Of an element, with one that is interleaved. */
static inline int walk_bytes(const job_walk *walk, int operand)
{
    return (int)ptxrt_dtype_bytes(walk->variant.operands[operand].dtype)
           << (walk->followers[operand] >= 0);
}

static inline bool walk_writes_results(const job_walk *walk)
{
    return walk->variant.phase == PHASE_WHOLE || walk->variant.phase == PHASE_FINISH;
}

/* Whether this launch stores the full-size outputs. */
static inline bool walk_writes_elements(const job_walk *walk)
{
    return !walk->variant.is_merge && (walk->variant.writes_first || walk_writes_results(walk));
}

#endif
