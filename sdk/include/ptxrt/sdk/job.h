/* The launch side of the engine. A job names a kernel's operands and the axes that it folds. The
 * SDK picks the layout and the tiling, and <ptxrt/sdk/formula.h> writes the kernel for them.
 *
 *   map      no axes and no folds: any inputs to any outputs, element by element
 *   rows     one axis, up to three folds, and any outputs
 *   reduce   any axes, one fold, and outputs with one value per row
 *
 * Threads and ownership: see <ptxrt/sdk.h>. */
#ifndef PTXRT_SDK_JOB_H
#define PTXRT_SDK_JOB_H

#include <ptxrt/sdk/row_plan.h>

#define PTX_JOB_OPERANDS 10
#define PTX_JOB_FOLDS 3
#define PTX_JOB_TOTALS 2

/* In a wish, 0 leaves a number to the SDK. */
typedef struct ptx_tiling {
    uint32_t threads; /* of a block */
    uint32_t members; /* threads along a row in each block */
    uint32_t loads;   /* of a thread, for each operand */
    uint32_t blocks;  /* of a cluster */
    uint32_t parts;   /* of a reduction's row, which a second launch merges */
} ptx_tiling;

/* In each set of operands, bit i stands for operand i. */
typedef struct ptx_job {
    const char *name; /* of the entry: a static string */
    /* The first gives the shape. Each other is NULL, absent, or broadcasts to it. */
    const ptxrt_operand *operands[PTX_JOB_OPERANDS];
    uint32_t outputs;
    uint32_t per_row;    /* these have size 1 along the axes */
    uint32_t per_column; /* these are the same for every row; an output is a total over the rows */
    /* These end after `short_columns`. They need an axis, and may not be folded. */
    uint32_t shorter;
    int64_t short_columns;
    /* These are read by ptx_look_up(), at offsets with no lower bits than `table_strides` has. */
    uint32_t tables;
    uint64_t table_strides;

    uint32_t axes;     /* bit i: rows run along axis i */
    uint32_t folds;    /* calls of ptx_fold() */
    bool writes_first; /* its full-size outputs come before its one fold */
    bool is_ordered;   /* it uses the columns' numbers over several axes, or in any order */
    bool numbers_rows; /* it calls ptx_row_index() */
    bool limits_rows;  /* it calls ptx_limit() */
    bool is_invariant; /* its additions' order depends only on the row's length, not on the next
                          three */

    ptx_strategy strategy;
    const ptxrt_attribute *tiling; /* of PTX_TILING_SPEC; may be NULL */
    ptx_tiling wish;

    /* The kernel's own part of the variant, and the same in words for the label; may be NULL. */
    uint8_t options[PTX_ROW_OPTION_BYTES];
    const char *options_label;
    const ptxrt_operand_spec *specs; /* lets the label name the optional operands; may be NULL */
    /* The struct that its ptx_arg() reads, of up to PTX_ROW_ARGUMENT_BYTES; may be NULL. */
    const void *arguments;
    uint32_t argument_bytes;
} ptx_job;

#define PTX_BATCH_INVARIANT_SPEC                                                                   \
    {                                                                                              \
        .name = "batch_invariant",                                                                 \
        .summary = "A row's bits depend on neither its batch, its address nor the tuning",         \
        .type = PTXRT_ATTRIBUTE_BOOL                                                               \
    }

/* The `tiling` attribute of a map, its check, and the wish that it makes. */
#define PTX_MAP_TILING_SPEC                                                                        \
    {                                                                                              \
        .name = "tiling", .summary = "For tuning: threads a block, vectors a thread",              \
        .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE                              \
    }
ptxrt_status ptx_check_map_tiling(ptxrt_host *host, const ptxrt_attribute *tiling);
ptx_tiling ptx_map_tiling(const ptxrt_attribute *tiling);

/* A map over the call's operands, in schema order. Its first option is the kernel's index. */
ptx_job ptx_job_of(const ptxrt_call *call, const ptxrt_kernel_spec *kernels);

/* The operand with a dimension of size 1 at each place in `axes`, as the result counts them. */
ptxrt_operand ptx_unsqueeze(const ptxrt_operand *operand, uint32_t axes);

/* All of launch_config(), candidates included. Any size may be 0. */
ptxrt_status ptx_job_launch(const ptx_job *job, const ptxrt_target *target,
                            const ptxrt_limits *limits, ptxrt_host *host);

#endif
