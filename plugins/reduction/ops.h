/* A reduction is a table row: lift a batch of elements to a state, merge states, finish one.
 * The layouts name no op. */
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
    OP_COUNT
};

/* Elements of one output that a thread holds at once, in rising order. Those past the end come
 * last, and hold the op's padding. */
typedef struct batch {
    ptx_tile values;
    ptx_value is_real[PTX_TILE_ELEMENTS];
    /* Element i has the index first_index (u64) + offsets[i] * index_step (u32). */
    uint32_t offsets[PTX_TILE_ELEMENTS];
    ptx_value first_index, index_step;
} batch;

typedef struct reduction_op reduction_op;
struct reduction_op {
    const char *name;
    ptx_state (*lift)(const batch *elements, const reduction_op *op);
    ptx_state (*merge)(ptx_state a, ptx_state b, const void *op);
    /* `divisor` is the call's: see divisor_of() in plan.c. */
    ptx_value (*finish)(ptx_state state, ptx_value divisor);
    ptx_fold_fn *fold;
    double padding;    /* changes no result */
    double of_nothing; /* the result for no elements */
    uint8_t values;    /* in a state */
    bool has_integer;  /* one of which has 64 bits */
    bool gives_index;  /* so the elements' order matters */
};

extern const reduction_op reduction_ops[OP_COUNT];

/* The ops that have a file of their own. */
ptx_state product_lift(const batch *elements, const reduction_op *op);
ptx_state product_merge(ptx_state a, ptx_state b, const void *op);
ptx_value product_finish(ptx_state state, ptx_value divisor);
ptx_state variance_lift(const batch *elements, const reduction_op *op);
ptx_state variance_merge(ptx_state a, ptx_state b, const void *op);
ptx_value variance_finish(ptx_state state, ptx_value divisor);

/* The sum of (factor * value)^2. */
ptx_value sum_of_squares(const ptx_tile *values, double factor);

#endif
