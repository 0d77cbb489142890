/* Calls of the toy plugin's kernels on any device. Nothing here asserts, so threads and child
 * processes may use it. */
#ifndef TESTS_CORE_TOY_CALL_H
#define TESTS_CORE_TOY_CALL_H

#include <ptxrt/ptxrt.h>

enum { TOY_COUNT = 40, TOY_SCRATCH_BYTES = 256 + 4 * TOY_COUNT };

/* A status that the library never gives. */
#define WRONG_ANSWER ((ptxrt_status)15)

typedef struct toy_call {
    ptxrt_device *device;
    const char *kernel; /* "scale" or "reverse" */
    int variant;
    ptxrt_arg extra; /* one more attribute, if it has a name */
    ptxrt_run_options options;
    DLTensor x, y;
    float input[TOY_COUNT];
} toy_call;

/* Set the device, the kernel and whatever else, and then call this. */
ptxrt_status toy_allocate(toy_call *call);
ptxrt_status toy_release(toy_call *call);

/* Fills x with numbers that depend on the seed. */
ptxrt_status toy_upload(toy_call *call, int seed);
ptxrt_status toy_launch(toy_call *call);
ptxrt_status toy_verify(toy_call *call);

/* All of the above. */
ptxrt_status toy_run(toy_call call);
#define TOY_RUN(on, ...) toy_run((toy_call){.device = (on), .kernel = __VA_ARGS__})

#endif
