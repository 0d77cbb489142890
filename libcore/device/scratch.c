/* Scratch comes from a private pool in stream order, so no two calls in flight share any. */
#include "device.h"

ptxrt_status scratch_pool_create(const ptxrt_device *device, CUmemoryPool *pool)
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

    CUresult result = api->cuMemPoolCreate(pool, &properties);
    if (result == CUDA_ERROR_NOT_SUPPORTED) {
        *pool = NULL;
        return PTXRT_OK;
    }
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

ptxrt_status scratch_take(visit *stay, uint64_t bytes, CUstream stream, CUdeviceptr *address)
{
    CUmemoryPool pool = stay->life->pool;

    if (!pool)
        return fail(PTXRT_UNSUPPORTED,
                    "the call needs %llu bytes of scratch, and %s has no memory pools; pass your "
                    "own in ptxrt_run_options",
                    (unsigned long long)bytes, stay->device->name);
    TRY(context_relax(stay));
    ptxrt_status status =
        DRIVER_CALL(stay->device->api, cuMemAllocFromPoolAsync, address, bytes, pool, stream);
    if (status != PTXRT_OK)
        error_prepend("cannot get %llu bytes of scratch: ", (unsigned long long)bytes);
    return status;
}

ptxrt_status scratch_give_back(visit *stay, CUdeviceptr address, CUstream stream,
                               ptxrt_status status)
{
    return DRIVER_CALL_AFTER(status, stay->device->api, cuMemFreeAsync, address, stream);
}
