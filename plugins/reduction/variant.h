/* What the plan hands to the generators: a variant at compile time, and arguments at launch.
 *
 * The reduced dimensions are a *run* (the innermost) and *segments* (all the others). A *task* is
 * what one team reduces: an output, or a tile of neighbouring outputs. Where tasks are few or long,
 * each is cut into *parts*, whose states a further launch merges: a part is one of `slices`
 * interleaved slices of the run, in one of `groups` interleaved groups of the segments. */
#ifndef REDUCTION_VARIANT_H
#define REDUCTION_VARIANT_H

#include "ops.h"

enum { MOST_LOADS = 8, MOST_ROWS = 4, STAGE_BYTES_PER_THREAD = 64, MOST_SHARED_BYTES = 32 << 10 };

enum {
    LAYOUT_ROWS,
    LAYOUT_COLUMNS,
    LAYOUT_COLUMN_TILES,
    LAYOUT_SLABS,
    LAYOUT_PARTS,
    LAYOUT_NOTHING,
    LAYOUT_COUNT
};

typedef struct variant {
    uint16_t threads; /* of a block */
    uint16_t members; /* of a team in each block: rows and parts */
    uint8_t op, layout, x_dtype, y_dtype;
    uint8_t width;  /* elements in a load */
    uint8_t loads;  /* that a thread has in flight for one task */
    uint8_t rows;   /* that a team takes at once */
    uint8_t blocks; /* of a cluster */
    uint8_t kept_rank, segment_rank;
    uint8_t loops;          /* a thread may need more than one trip of loads */
    uint8_t is_ragged;      /* runs or rows start or end off the vector grid */
    uint8_t is_split;       /* it writes parts' states, not y */
    uint8_t stores_vectors; /* columns */
    uint8_t has_inner;      /* slabs: each has several outputs */
    uint8_t runs; /* rows: segments that a team takes at once; above 1, each run is one trip */
} variant;

/* The operands of a dimension's strides. */
enum { X, Y, OPERANDS };

/* A block's threads lie `across` a tile and `down` the run. Each element of their vectors has a
 * place on a board of `lines` by `pitch` states. */
typedef struct tile_arguments {
    ptx_divisor tiles;  /* across one slab */
    uint64_t last_step; /* the largest multiple of `step` within `window` */
    uint32_t across, down;
    uint32_t lines, pitch;
    uint32_t levels; /* halvings that leave one line */
    uint32_t wrap;   /* lines * pitch where threads read the slab as flat vectors, else 0 */
} tile_arguments;

typedef struct arguments {
    uint64_t addresses[OPERANDS];
    uint64_t parts_in, parts_out; /* in the scratch, each as [part][output] */
    uint64_t outputs;
    uint64_t length; /* of the run; or the count of parts to merge */
    uint64_t segments, groups;
    ptx_divisor tasks, slices;
    ptx_real divisor;
    uint64_t window;      /* columns: bytes from a run's first element to the end of its last */
    uint64_t step;        /* columns: bytes between a thread's loads */
    uint32_t slab_inner;  /* slabs: outputs of each */
    uint32_t block_slabs; /* slabs: of each block */
    tile_arguments tile;
    /* The kept ones, the run, then the segments. Only those in use are passed. */
    ptx_dimension dimensions[PTXRT_MAX_RANK + 1];
} arguments;

static inline uint32_t dimension_offset(int index)
{
    return (uint32_t)(offsetof(arguments, dimensions) + index * sizeof(ptx_dimension));
}

static inline uint32_t argument_bytes(const variant *v)
{
    return dimension_offset(v->kept_rank + 1 + v->segment_rank);
}

static inline bool computes_in_f64(const variant *v)
{
    return v->x_dtype == PTXRT_F64 || v->y_dtype == PTXRT_F64;
}

static inline uint32_t state_bytes(const variant *v)
{
    const reduction_op *op = &reduction_ops[v->op];

    return op->values * (op->has_integer || computes_in_f64(v) ? 8 : 4);
}

/* The vectors that each thread copies to shared memory in the slabs layout. */
static inline uint32_t staged_vectors(const variant *v)
{
    uint32_t room = MOST_SHARED_BYTES >> ptx_log2_up(v->threads);

    return (room < STAGE_BYTES_PER_THREAD ? room : STAGE_BYTES_PER_THREAD) / PTX_VECTOR_BYTES;
}

ptxrt_status reduction_emit(const void *key, uint32_t key_bytes, const ptxrt_target *target,
                            ptxrt_host *host);

#endif
