#ifndef SOFTMAX_REFERENCE_H
#define SOFTMAX_REFERENCE_H

#include "harness/run.h"

/* Compares a finished call of any kernel of the two softmax plugins with the manual's formulas in
 * long double, within the manual's accuracy. */
void expect_softmax(test_call *call);

/* Runs the call, compares it and frees it. */
void run_softmax(test_call *call, ptxrt_device *device);

/* Gives `lengths` random values, a few of them outside the row, and a backward kernel's y
 * the values of a forward result. */
void make_inputs_plausible(test_call *call, uint64_t *seed);

#endif
