/* Sharing the primary context with an application that may switch it, capture in it or reset it. */
#include "device.h"

#include <stdlib.h>

ptxrt_status device_fail_unusable(const ptxrt_device *device)
{
    if (device->api)
        return driver_fail_forked();
    return fail(PTXRT_UNSUPPORTED,
                "the device '%s' only plans calls and writes PTX; open a GPU or the emulator",
                device->name);
}

static inline ptxrt_status make_current(visit *stay, CUcontext context)
{
    const driver *api = stay->device->api;
    CUcontext current;

    TRY(DRIVER_CALL(api, cuCtxGetCurrent, &current));
    if (current != context) {
        TRY(DRIVER_CALL(api, cuCtxPushCurrent_v2, context));
        stay->pushed = true;
    }
    return PTXRT_OK;
}

ptxrt_status context_relax(visit *stay)
{
    if (stay->relaxed)
        return PTXRT_OK;
    stay->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    TRY(DRIVER_CALL(stay->device->api, cuThreadExchangeStreamCaptureMode, &stay->capture_mode));
    stay->relaxed = true;
    return PTXRT_OK;
}

ptxrt_status context_leave(visit *stay, ptxrt_status status)
{
    const driver *api = stay->device->api;
    CUcontext popped;

    if (stay->pushed)
        status = DRIVER_CALL_AFTER(status, api, cuCtxPopCurrent_v2, &popped);
    if (stay->relaxed)
        status =
            DRIVER_CALL_AFTER(status, api, cuThreadExchangeStreamCaptureMode, &stay->capture_mode);
    return status;
}

static ptxrt_status furnish(visit *stay, context_life *life)
{
    ptxrt_device *device = stay->device;

    TRY(DRIVER_CALL(device->api, cuCtxGetId, life->context, &life->id));
    TRY(make_current(stay, life->context));
    return device->has_pools ? scratch_pool_create(device, &life->pool) : PTXRT_OK;
}

/* Retaining wakes a context that was reset. A reset leaves our earlier hold in place, so one of
 * the two is released, and the device always has exactly one. */
static ptxrt_status begin_life(visit *stay)
{
    ptxrt_device *device = stay->device;
    context_life *life = calloc(1, sizeof *life);

    if (!life)
        return fail_no_memory();
    life->earlier = atomic_load(&device->life);
    ptxrt_status status =
        DRIVER_CALL(device->api, cuDevicePrimaryCtxRetain, &life->context, device->handle);
    if (status != PTXRT_OK) {
        free(life);
        return status;
    }
    status = furnish(stay, life);
    if (status != PTXRT_OK || life->earlier)
        device->api->cuDevicePrimaryCtxRelease_v2(device->handle);
    if (status == PTXRT_OK)
        atomic_store(&device->life, life);
    else
        free(life);
    return status;
}

ptxrt_status context_open(ptxrt_device *device)
{
    visit stay = {.device = device};
    ptxrt_status status = context_relax(&stay);

    if (status == PTXRT_OK)
        status = begin_life(&stay);
    return context_leave(&stay, status);
}

static inline ptxrt_status check_alive(const driver *api, const context_life *life, bool *alive)
{
    unsigned long long id = 0;
    CUresult result = api->cuCtxGetId(life->context, &id);

    *alive = result == CUDA_SUCCESS && id == life->id;
    if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT)
        return PTXRT_OK;
    return driver_check(api, result, "cuCtxGetId");
}

COLD static ptxrt_status renew(ptxrt_device *device, const context_life *dead)
{
    ptxrt_status status = PTXRT_OK;

    pthread_mutex_lock(&device->renewing);
    if (atomic_load(&device->life) == dead) {
        log_line(&device->runtime->log, PTXRT_LOG_DEBUG,
                 "%s: the context was reset, so kernels will be loaded again", device->name);
        status = context_open(device);
    }
    pthread_mutex_unlock(&device->renewing);
    return status;
}

ptxrt_status context_enter(ptxrt_device *device, visit *stay)
{
    bool alive;

    *stay = (visit){.device = device, .life = atomic_load(&device->life)};
    if (!device_is_usable(device))
        return device_fail_unusable(device);
    TRY(check_alive(device->api, stay->life, &alive));
    if (!alive) {
        TRY(renew(device, stay->life));
        stay->life = atomic_load(&device->life);
    }
    return make_current(stay, stay->life->context);
}

context_life *context_if_alive(ptxrt_device *device)
{
    context_life *life = atomic_load(&device->life);
    bool alive = false;

    if (life && device_is_usable(device))
        check_alive(device->api, life, &alive);
    return alive ? life : NULL;
}

static ptxrt_status destroy_handles(visit *stay, context_life *life)
{
    const driver *api = stay->device->api;
    bool alive;

    TRY(context_relax(stay));
    TRY(check_alive(api, life, &alive));
    if (!alive)
        return PTXRT_OK;
    TRY(make_current(stay, life->context));
    module_cache_unload(&life->modules, api);
    if (life->cluster_probe)
        api->cuModuleUnload(life->cluster_probe);
    if (life->pool)
        api->cuMemPoolDestroy(life->pool);
    return PTXRT_OK;
}

static void release_context(ptxrt_device *device, context_life *life)
{
    visit stay = {.device = device};
    CUcontext popped;

    ptxrt_status status = destroy_handles(&stay, life);
    if (status != PTXRT_OK) /* closing has no status that would tell the caller to try again */
        status = destroy_handles(&stay, life);
    if (status != PTXRT_OK)
        log_line(&device->runtime->log, PTXRT_LOG_WARNING, "cannot unload the kernels of %s: %s",
                 device->name, ptxrt_last_error());
    if (stay.pushed)
        device->api->cuCtxPopCurrent_v2(&popped);
    device->api->cuDevicePrimaryCtxRelease_v2(device->handle);
    if (stay.relaxed)
        device->api->cuThreadExchangeStreamCaptureMode(&stay.capture_mode);
}

void context_close(ptxrt_device *device)
{
    context_life *life = atomic_load(&device->life);

    if (life && device_is_usable(device))
        release_context(device, life);
    while (life) {
        context_life *earlier = life->earlier;
        module_cache_free(&life->modules);
        free(life);
        life = earlier;
    }
}
