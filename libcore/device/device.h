#ifndef LIBCORE_DEVICE_H
#define LIBCORE_DEVICE_H

#include "cache/module_cache.h"
#include "driver/device_name.h"
#include "runtime.h"

#include <stdatomic.h>

/* One life of the primary context, and the handles that die when the application resets it. */
typedef struct context_life {
    CUcontext context;
    unsigned long long id;
    CUmemoryPool pool; /* NULL where the device has no pools */
    module_cache modules;
    CUmodule cluster_probe; /* or NULL; kept, since unloading can spoil another thread's capture */
    struct context_life *earlier; /* kept until closing, since other threads may still read it */
} context_life;

struct ptxrt_device {
    ptxrt_runtime *runtime;
    const driver *api; /* NULL for a bare target */
    CUdevice handle;
    _Atomic(context_life *) life;
    pthread_mutex_t renewing; /* held to replace `life` */
    bool has_pools;

    ptxrt_device_info info;
    ptxrt_target target;
    ptxrt_limits limits;
    char name[DEVICE_NAME_BYTES], model[256];

    ptxrt_device *prev, *next; /* in the runtime's list */
};

/* A thread's stay in the device's context, and what it must put back on leaving. */
typedef struct visit {
    ptxrt_device *device;
    context_life *life;
    bool pushed, relaxed;
    int capture_mode;
} visit;

/* False for a bare target, and for a GPU after fork(). Takes no lock. */
static inline bool device_is_usable(const ptxrt_device *device)
{
    return device->info.kind == PTXRT_DEVICE_CUDA ? !driver_lost_in_fork() : device->api != NULL;
}

COLD ptxrt_status device_fail_unusable(const ptxrt_device *device);

/* Makes the context current. Call context_leave() whether or not it succeeds. */
ptxrt_status context_enter(ptxrt_device *device, visit *stay);

/* Until leaving, allows the calls that another thread's graph capture would forbid. */
ptxrt_status context_relax(visit *stay);

/* Gives `status`, or else its own failure. */
ptxrt_status context_leave(visit *stay, ptxrt_status status);

ptxrt_status context_open(ptxrt_device *device);
void context_close(ptxrt_device *device);

/* The context's current life, if it has not been reset; else NULL. */
context_life *context_if_alive(ptxrt_device *device);

/* Lowers the limit on clusters to what the driver can launch. */
ptxrt_status device_measure_clusters(ptxrt_device *device);

ptxrt_status scratch_pool_create(const ptxrt_device *device, CUmemoryPool *pool);
ptxrt_status scratch_take(visit *stay, uint64_t bytes, CUstream stream, CUdeviceptr *address);
ptxrt_status scratch_give_back(visit *stay, CUdeviceptr address, CUstream stream,
                               ptxrt_status status);

#endif
