/* The order of the operands and attributes, for all that reads a call. */
#ifndef BIAS_ADD_SCHEMA_H
#define BIAS_ADD_SCHEMA_H

#include "variant.h"

enum { OPERAND_X, OPERAND_BIAS, OPERAND_RESIDUAL, OPERAND_Y, OPERANDS };
enum { AXIS, ACTIVATION, OUT_DTYPE, TILING, ATTRIBUTES };
enum { TILING_THREADS, TILING_LOADS, TILING_ITEMS };

ptxrt_status bias_add_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                    const ptxrt_limits *limits, ptxrt_host *host);

#endif
