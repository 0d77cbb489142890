#ifndef CAUSAL_H
#define CAUSAL_H

#include "../softmax_rows/softmax_rows.h"

#define CAUSAL_NAME "causal_softmax"

enum { CAUSAL_SEQ_LEN = SOFTMAX_SHARED_ATTRIBUTES, CAUSAL_ALIGN, CAUSAL_WINDOW };
enum { ALIGN_TOP_LEFT, ALIGN_BOTTOM_RIGHT };
enum { OPTION_BOTTOM_RIGHT = SOFTMAX_FIRST_OWN_OPTION, OPTION_WINDOW };

typedef struct causal_arguments {
    softmax_arguments softmax;
    ptx_divisor seq_len;
    int64_t window;
} causal_arguments;

static inline int64_t causal_columns(const ptxrt_operand *x)
{
    return x->shape[x->rank - 1];
}

/* A lone row is a matrix of one row. */
static inline int64_t causal_seq_len(const ptxrt_call *call)
{
    const ptxrt_attribute *seq_len = ptxrt_call_attribute(call, CAUSAL_SEQ_LEN);
    const ptxrt_operand *x = ptxrt_call_operand(call, SOFTMAX_X);

    return seq_len->present ? seq_len->integer : x->rank > 1 ? x->shape[x->rank - 2] : 1;
}

ptxrt_status causal_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host);

ptx_row_algorithm causal_row;

#endif
