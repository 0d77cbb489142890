/* What the launch side and the generator of a job agree on.
 *
 * A block takes a tile: some rows by one chunk of their columns. Each team takes one row of it in
 * each round, and each member of the team `slots` times `along` neighbouring columns. */
#ifndef SDK_LAYOUT_VARIANT_H
#define SDK_LAYOUT_VARIANT_H

#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/index.h>
#include <ptxrt/sdk/job.h>

enum { MOST_ROUNDS = 16, MOST_THREAD_ELEMENTS = 128 };
/* A loop merges its pieces in a chain, so its length bounds the rounding. */
enum { MOST_TRIPS = 64 };

/* How an operand's tile gets to the threads. The last three are staged in shared memory. */
typedef enum job_route {
    ROUTE_ABSENT,
    ROUTE_PER_ROW,
    ROUTE_TOTAL,
    ROUTE_DIRECT,
    ROUTE_ROWS,    /* each row is a run of memory */
    ROUTE_COLUMNS, /* each column is */
    ROUTE_SPAN     /* the whole tile is */
} job_route;

typedef struct operand_variant {
    uint8_t dtype;
    uint8_t route : 3;
    uint8_t is_output : 1;
    uint8_t is_vector : 1;   /* a slot is one access */
    uint8_t is_constant : 1; /* the same for every row */
    uint8_t is_shorter : 1;
    uint8_t is_ragged : 1; /* its runs may start or end inside a vector */
    uint16_t pitch;        /* bytes from column to column, in shared memory if staged; or 0 */
    uint16_t buffer;       /* in vectors: where it is staged, */
    uint16_t extent;       /* and the room of each row, or of the span */
} operand_variant;

/* A row that no team can hold is split into parts. For each fold PARTIALS folds each part, and
 * COMBINE merges the results where they are many. FINISH then writes the outputs. */
typedef enum job_phase { PHASE_WHOLE, PHASE_PARTIALS, PHASE_COMBINE, PHASE_FINISH } job_phase;

/* The key, up to the last operand that is present. It has no padding. */
typedef struct job_variant {
    uint8_t options[PTX_ROW_OPTION_BYTES];
    uint16_t threads, members, spread; /* these and `blocks` as in ptx_team_shape */
    uint8_t blocks;
    uint8_t along, slots, rounds;
    uint8_t full_slots; /* lie inside every chunk */
    uint8_t row_rank, segment_rank;
    uint8_t folds, known_folds; /* the latter come from earlier launches */
    uint8_t phase;
    uint16_t tables;
    uint8_t has_parts, has_chunks;
    uint8_t has_period; /* no tile crosses the end of the innermost dimension of rows */
    uint8_t loops;      /* nested, over pieces: each is one chunk of one segment */
    uint8_t reloads;    /* each pass reads its inputs again, to spare registers */
    uint8_t is_limited, writes_first;
    uint8_t is_merge;  /* it reads only partials */
    uint8_t is_totals; /* it adds up the blocks' totals */
    uint8_t rotates;
    uint8_t enough_blocks; /* on a multiprocessor, to keep the bus busy */
    uint8_t unused[3];
    operand_variant operands[PTX_JOB_OPERANDS];
} job_variant;

typedef struct job_partials {
    uint64_t offset; /* in the scratch */
    uint64_t count;  /* for each row */
} job_partials;

/* A launch passes only the dimensions that it has: those of rows, then those of segments. */
typedef struct job_arguments {
    uint8_t own[PTX_ROW_ARGUMENT_BYTES];
    uint64_t rows, period, groups, pieces;
    int64_t columns, short_columns;
    ptx_divisor fastest; /* the parts or the groups, whichever neighbouring blocks differ in */
    ptx_divisor tiles;   /* of a period */
    ptx_divisor chunks;
    uint64_t longer_chunks; /* the first so many have a granule more */
    uint32_t chunk_columns, granule;
    uint32_t tile_rows, rotation;
    uint64_t parts, group_step, scratch;
    job_partials in[PTX_JOB_FOLDS], out;
    uint64_t addresses[PTX_JOB_OPERANDS];
    int64_t column_strides[PTX_JOB_OPERANDS]; /* in bytes */
    ptx_dimension dimensions[PTXRT_MAX_RANK + 1];
} job_arguments;

/* NOLINTBEGIN(bugprone-macro-parentheses): i is a name. */
#define FOR_EACH_BIT(i, set)                                                                       \
    for (uint32_t bits_##i = (set), i; bits_##i && (i = __builtin_ctz(bits_##i), 1);               \
         bits_##i &= bits_##i - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint32_t job_argument_bytes(const job_variant *v)
{
    return offsetof(job_arguments, dimensions) +
           (v->row_rank + v->segment_rank) * sizeof(ptx_dimension);
}

static inline int job_teams(const job_variant *v)
{
    return v->threads >> __builtin_ctz(v->members);
}

static inline int job_tile_rows(const job_variant *v)
{
    return job_teams(v) * v->rounds;
}

static inline int job_tile_columns(const job_variant *v)
{
    return v->members * v->slots * v->along;
}

/* Whether a tile's rows lie one stride apart. */
static inline bool job_is_linear(const job_variant *v)
{
    return v->has_period || v->row_rank == 1;
}

#endif
