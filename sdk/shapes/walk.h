/* What a thread knows as it walks a job's memory, shared by the generator's parts. */
#ifndef SDK_SHAPES_WALK_H
#define SDK_SHAPES_WALK_H

#include "../layout/variant.h"

#include <ptxrt/sdk.h>

#define job_arg(k, field) ptx_arg((k)->w, job_arguments, field)
#define job_arg_of(k, array, i)                                                                    \
    ptx_arg_at((k)->w, PTX_U64, offsetof(job_arguments, array) + (i) * sizeof(uint64_t))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is a name. */
#define FOR_EACH_OPERAND(i) for (int i = 0; i < PTX_JOB_OPERANDS; i++)

/* A told tiling may add a slot or two for a ragged row's ends. */
enum { MOST_SLOTS = MOST_THREAD_ELEMENTS + 32 };

/* The row that this thread's team takes in one round. */
typedef struct walk_row {
    ptx_value exists;
    ptx_value index, in_tile; /* u64 and u32 */
    ptx_value addresses[PTX_JOB_OPERANDS];
    ptx_value values[PTX_JOB_OPERANDS]; /* of the per-row inputs read so far */
    ptx_value begin, end;               /* s64: the live columns, if limited */
} walk_row;

typedef struct walk_slot {
    bool is_filled;
    double fill;
    ptx_packed packed[PTX_PACKED_ELEMENTS]; /* one vector, or single elements */
} walk_slot;

typedef struct walk {
    ptx_writer writer, *w;
    const job_variant *v;
    ptx_type type;
    ptx_team team;
    ptx_value member, column; /* u32 and s32: in the block's team, and of its first element */
    ptx_value group, part;    /* u64 */

    ptx_value first_row, row_count; /* of the tile: u64 and u32 */
    ptx_value origins[PTX_JOB_OPERANDS];
    walk_row rows[MOST_ROUNDS];

    ptx_value first_column, first_index; /* of the piece, in its segment and its row: s64, u64 */
    ptx_value counts[2];                 /* s32: its columns, and those of shorter operands */
    ptx_value shifts[PTX_JOB_OPERANDS];  /* u64: its bytes from a row's start */

    walk_slot *slots[PTX_JOB_OPERANDS][MOST_SLOTS]; /* by round and slot; made when first used */
} walk;

/* walk.c */
/* Starts the kernel. NULL if memory ran out. */
walk *ptx_walk_begin(const char *name, const job_variant *v, const ptxrt_target *target);
ptxrt_status ptx_walk_finish(walk *k, ptxrt_host *host);
/* False if it is no key of ptx_job_launch(). */
bool ptx_walk_read_key(job_variant *v, const void *key, uint32_t key_bytes);
void ptx_walk_enter_tile(walk *k, ptx_value group);
/* u64: the block's piece, or the first of them. */
ptx_value ptx_walk_first_piece(const walk *k);
void ptx_walk_enter_piece(walk *k, ptx_value piece);
/* s32: a column (s64) of the row as one of the piece, clamped to just outside it. */
ptx_value ptx_walk_in_piece(const walk *k, ptx_value column);

/* staging.c */
void ptx_walk_stage_in(const walk *k);
void ptx_walk_stage_out(const walk *k);
/* Where the piece's first column lies in that round's row. */
ptx_place ptx_walk_row_start(const walk *k, int operand, int round);

/* slots.c. A thread's elements of a row are numbered from 0. */
int ptx_walk_offset(const walk *k, int element);
/* Whether it is in the piece and the limits; PTX_ALWAYS where that is certain. */
ptx_value ptx_walk_is_live(const walk *k, int round, int element);
/* `fill` may be NULL. `table_bytes` is unset unless the operand is a table. */
const walk_slot *ptx_walk_load(walk *k, int operand, int round, int slot, const double *fill,
                               ptx_value table_bytes);
ptx_value ptx_walk_read(walk *k, int operand, int round, int element, const double *fill,
                        ptx_value table_bytes);
void ptx_walk_store(const walk *k, int operand, int round, int slot, const ptx_value *values);
ptx_value ptx_walk_row_value(walk *k, int operand, int round);
void ptx_walk_store_row_value(const walk *k, int operand, int round, ptx_value value);
/* Forgets the loads, so that they are made again. */
void ptx_walk_forget(walk *k);

/* exchange.c. Gives the row's state, from one that the team's lanes in each warp agree on, or from
 * an earlier launch. It leaves the state in the scratch if this launch ends with that fold. */
ptx_state ptx_walk_exchange(const walk *k, int round, int fold, ptx_state state, ptx_state identity,
                            ptx_merger merger);
void ptx_walk_store_totals(const walk *k, int number, const ptx_value *sums);

static inline bool walk_is_staged(const walk *k, int operand)
{
    return k->v->operands[operand].route > ROUTE_DIRECT;
}

/* Whether a team with no row may read the tile's first, in shared memory that stays as it is. */
static inline bool walk_borrows_row(const walk *k, int operand)
{
    FOR_EACH_OPERAND (i)
        if (walk_is_staged(k, i) && k->v->operands[i].is_output &&
            k->v->operands[i].buffer == k->v->operands[operand].buffer)
            return false;
    return walk_is_staged(k, operand) && !k->v->is_limited;
}

static inline int walk_bytes(const walk *k, int operand)
{
    return (int)ptxrt_dtype_bytes(k->v->operands[operand].dtype);
}

static inline bool walk_writes_results(const walk *k)
{
    return k->v->phase == PHASE_WHOLE || k->v->phase == PHASE_FINISH;
}

/* Whether this launch stores the full-size outputs. */
static inline bool walk_writes_elements(const walk *k)
{
    return !k->v->is_merge && (k->v->writes_first || walk_writes_results(k));
}

#endif
