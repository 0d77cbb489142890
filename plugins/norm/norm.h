#ifndef NORM_H
#define NORM_H

#include <ptxrt/sdk.h>

enum { RMS_NORM, LAYER_NORM, RMS_NORM_BACKWARD, LAYER_NORM_BACKWARD };

/* The jobs' operands, which are layer_norm's. rms_norm lacks some. */
enum { X, WEIGHT, BIAS, RESIDUAL, Y, SUM, MEAN, RSTD, FORWARD_OPERANDS };
enum {
    DY = 1,
    SAVED_MEAN,
    SAVED_RSTD,
    BACKWARD_WEIGHT,
    DSUM,
    DX,
    DWEIGHT,
    DBIAS,
    BACKWARD_OPERANDS
};
enum { OPTION_HAS_OFFSET = 1 };

typedef struct norm_arguments {
    ptx_real weight_offset, columns, inverse_columns, eps, root_eps;
} norm_arguments;

ptx_formula norm_forward, norm_backward;

#endif
