/* Enough of the driver's memory calls that a program needs no CUDA headers. */
#include "device.h"

static ptxrt_status enter_relaxed(ptxrt_device *device, CUstream stream, visit *stay)
{
    TRY(context_enter(device, stream, stay));
    return context_relax(stay);
}

ptxrt_status ptxrt_alloc(ptxrt_device *device, size_t bytes, void **memory)
{
    CUdeviceptr address = 0;
    visit stay;

    if (!device || !memory)
        return fail_null("device and memory");
    *memory = NULL;
    ptxrt_status status = enter_relaxed(device, NULL, &stay);
    if (status == PTXRT_OK && bytes)
        status = DRIVER_CALL(device->api, cuMemAlloc_v2, &address, bytes);
    bool allocated = status == PTXRT_OK && bytes;
    status = context_leave(&stay, status);
    if (status == PTXRT_OK) {
        *memory = (void *)(uintptr_t)address;
        return status;
    }
    if (allocated)
        ptxrt_free(device, (void *)(uintptr_t)address);
    return fail_within(status, "cannot allocate %zu bytes on %s: ", bytes, device->name);
}

ptxrt_status ptxrt_free(ptxrt_device *device, void *memory)
{
    visit stay;

    if (!memory)
        return PTXRT_OK;
    if (!device)
        return fail_null("device");
    ptxrt_status status = enter_relaxed(device, NULL, &stay);
    if (status == PTXRT_OK)
        status = DRIVER_CALL(device->api, cuMemFree_v2, (uintptr_t)memory);
    return context_leave(&stay, status);
}

ptxrt_status ptxrt_copy(ptxrt_device *device, void *to, const void *from, size_t bytes,
                        void *stream)
{
    visit stay;

    if (!device || (bytes && (!to || !from)))
        return fail_null("device, to and from");
    ptxrt_status status = enter_relaxed(device, stream, &stay);
    if (status == PTXRT_OK && bytes)
        status =
            DRIVER_CALL(device->api, cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, bytes, stream);
    return context_leave(&stay, status);
}

ptxrt_status ptxrt_synchronize(ptxrt_device *device, void *stream)
{
    visit stay;

    if (!device)
        return fail_null("device");
    ptxrt_status status = enter_relaxed(device, stream, &stay);
    if (status == PTXRT_OK)
        status = DRIVER_CALL(device->api, cuStreamSynchronize, stream);
    return context_leave(&stay, status);
}
