/* Contexts, and each thread's stack of current ones. */
#include "driver.h"

enum { MAX_CREATED_CONTEXTS = 64 };

/* Like the real driver's, their handles are used again. */
static context created[MAX_CREATED_CONTEXTS];

bool any_created_context_lives(void)
{
    for (size_t i = 0; i < LENGTH_OF(created); i++)
        if (created[i].id)
            return true;
    return false;
}

static bool is_created(const context *candidate)
{
    return (uintptr_t)candidate - (uintptr_t)created < sizeof created;
}

static void destroy_context(context *doomed)
{
    abandon_captures(doomed);
    destroy_objects_of(doomed);
    free_allocations(doomed);
    doomed->id = 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *retained, CUdevice device)
{
    context *found;

    ENTER(NEEDS_INIT);
    REQUIRE(retained);
    RETURN_IF_FAILED(find_device(device, &found));
    if (!found->id)
        found->id = next_serial();
    found->retains++;
    *retained = found;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    context *found;

    ENTER(NEEDS_INIT);
    RETURN_IF_FAILED(find_device(device, &found));
    if (!found->retains)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is released more than retained");
    if (!--found->retains)
        destroy_context(found);
    return CUDA_SUCCESS;
}

/* The retains stay, and so does the handle, but only a new retain brings the context back. */
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    context *found;

    ENTER(NEEDS_INIT);
    RETURN_IF_FAILED(find_device(device, &found));
    destroy_context(found);
    return CUDA_SUCCESS;
}

static context *current_context(const host_thread *thread)
{
    return thread->depth ? thread->contexts[thread->depth - 1] : NULL;
}

static CUresult check_context(const context *candidate)
{
    return is_device(candidate) || is_created(candidate)
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_INVALID_CONTEXT, "that is not a context");
}

CUresult cuCtxGetCurrent(CUcontext *current)
{
    ENTER(NEEDS_INIT);
    REQUIRE(current);
    *current = current_context(now.thread);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(device);
    *device = device_of(now.context);
    return CUDA_SUCCESS;
}

static CUresult push(host_thread *thread, context *pushed)
{
    if (thread->depth == MAX_CONTEXT_DEPTH)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%d contexts are pushed and not popped",
                      MAX_CONTEXT_DEPTH);
    thread->contexts[thread->depth++] = pushed;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *made, unsigned flags, CUdevice device)
{
    context *primary;
    context *unused = created;

    ENTER(NEEDS_INIT);
    REQUIRE(made && !flags);
    RETURN_IF_FAILED(find_device(device, &primary));
    while (is_created(unused) && unused->id)
        unused++;
    if (!is_created(unused))
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "%d contexts are created and not destroyed",
                      MAX_CREATED_CONTEXTS);
    RETURN_IF_FAILED(push(now.thread, unused));
    *unused = (context){.pose = primary->pose, .primary = primary, .id = next_serial()};
    *made = unused;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext doomed)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_created(doomed) && doomed->id);
    destroy_context(doomed);
    if (current_context(now.thread) == doomed)
        now.thread->depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext pushed)
{
    ENTER(NEEDS_INIT);
    RETURN_IF_FAILED(check_context(pushed));
    return push(now.thread, pushed);
}

CUresult cuCtxPopCurrent_v2(CUcontext *popped)
{
    ENTER(NEEDS_INIT);
    if (!now.thread->depth)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (popped)
        *popped = current_context(now.thread);
    now.thread->depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext current)
{
    ENTER(NEEDS_INIT);
    if (current)
        RETURN_IF_FAILED(check_context(current));
    if (now.thread->depth)
        now.thread->depth--;
    if (current)
        now.thread->contexts[now.thread->depth++] = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext asked, unsigned long long *id)
{
    ENTER(asked ? NEEDS_INIT : NEEDS_CONTEXT);
    REQUIRE(id);
    if (!asked)
        asked = now.context;
    RETURN_IF_FAILED(check_context(asked));
    if (!asked->id)
        return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED,
                      "the context was reset or released, and not retained since");
    *id = asked->id;
    return CUDA_SUCCESS;
}
