/* A reduction is a table row: a reducer, and how its state becomes the result. */
#ifndef REDUCTION_OPS_H
#define REDUCTION_OPS_H

#include <ptxrt/sdk.h>

/* In the order of the plugin's kernels. */
enum {
    OP_SUM,
    OP_MAX,
    OP_MIN,
    OP_PROD,
    OP_MEAN,
    OP_L1NORM,
    OP_L2NORM,
    OP_LOGSUMEXP,
    OP_VAR,
    OP_ARGMAX,
    OP_ARGMIN,
    OP_LINFNORM,
    OP_COUNT
};
enum { X, Y };

typedef struct reduction_arguments {
    ptx_real divisor; /* of a mean's sum, or a variance's squares */
} reduction_arguments;

ptx_formula reduce;

/* The ops that have a file of their own. */
extern const ptx_reducer product_reducer, variance_reducer;
ptx_value product_finish(ptx_state state, ptx_value divisor);
ptx_value variance_finish(ptx_state state, ptx_value divisor);

#endif
