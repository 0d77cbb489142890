/* The NVIDIA driver or the emulator, behind one table of entry points. */
#ifndef LIBCORE_DRIVER_H
#define LIBCORE_DRIVER_H

#include "emulator_api.h"
#include "error.h"

#include <stdatomic.h>

enum { DRIVER_BUILD_BYTES = 320 };

typedef struct driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator, not an expression */
#define DECLARE_ENTRY_POINT(name, parameters) CUresult(*name) parameters;
    CUDA_FUNCTIONS(DECLARE_ENTRY_POINT)
#undef DECLARE_ENTRY_POINT
    void *library;                /* NULL until it is loaded */
    const emulator_api *emulator; /* NULL for the real one */
    int version;
    bool sees_no_gpu;
    char build[DRIVER_BUILD_BYTES]; /* tells apart compilers whose cubins may differ */
} driver;

/* Each loads and initialises its driver, unless that is done. The caller holds the runtime's lock.
 * A failure leaves it unloaded, to be tried again. */
ptxrt_status driver_load_cuda(driver *cuda);
ptxrt_status driver_load_emulator(driver *emulator, const char *directory);
void driver_unload(driver *api);

/* True in the child of a process that had initialised the real driver. */
static inline bool driver_lost_in_fork(void)
{
    extern __attribute__((visibility("hidden"))) atomic_bool driver_forked;

    return atomic_load_explicit(&driver_forked, memory_order_relaxed);
}

ptxrt_status driver_fail_forked(void);

COLD void driver_explain(const driver *api, CUresult result, const char *function);

static inline ptxrt_status driver_check(const driver *api, CUresult result, const char *function)
{
    if (result == CUDA_SUCCESS)
        return PTXRT_OK;
    driver_explain(api, result, function);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? PTXRT_NO_MEMORY : PTXRT_DRIVER_ERROR;
}

/* Calls an entry point, and turns its result into a status and a message. */
#define DRIVER_CALL(api, function, ...) driver_check(api, (api)->function(__VA_ARGS__), #function)

/* For cleanup: always makes the call, but keeps the status and message of an earlier failure. */
#define DRIVER_CALL_AFTER(status, api, function, ...)                                              \
    ((status) == PTXRT_OK ? DRIVER_CALL(api, function, __VA_ARGS__)                                \
                          : ((api)->function(__VA_ARGS__), (status)))

#endif
