/* Sends variants through ptxas and nvlink, which the emulator cannot stand in for. */
#ifndef HARNESS_ASSEMBLE_H
#define HARNESS_ASSEMBLE_H

#include "run.h"

/* The targets that every variant must assemble for. */
extern const int assembled_sms[4];

/* main() for such a test. It skips unless both are on the PATH, or if SKIP_PTXAS is set. */
int run_assembly_suite(Suite *(*make_suite)(void));

/* Each launch of the call must assemble with no spills and no stack. A text already seen costs
 * nothing. It frees the call. */
void expect_assembles(test_call *call, int sm);

#endif
