/* The reductions by their definitions, in long double. */
#ifndef TESTS_REDUCTION_REFERENCE_H
#define TESTS_REDUCTION_REFERENCE_H

#include "harness/draw.h"
#include "harness/run.h"

enum { REDUCTIONS = 12 };

/* Without their "reduce_". */
extern const char *const reductions[REDUCTIONS];

/* Brings a product's factors near 1 in size, so that its result says something. */
void make_factors_plausible(test_call *call);

/* Compares y with the reference, within the documented accuracy. */
void expect_reduction(test_call *call);

/* Runs, compares and frees the call. */
void run_reduction(test_call *call, ptxrt_device *device);

#endif
