/* The scan shape: a team holds a row, ranks its elements, and sums them in column order any number
 * of times. Sums are of integers, so no result depends on the tiling or on the row's address.
 * Every thread of a team must reach each call, with the same arguments.
 * Threads and ownership: see <ptxrt/sdk.h>. */
#ifndef PTXRT_SDK_SCAN_H
#define PTXRT_SDK_SCAN_H

#include <ptxrt/sdk/access.h>
#include <ptxrt/sdk/index.h>
#include <ptxrt/sdk/team.h>

#define PTX_SCAN_MOST_COLUMNS (1 << 30)

/* It opens the plugin's key. Threads, members and blocks are powers of two. */
typedef struct ptx_scan_variant {
    uint16_t threads; /* of a block */
    uint16_t members; /* of a team in each block */
    uint8_t blocks;   /* of a team */
    uint8_t dtype, dimensions;
    uint8_t width;          /* elements of one load */
    uint8_t is_held;        /* in shared memory; otherwise each pass reads global memory */
    uint8_t nan_is_largest; /* otherwise a NaN is never kept */
} ptx_scan_variant;

/* They open the plugin's arguments. Operands stand in schema order, and the first is scanned. */
typedef struct ptx_scan_arguments {
    uint64_t addresses[PTX_INDEX_OPERANDS];
    int64_t column_strides[PTX_INDEX_OPERANDS]; /* in bytes */
    uint64_t rows;
    uint32_t length, steps; /* a thread makes one load in each step */
    ptx_dimension dimensions[PTXRT_MAX_RANK - 1];
} ptx_scan_arguments;

typedef struct ptx_scan_plan {
    ptx_scan_variant *variant;
    ptx_scan_arguments *arguments;
    const ptxrt_target *target;
    const ptxrt_limits *limits;
    ptxrt_host *host;
    uint32_t vectors; /* loads that cover any row */
} ptx_scan_plan;

/* ---- For validate() and launch_config() ---- */

static inline int64_t ptx_scan_length(const ptxrt_operand *x)
{
    return x->rank ? x->shape[x->rank - 1] : 1;
}

/* Starts a plan, for a call that is not empty. The first `with_columns` of its `operands` have the
 * first's rank; the rest have one element for each row, or broadcast to that. */
void ptx_scan_describe(ptx_scan_plan *plan, const ptxrt_call *call, int operands, int with_columns);

/* Completes it with a team that can make passes, by the rule or the host's candidate, */
void ptx_scan_tile(ptx_scan_plan *plan);
/* or with a team of `members` threads, for a kernel that loads for itself. */
void ptx_scan_share_block(ptx_scan_plan *plan, uint32_t members);

ptxrt_status ptx_scan_launch(const ptx_scan_plan *plan, const char *entry, uint32_t key_bytes,
                             uint32_t argument_bytes);

/* ---- For emit_ptx() ---- */

typedef struct ptx_scan {
    ptx_writer *w;
    ptx_scan_variant variant;
    ptx_team team, warp; /* the members in this block, and those in this warp */
    ptx_value exists;    /* a row past the last has the last's addresses, and length 0 */
    ptx_value length;
    ptx_value largest; /* after ptx_scan_hold(); at least -inf */
    /* The rest is the SDK's own. */
    ptx_value addresses[PTX_INDEX_OPERANDS];
    ptx_value block, steps, first_column, thread_largest, exchanges;
    ptx_place held, bins, outbox, inbox, swaps;
} ptx_scan;

/* A cut keeps the elements above `value`, and those equal to it in columns before `end`. Other
 * warps may know another `end`, which is as good for their own columns. */
typedef struct ptx_cut {
    ptx_value value, end;
} ptx_cut;

/* What a pass adds up: an amount for each element that the cut keeps. */
typedef struct ptx_measure {
    ptx_cut cut;
    /* A u64, which must be 0 unless `is_kept`. With NULL, each element counts as a u32 1. */
    ptx_value (*weigh)(ptx_value x, ptx_value is_kept, const void *context);
    const void *context;
    bool is_of_ties; /* only the elements equal to the cut's value */
} ptx_measure;

/* Of the columns before this warp's, of those up to its last, and of the row. */
typedef struct ptx_sums {
    ptx_value before, through, total;
} ptx_sums;

/* Starts the kernel, and finds this thread's row. */
void ptx_scan_begin(ptx_scan *scan, ptx_writer *w, const ptxrt_target *target, const char *entry,
                    const ptx_scan_variant *variant, uint32_t argument_bytes);

/* An operand's element in this row, at a u32 column. */
ptx_place ptx_scan_place(const ptx_scan *scan, int operand, ptx_value column);

/* A signed integer that ranks as x does, with the two zeros equal, and one below all of those. */
ptx_value ptx_scan_key(const ptx_scan *scan, ptx_value x);
ptx_value ptx_scan_no_key(const ptx_scan *scan);

/* Loads this thread's part of a short row as keys, beside their columns in rising order. */
void ptx_scan_load_keys(const ptx_scan *scan, int steps, ptx_tile *keys, ptx_tile *columns);

/* The state of the member whose rank differs from this one's by the bits of `mask`. */
ptx_state ptx_scan_swap(ptx_scan *scan, ptx_state state, int mask);

/* Reads the row, for the passes below. Call it once, outside any PTX_IF or PTX_FOR. */
void ptx_scan_hold(ptx_scan *scan);

ptx_sums ptx_scan_sum(const ptx_scan *scan, const ptx_measure *measure);

/* Narrows the measure's cut to the fewest leading elements whose amounts reach `need`, which is at
 * least 1. If they never do, it keeps all. */
ptx_cut ptx_scan_select(const ptx_scan *scan, const ptx_measure *measure, ptx_value need);

/* The column at which the running sum reaches `need`, as a cut's `end`: one past it. `is_found`
 * holds in the warp that has that column. */
ptx_value ptx_scan_reach(const ptx_scan *scan, const ptx_measure *measure, ptx_sums sums,
                         ptx_value need, ptx_value *is_found);

/* Shows a warp's elements to `visit`, each with its amount and the sum of those before it. It may
 * leave out amounts of 0, and those after the sum reaches `until`. */
typedef void ptx_scan_visitor(ptx_value column, ptx_value before, ptx_value amount, void *context);
void ptx_scan_walk(const ptx_scan *scan, const ptx_measure *measure, ptx_value before,
                   ptx_value until, ptx_scan_visitor *visit, void *context);

#endif
