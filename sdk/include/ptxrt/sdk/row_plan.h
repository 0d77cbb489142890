/* The launch side of row kernels: those that read a row, fold it once, and write a row. The SDK
 * picks the layout and the tiling, and <ptxrt/sdk/row.h> writes the kernel for them.
 * Threads and ownership: see <ptxrt/sdk.h>. */
#ifndef PTXRT_SDK_ROW_PLAN_H
#define PTXRT_SDK_ROW_PLAN_H

#include <ptxrt/plugin.h>
#include <stdbool.h>

#define PTX_ROW_OPERANDS 8
#define PTX_ROW_OPTION_BYTES 8
#define PTX_ROW_ARGUMENT_BYTES 104

/* The first two operands of a job. The others are inputs, or hold one value per row. */
enum { PTX_ROW_INPUT, PTX_ROW_OUTPUT };

/* Who holds a row: at most a warp, a block, a cluster, or blocks that read it twice. */
typedef enum ptx_strategy {
    PTX_STRATEGY_AUTO,
    PTX_STRATEGY_WARP,
    PTX_STRATEGY_BLOCK,
    PTX_STRATEGY_CLUSTER,
    PTX_STRATEGY_SPLIT
} ptx_strategy;

/* The `strategy` and `tiling` attributes. */
extern const char *const ptx_strategy_names[];
#define PTX_STRATEGY_SPEC                                                                          \
    {                                                                                              \
        .name = "strategy",                                                                        \
        .summary = "Who holds a row; for tests, it changes only the last bits",                    \
        .type = PTXRT_ATTRIBUTE_ENUM, .choices = ptx_strategy_names                                \
    }
#define PTX_TILING_SPEC                                                                            \
    {                                                                                              \
        .name = "tiling",                                                                          \
        .summary = "For tuning: threads a row in each block, loads a thread, blocks a cluster",    \
        .type = PTXRT_ATTRIBUTE_INT_LIST, .presence = PTXRT_OMITTABLE                              \
    }

typedef struct ptx_row_job {
    const char *name; /* of the entry: a static string */
    /* Each is NULL, absent, or broadcasts to the input. Only the input must be there. */
    const ptxrt_operand *operands[PTX_ROW_OPERANDS];
    uint32_t per_row; /* bit i: operand i has one value per row */
    uint32_t axis;
    bool is_heavy;     /* it keeps two values an element, so a thread should take fewer */
    bool may_cramp;    /* it heeds ptx_row_is_cramped() */
    bool limits_rows;  /* it calls ptx_row_limit() */
    bool numbers_rows; /* it calls ptx_row_number() */
    ptx_strategy strategy;
    const ptxrt_attribute *tiling; /* may be NULL */

    /* The kernel's own part of the variant, and the same in words for the label; may be NULL. */
    uint8_t options[PTX_ROW_OPTION_BYTES];
    const char *options_label;
    /* The struct that its ptx_arg() reads; may be NULL. */
    const void *arguments;
    uint32_t argument_bytes;
} ptx_row_job;

/* All of launch_config() for such a job. Rows may have any length, 0 included. */
ptxrt_status ptx_rows_launch(const ptx_row_job *job, const ptxrt_target *target,
                             const ptxrt_limits *limits, ptxrt_host *host);

#endif
