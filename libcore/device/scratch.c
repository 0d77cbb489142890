/* Scratch comes from a private pool in stream order, so no two calls in flight share any. */
#include "device.h"

static ptxrt_status fail_without_pools(const ptxrt_device *device)
{
    return fail(PTXRT_UNSUPPORTED, "%s has no memory pools", device->name);
}

static ptxrt_status create_pool(const ptxrt_device *device, CUmemoryPool *pool)
{
    const driver *api = device->api;
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->handle},
    };
    /* By default a pool gives its memory back at each synchronisation, and may reuse a block by
     * making one stream wait for another. */
    uint64_t keep_everything = UINT64_MAX;
    int never = 0;

    if (!device->has_pools)
        return fail_without_pools(device);
    CUresult result = api->cuMemPoolCreate(pool, &properties);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        return fail_without_pools(device);
    TRY(driver_check(api, result, "cuMemPoolCreate"));
    ptxrt_status status = DRIVER_CALL(api, cuMemPoolSetAttribute, *pool,
                                      CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything);
    if (status == PTXRT_OK)
        status = DRIVER_CALL(api, cuMemPoolSetAttribute, *pool,
                             CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &never);
    if (status != PTXRT_OK)
        api->cuMemPoolDestroy(*pool);
    return status;
}

/* A pool reserves more addresses than the GPU has memory, so only a call that needs it asks. */
COLD static ptxrt_status add_pool(ptxrt_device *device, _Atomic(CUmemoryPool) *pool)
{
    ptxrt_status status = PTXRT_OK;
    CUmemoryPool made;

    pthread_mutex_lock(&device->growing);
    if (!atomic_load(pool)) {
        status = create_pool(device, &made);
        atomic_store(pool, status == PTXRT_OK ? made : NULL);
    }
    pthread_mutex_unlock(&device->growing);
    return status == PTXRT_OK ? status
                              : fail_adding(status, "; pass your own in ptxrt_run_options");
}

void scratch_pool_destroy(const driver *api, _Atomic(CUmemoryPool) *pool)
{
    CUmemoryPool old = atomic_exchange(pool, NULL);

    if (old)
        api->cuMemPoolDestroy(old);
}

static _Atomic(CUmemoryPool) *pool_of(const visit *stay)
{
    return stay->life->is_callers ? &stay->device->callers_pool : &stay->device->primary_pool;
}

ptxrt_status scratch_prepare(visit *stay)
{
    TRY(context_relax(stay));
    return atomic_load(pool_of(stay)) ? PTXRT_OK : add_pool(stay->device, pool_of(stay));
}

ptxrt_status scratch_take(visit *stay, uint64_t bytes, CUstream stream, CUdeviceptr *address)
{
    ptxrt_status status = scratch_prepare(stay);

    if (status == PTXRT_OK)
        status = DRIVER_CALL(stay->device->api, cuMemAllocFromPoolAsync, address, bytes,
                             atomic_load(pool_of(stay)), stream);
    if (status != PTXRT_OK)
        error_prepend("cannot get %llu bytes of scratch: ", (unsigned long long)bytes);
    return status;
}

ptxrt_status scratch_give_back(visit *stay, CUdeviceptr address, CUstream stream,
                               ptxrt_status status)
{
    return DRIVER_CALL_AFTER(status, stay->device->api, cuMemFreeAsync, address, stream);
}
