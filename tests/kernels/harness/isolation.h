/* Drives a plugin through dlopen and its four functions, with no core. */
#ifndef HARNESS_ISOLATION_H
#define HARNESS_ISOLATION_H

#include "call.h"
#include "support/suite.h"

typedef struct recorded_launch {
    ptxrt_launch launch; /* its key and arguments are the copies below */
    char key[PTXRT_MAX_KEY_BYTES];
    char arguments[PTXRT_MAX_ARGUMENT_BYTES];
    char label[PTXRT_MAX_LABEL_BYTES];
} recorded_launch;

/* All that the plugin told the host. */
typedef struct answers {
    ptxrt_host host;
    ptxrt_status status;
    char reason[512];
    tensor outputs[PTXRT_MAX_OPERANDS];
    recorded_launch launches[PTXRT_MAX_LAUNCHES];
    int launch_count;
    uint64_t scratch_bytes, least_bytes;
    char *ptx; /* the caller frees it */
    size_t ptx_bytes;
} answers;

/* An H100, and a V100. */
extern const ptxrt_target hopper, volta;

void answers_reset(answers *out);

/* Opens a built-in plugin for the functions below. Call it from main(). */
const ptxrt_plugin *isolate(const char *name);

/* validate(), and if that accepts, launch_config(), on a line as in call.h. */
__attribute__((format(printf, 3, 4))) void ask(answers *out, const ptxrt_target *target,
                                               const char *format, ...);

typedef struct refusal {
    const char *line;
    ptxrt_status status;
    const char *cause; /* part of the reason */
} refusal;

void expect_refusal(const refusal *row, const ptxrt_target *target);

/* The descriptor's version, the kernels' names (ended by NULL), and that each example is planned
 * and emitted the same way twice, while a cut key is refused. */
void expect_sound_plugin(const char *const *kernels);

/* How many variants the line needs as each of its dimensions that equal `last` grows from 1. */
int count_variants(const char *line, int last);

#endif
