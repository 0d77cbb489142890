/* What planning and lowering agree on.
 *
 * A block takes a tile: some rows by one chunk of their columns. Each team takes one row of it in
 * each round, and each of the team's threads `slots` times `width` neighbouring columns. */
#ifndef SDK_PLAN_VARIANT_H
#define SDK_PLAN_VARIANT_H

#include "ir/passes.h"
#include "trace/trace.h"

#include <ptxrt/sdk/index.h>

enum { MOST_ROUNDS = 16, MOST_THREAD_ELEMENTS = 128, MOST_STAGES = 8 };
/* A loop merges its chunks in a chain, so its length bounds the rounding. */
enum { MOST_TRIPS = 64 };

/* How an operand's tile gets to the threads. The last three are staged in shared memory. */
typedef enum job_route {
    ROUTE_ABSENT,
    ROUTE_UNUSED,
    ROUTE_PER_ROW,
    ROUTE_TOTAL,
    ROUTE_INTERLEAVED, /* each element follows one of another operand's, and travels with it */
    ROUTE_STRIDED,
    ROUTE_CONTIGUOUS,
    ROUTE_ROWS,    /* each row is a run of memory */
    ROUTE_COLUMNS, /* each column is */
    ROUTE_SPAN     /* the whole tile is */
} job_route;

typedef struct operand_variant {
    uint16_t dtype : 4;
    uint16_t route : 4;
    uint16_t link : 4;        /* its stage, or the operand that it is interleaved with */
    uint16_t is_vector : 1;   /* a slot is one access */
    uint16_t is_constant : 1; /* the same for every row */
    uint16_t is_shorter : 1;  /* it ends after `short_columns` */
    uint16_t unused : 1;
} operand_variant;
static_assert(PTXRT_DTYPE_COUNT <= 16 && PTX_JOB_OPERANDS <= 16, "each fits its field");

/* An operand's place in shared memory. */
typedef struct stage_variant {
    uint16_t pitch;         /* bytes from column to column */
    uint16_t buffer;        /* in vectors: its start, */
    uint16_t extent : 15;   /* and the room of each row, or of the span */
    uint16_t is_ragged : 1; /* its runs may start or end inside a vector */
} stage_variant;

/* A row that no team can hold is split into parts. For each fold PARTIALS folds each part, and
 * COMBINE merges the results where they are many. FINISH then writes the outputs. */
typedef enum job_phase { PHASE_WHOLE, PHASE_PARTIALS, PHASE_COMBINE, PHASE_FINISH } job_phase;

/* The key, up to the last stage that is used. It has no padding. */
typedef struct job_variant {
    uint8_t options[PTX_JOB_OPTION_BYTES];
    uint16_t own_bytes; /* the job's arguments, which come first */
    uint8_t row_rank, segment_rank, is_f64, has_tables;
    uint8_t folds, known_folds; /* the latter come from earlier launches */
    /* The tiling starts here. */
    uint16_t threads, row_threads, thread_stride; /* these and `blocks` as in ptx_team_shape */
    uint8_t blocks, width, slots, rounds;
    uint8_t full_slots; /* lie inside every chunk */
    uint8_t phase;
    uint8_t loops;           /* nested, over the chunks of all segments */
    uint8_t enough_blocks;   /* on a multiprocessor, to keep the bus busy */
    uint8_t registers;       /* the tiler's estimate */
    uint8_t emulated_blocks; /* the parts stand for a cluster of so many, and add as it would */
    uint16_t has_parts : 1;
    uint16_t has_chunks : 1;
    uint16_t has_period : 1;   /* no tile crosses the end of the innermost dimension of rows */
    uint16_t reloads : 1;      /* each pass reads its inputs again, to spare registers */
    uint16_t loads_first : 1;  /* even what only the last pass needs, since the call is small */
    uint16_t writes_first : 1; /* no full-size output waits for the one fold */
    uint16_t is_merge : 1;     /* it reads only partials */
    uint16_t is_totals : 1;    /* it adds up the blocks' totals */
    uint16_t rotates : 1;
    uint16_t has_fixed_occupancy : 1; /* `enough_blocks` must fit, even with no spare registers */
    uint16_t is_narrow : 1;           /* its sizes and strides fit 32 bits */
    uint16_t trip_slots : 5;          /* of a loop in each pass; 0 where all are unrolled */
    operand_variant operands[PTX_JOB_OPERANDS];
    stage_variant stages[MOST_STAGES];
} job_variant;
static_assert(sizeof(job_variant) <= PTXRT_MAX_KEY_BYTES, "the variant is the key");

typedef struct job_partials {
    uint64_t offset; /* in the scratch */
    uint64_t count;  /* for each row */
} job_partials;

/* A launch passes only the dimensions that it has: those of rows, then those of segments. With
 * tables two more follow, whose strides are the tables' strides and their numbers of rows. The
 * partials of each known fold come next. */
typedef struct job_arguments {
    uint64_t rows, period, groups, chunks;
    int64_t columns, short_columns, row_length;
    ptx_divisor fastest; /* the parts or the groups, whichever neighbouring blocks differ in */
    ptx_divisor tiles;   /* of a period */
    ptx_divisor segment_chunks;
    uint64_t longer_chunks; /* the first so many have a granule more */
    uint32_t chunk_columns, granule;
    uint32_t tile_rows, rotation;
    uint64_t parts, group_step, scratch;
    job_partials out;
    uint64_t addresses[PTX_JOB_OPERANDS];
    int64_t column_strides[PTX_JOB_OPERANDS]; /* in bytes */
    ptx_dimension dimensions[PTXRT_MAX_RANK + 3];
    job_partials room[PTX_JOB_FOLDS];
} job_arguments;

/* The formula of the launch that adds up the blocks' totals. */
ptx_formula ptx_add_totals;

static inline int job_rank(const job_variant *v)
{
    return v->row_rank + v->segment_rank;
}

static inline uint32_t job_partials_offset(const job_variant *v)
{
    return offsetof(job_arguments, dimensions) +
           (job_rank(v) + 2 * v->has_tables) * sizeof(ptx_dimension);
}

static inline uint32_t job_argument_bytes(const job_variant *v)
{
    return job_partials_offset(v) + v->known_folds * sizeof(job_partials);
}

static inline int job_teams(const job_variant *v)
{
    return v->threads >> __builtin_ctz(v->row_threads);
}

static inline int job_tile_rows(const job_variant *v)
{
    return job_teams(v) * v->rounds;
}

static inline int job_tile_columns(const job_variant *v)
{
    return v->row_threads * v->slots * v->width;
}

/* Whether a tile's rows lie one stride apart. */
static inline bool job_is_linear(const job_variant *v)
{
    return v->has_period || v->row_rank == 1;
}

#endif
