/* The norms and their gradients in long double. */
#ifndef NORM_REFERENCE_H
#define NORM_REFERENCE_H

#include "harness/family.h"

void expect_norm(test_call *call);

/* Gives a backward call the `mean` and `rstd` of its `x`. */
void prepare_statistics(test_call *call, uint64_t *seed);
void expect_norm_backward(test_call *call);

#endif
