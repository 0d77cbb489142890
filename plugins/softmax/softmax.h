#ifndef SOFTMAX_H
#define SOFTMAX_H

#include "../softmax_rows/softmax_rows.h"

enum { SOFTMAX, LOG_SOFTMAX, SOFTMAX_BACKWARD, LOG_SOFTMAX_BACKWARD, KERNEL_COUNT };

enum { FORWARD_AXIS = SOFTMAX_SHARED_ATTRIBUTES };
enum { BACKWARD_Y = PTX_ROW_INPUT, BACKWARD_DX = PTX_ROW_OUTPUT, BACKWARD_DY };
enum { BACKWARD_AXIS, BACKWARD_SCALE, BACKWARD_STRATEGY, BACKWARD_TILING };

/* Beside SOFTMAX_IS_LOG, which the backward kernels use too. */
enum { OPTION_KERNEL = SOFTMAX_FIRST_OWN_OPTION };

extern const ptxrt_kernel_spec softmax_kernels[KERNEL_COUNT];

static inline bool is_backward(uint32_t kernel)
{
    return kernel >= SOFTMAX_BACKWARD;
}

ptxrt_status softmax_axis(const ptxrt_call *call, ptxrt_host *host, uint32_t *axis);

ptxrt_status softmax_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                   const ptxrt_limits *limits, ptxrt_host *host);

ptx_row_algorithm softmax_forward_row;
/* Its argument struct is the scale, as one ptx_real. */
ptx_row_algorithm softmax_backward_row;

#endif
