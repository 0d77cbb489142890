/* Sharing contexts with an application that may switch them, capture in them or reset them. */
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

static inline ptxrt_status switch_context(visit *stay, CUcontext current, CUcontext wanted)
{
    if (current != wanted) {
        TRY(DRIVER_CALL(stay->device->api, cuCtxPushCurrent_v2, wanted));
        stay->pushed = true;
    }
    return PTXRT_OK;
}

static ptxrt_status make_current(visit *stay, CUcontext context)
{
    CUcontext current;

    TRY(DRIVER_CALL(stay->device->api, cuCtxGetCurrent, &current));
    return switch_context(stay, current, context);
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

/* Retaining wakes a context that was reset. A reset leaves our earlier hold in place, so one of
 * the two is released, and the device always has exactly one. */
static ptxrt_status begin_life(ptxrt_device *device)
{
    context_life *life = calloc(1, sizeof *life);

    if (!life)
        return fail_no_memory();
    life->earlier = atomic_load(&device->primary);
    ptxrt_status status =
        DRIVER_CALL(device->api, cuDevicePrimaryCtxRetain, &life->context, device->handle);
    if (status != PTXRT_OK) {
        free(life);
        return status;
    }
    status = DRIVER_CALL(device->api, cuCtxGetId, life->context, &life->id);
    scratch_pool_destroy(device->api, &device->primary_pool);
    if (status != PTXRT_OK || life->earlier)
        device->api->cuDevicePrimaryCtxRelease_v2(device->handle);
    if (status == PTXRT_OK)
        atomic_store(&device->primary, life);
    else
        free(life);
    return status;
}

ptxrt_status context_open(ptxrt_device *device)
{
    visit stay = {.device = device};
    ptxrt_status status = context_relax(&stay);

    if (status == PTXRT_OK)
        status = begin_life(device);
    return context_leave(&stay, status);
}

static bool means_no_context(CUresult result)
{
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT;
}

static inline ptxrt_status check_alive(const driver *api, const context_life *life, bool *alive)
{
    unsigned long long id = 0;
    CUresult result = api->cuCtxGetId(life->context, &id);

    *alive = result == CUDA_SUCCESS && id == life->id;
    return means_no_context(result) ? PTXRT_OK : driver_check(api, result, "cuCtxGetId");
}

COLD static ptxrt_status renew(ptxrt_device *device, const context_life *dead)
{
    ptxrt_status status = PTXRT_OK;

    pthread_mutex_lock(&device->growing);
    if (atomic_load(&device->primary) == dead) {
        log_line(&device->runtime->log, PTXRT_LOG_DEBUG,
                 "%s: the context was reset, so kernels will be loaded again", device->name);
        status = context_open(device);
    }
    pthread_mutex_unlock(&device->growing);
    return status;
}

static inline ptxrt_status begin_visit(ptxrt_device *device, visit *stay, CUcontext *current)
{
    *stay = (visit){.device = device, .life = atomic_load(&device->primary)};
    *current = NULL;
    if (!device_is_usable(device))
        return device_fail_unusable(device);
    return DRIVER_CALL(device->api, cuCtxGetCurrent, current);
}

static inline ptxrt_status enter_primary(visit *stay, CUcontext current)
{
    bool alive;

    TRY(check_alive(stay->device->api, stay->life, &alive));
    if (!alive) {
        TRY(renew(stay->device, stay->life));
        stay->life = atomic_load(&stay->device->primary);
    }
    return switch_context(stay, current, stay->life->context);
}

ptxrt_status context_enter_primary(ptxrt_device *device, visit *stay)
{
    CUcontext current;

    TRY(begin_visit(device, stay, &current));
    return enter_primary(stay, current);
}

/* A new context may have an old one's handle, but never its id. */
static context_life *find_callers_life(ptxrt_device *device, unsigned long long id)
{
    context_life *life = atomic_load(&device->callers);

    while (life && life->id != id)
        life = life->earlier;
    return life;
}

COLD static context_life *add_callers_life(ptxrt_device *device, CUcontext context,
                                           unsigned long long id)
{
    pthread_mutex_lock(&device->growing);
    context_life *life = find_callers_life(device, id);
    if (!life && (life = calloc(1, sizeof *life))) {
        life->context = context;
        life->id = id;
        life->is_callers = true;
        life->earlier = atomic_load(&device->callers);
        atomic_store(&device->callers, life);
    }
    pthread_mutex_unlock(&device->growing);
    return life;
}

/* `wanted` is not the device's primary context, and may be another device's. */
__attribute__((noinline)) static ptxrt_status enter_other(visit *stay, CUcontext current,
                                                          CUcontext wanted, bool is_streams)
{
    ptxrt_device *device = stay->device;
    CUdevice owner = device->handle;
    unsigned long long id;

    TRY(switch_context(stay, current, wanted));
    CUresult result = device->api->cuCtxGetDevice(&owner);
    if (!is_streams && (means_no_context(result) || owner != device->handle))
        return enter_primary(stay, current);
    TRY(driver_check(device->api, result, "cuCtxGetDevice"));
    if (owner != device->handle)
        return fail(PTXRT_INVALID, "the stream belongs to another GPU than %s", device->name);

    TRY(DRIVER_CALL(device->api, cuCtxGetId, wanted, &id));
    stay->life = find_callers_life(device, id);
    if (!stay->life)
        stay->life = add_callers_life(device, wanted, id);
    return stay->life ? PTXRT_OK : fail_no_memory();
}

ptxrt_status context_enter(ptxrt_device *device, CUstream stream, visit *stay)
{
    bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    CUcontext current;

    TRY(begin_visit(device, stay, &current));
    CUcontext wanted = current;
    CUresult asked = is_default ? CUDA_SUCCESS : device->api->cuStreamGetCtx(stream, &wanted);
    /* A stream whose capture went wrong does not tell its context, yet that capture must end. */
    if (asked == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        wanted = current;
    else if (asked != CUDA_SUCCESS)
        return driver_check(device->api, asked, "cuStreamGetCtx");
    if (wanted && wanted != stay->life->context)
        return enter_other(stay, current, wanted, !is_default && asked == CUDA_SUCCESS);
    return enter_primary(stay, current);
}

context_life *context_if_alive(ptxrt_device *device)
{
    context_life *life = atomic_load(&device->primary);
    bool alive = false;

    if (life && device_is_usable(device))
        check_alive(device->api, life, &alive);
    return alive ? life : NULL;
}

static void unload_modules(const driver *api, context_life *life)
{
    module_cache_unload(&life->modules, api);
    if (life->cluster_probe)
        api->cuModuleUnload(life->cluster_probe);
    if (life->fence)
        api->cuModuleUnload(life->fence);
}

/* The caller's other contexts may be gone, and a dead handle must not even be asked about. Their
 * modules go when they do. */
static void unload_from_current(ptxrt_device *device)
{
    unsigned long long id;

    if (!atomic_load(&device->callers) || device->api->cuCtxGetId(NULL, &id) != CUDA_SUCCESS)
        return;
    context_life *life = find_callers_life(device, id);
    if (life)
        unload_modules(device->api, life);
}

static ptxrt_status destroy_handles(visit *stay, context_life *life)
{
    ptxrt_device *device = stay->device;
    bool alive;

    TRY(context_relax(stay));
    scratch_pool_destroy(device->api, &device->primary_pool);
    scratch_pool_destroy(device->api, &device->callers_pool);
    TRY(check_alive(device->api, life, &alive));
    if (!alive)
        return PTXRT_OK;
    TRY(make_current(stay, life->context));
    unload_modules(device->api, life);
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
    unload_from_current(device);
    device->api->cuDevicePrimaryCtxRelease_v2(device->handle);
    if (stay.relaxed)
        device->api->cuThreadExchangeStreamCaptureMode(&stay.capture_mode);
}

static void free_lives(context_life *life)
{
    while (life) {
        context_life *earlier = life->earlier;
        module_cache_free(&life->modules);
        free(life);
        life = earlier;
    }
}

void context_close(ptxrt_device *device)
{
    context_life *life = atomic_load(&device->primary);

    if (life && device_is_usable(device))
        release_context(device, life);
    free_lives(life);
    free_lives(atomic_load(&device->callers));
}
