/* A sum of exponentials that cannot overflow, as the state (top, sum): it stands for
 * sum * 2^(rate * top). The top is never below the lowest finite value, so a slice that is all -inf
 * has a sum of 0, not NaN. A NaN or +inf term makes the sum NaN.
 * Threads and ownership: see <ptxrt/sdk.h>. */
#ifndef PTXRT_SDK_EXP_SUM_H
#define PTXRT_SDK_EXP_SUM_H

#include <ptxrt/sdk/team.h>

enum { PTX_TOP, PTX_SUM };

/* The sum of no terms. */
ptx_state ptx_exp_sum_empty(ptx_writer *w, ptx_type type);

/* It borrows *rate, which is positive: PTX_LOG2_E for powers of e. */
ptx_merger ptx_exp_sum_merger(const ptx_value *rate);

/* 2^(rate * (x - top)). Subtracting first keeps large arguments accurate. */
ptx_value ptx_exp_below(ptx_value x, ptx_value top, ptx_value rate);

#endif
