/* Streams and the rules of capture. Work runs at once, so a stream holds nothing else. */
#include "driver.h"

#include <stdlib.h>
#include <utlist.h>

typedef struct capture {
    struct capture *next, *prev;
    CUstream stream;
    const context *context;
    uint64_t thread;
    int mode;
    bool is_blocking, is_invalid;
    recording *graph;
} capture;

static capture *captures;

/* A stream's object points here when it synchronises with the legacy stream. */
static char blocking_mark;

static bool is_legacy(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY;
}

static CUresult find_stream(const session *now, CUstream stream, capture **found, bool *is_blocking)
{
    void *mark = &blocking_mark;

    *found = NULL;
    if (!is_legacy(stream) && stream != CU_STREAM_PER_THREAD)
        RETURN_IF_FAILED(find_object(stream, STREAM, now->context, &mark));
    if (is_blocking)
        *is_blocking = mark;
    for (capture *each = captures; each; each = each->next)
        if (each->stream == stream && each->context == now->context &&
            (stream != CU_STREAM_PER_THREAD || each->thread == now->thread->serial))
            *found = each;
    return CUDA_SUCCESS;
}

static void end_capture(capture *ended)
{
    DL_DELETE(captures, ended);
    if (ended->graph)
        drop_recording(ended->graph);
    free(ended);
}

void abandon_captures(const context *owner)
{
    for (capture *each = captures, *next; each; each = next) {
        next = each->next;
        if (each->context == owner)
            end_capture(each);
    }
}

void invalidate_captures(const context *owner)
{
    for (capture *each = captures; each; each = each->next)
        each->is_invalid |= each->context == owner;
}

CUresult check_capture_mode(const session *now, const char *action)
{
    int mode = now->thread->capture_mode;
    CUresult result = CUDA_SUCCESS;

    for (capture *each = captures; each; each = each->next) {
        bool is_own = each->thread == now->thread->serial;

        if (mode == CU_STREAM_CAPTURE_MODE_RELAXED || each->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
            continue;
        if (!is_own &&
            (mode != CU_STREAM_CAPTURE_MODE_GLOBAL || each->mode != CU_STREAM_CAPTURE_MODE_GLOBAL))
            continue;
        each->is_invalid = true;
        result = refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                        "%s is not allowed while %s thread captures, unless in relaxed mode",
                        action, is_own ? "this" : "another");
    }
    return result;
}

static CUresult check_legacy_use(const session *now, const char *action, bool invalidates)
{
    CUresult result = CUDA_SUCCESS;

    for (capture *each = captures; each; each = each->next) {
        if (each->context != now->context || !each->is_blocking)
            continue;
        each->is_invalid |= invalidates;
        result =
            refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                   "%s on the legacy stream would depend on a stream that is capturing", action);
    }
    return result;
}

static CUresult refuse_invalidated(void)
{
    return refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                  "an earlier error has invalidated the stream's capture");
}

CUresult use_stream(const session *now, CUstream stream, const char *action, recording **graph)
{
    capture *found;

    *graph = NULL;
    if (is_legacy(stream))
        return check_legacy_use(now, action, true);
    RETURN_IF_FAILED(find_stream(now, stream, &found, NULL));
    if (!found)
        return CUDA_SUCCESS;
    *graph = found->graph;
    return found->is_invalid ? refuse_invalidated() : CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING);
    return add_object((object){0, STREAM, now.context, flags ? NULL : &blocking_mark, NULL},
                      stream);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER(NEEDS_INIT);
    RETURN_IF_FAILED(destroy_object(stream, STREAM, NULL));
    for (capture *each = captures; each; each = each->next) {
        if (each->stream == stream) {
            end_capture(each);
            break;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *owner)
{
    bool is_default = is_legacy(stream) || stream == CU_STREAM_PER_THREAD;

    ENTER(is_default ? NEEDS_CONTEXT : NEEDS_INIT);
    REQUIRE(owner);
    for (const capture *each = captures; each && !is_default; each = each->next)
        if (each->stream == stream && each->is_invalid)
            return refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the stream's capture has failed");
    *owner = now.context;
    return is_default ? CUDA_SUCCESS : find_owner(stream, STREAM, owner);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    capture *found;

    ENTER(NEEDS_CONTEXT);
    RETURN_IF_FAILED(find_stream(&now, stream, &found, NULL));
    if (found) {
        found->is_invalid = true;
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "a stream cannot be synchronised while it is capturing");
    }
    if (is_legacy(stream))
        RETURN_IF_FAILED(check_legacy_use(&now, "synchronising", true));
    return check_capture_mode(&now, "synchronising a stream");
}

static bool is_mode(int mode)
{
    return mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    ENTER(NEEDS_INIT);
    REQUIRE(mode && is_mode(*mode));

    int previous = now.thread->capture_mode;
    now.thread->capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, int *status)
{
    capture *found;

    ENTER(NEEDS_CONTEXT);
    REQUIRE(status);
    RETURN_IF_FAILED(find_stream(&now, stream, &found, NULL));
    *status = !found              ? CU_STREAM_CAPTURE_STATUS_NONE
              : found->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return is_legacy(stream) ? check_legacy_use(&now, "a query", false) : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode)
{
    capture *found;
    bool is_blocking;

    ENTER(NEEDS_CONTEXT);
    REQUIRE(is_mode(mode));
    if (is_legacy(stream))
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    RETURN_IF_FAILED(find_stream(&now, stream, &found, &is_blocking));
    if (found)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");

    capture *begun = malloc(sizeof *begun);
    recording *graph = begun ? new_recording(now.context) : NULL;
    if (!graph) {
        free(begun);
        return out_of_memory();
    }
    *begun = (capture){.stream = stream,
                       .context = now.context,
                       .thread = now.thread->serial,
                       .mode = mode,
                       .is_blocking = is_blocking,
                       .graph = graph};
    DL_APPEND(captures, begun);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    capture *found;

    ENTER(NEEDS_CONTEXT);
    REQUIRE(graph);
    *graph = NULL;
    RETURN_IF_FAILED(find_stream(&now, stream, &found, NULL));
    if (!found)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (found->mode != CU_STREAM_CAPTURE_MODE_RELAXED && found->thread != now.thread->serial)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "only the thread that began a capture may end it");
    if (found->is_invalid) {
        end_capture(found);
        return refuse_invalidated();
    }

    object finished = {0, GRAPH, now.context, found->graph, drop_recording};
    found->graph = NULL;
    end_capture(found);
    return add_object(finished, graph);
}
