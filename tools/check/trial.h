/* Runs a loaded call with its tensors laid out in one way, and watches what it writes. */
#ifndef TOOLS_CHECK_TRIAL_H
#define TOOLS_CHECK_TRIAL_H

#include "check.h"

typedef enum layout {
    LAYOUT_ALIGNED,
    LAYOUT_SHIFTED,
    LAYOUT_PADDED,
    LAYOUT_SPACED,
    LAYOUT_IN_PLACE,
    LAYOUT_COUNT
} layout;

extern const char *const layout_names[LAYOUT_COUNT];

typedef enum verdict { TRIAL_PASSED, TRIAL_REFUSED, TRIAL_SKIPPED, TRIAL_FAILED } verdict;

/* By the call's operands. Only outputs have data. */
typedef struct results {
    tensor at[PTXRT_MAX_OPERANDS];
} results;

/* Runs it twice, the second time with the blocks reversed and other garbage in the outputs. A
 * failure is recorded as a finding. The caller frees *got whatever the verdict. */
verdict trial_run(checker *self, const example *sample, ptxrt_device *device, layout shape,
                  results *got);

void results_free(results *got);

#endif
