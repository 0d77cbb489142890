/* Captured work, and its replay. A graph and its executable forms share one recording. */
#include "driver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* A launch when it has a function, and otherwise a copy. */
typedef struct node {
    struct node *next, *prev;
    kernel_request request;
    call *within; /* its own, an earlier node's, or NULL */
    call own_call;
    CUdeviceptr to, from;
    size_t bytes;
    uint8_t parameters[];
} node;

struct recording {
    unsigned holders;
    context *context;
    node *nodes;
    call *latest_call;
    pthread_mutex_t replaying;
};

recording *new_recording(context *owner)
{
    recording *graph = malloc(sizeof *graph);

    if (graph)
        *graph =
            (recording){.holders = 1, .context = owner, .replaying = PTHREAD_MUTEX_INITIALIZER};
    return graph;
}

void drop_recording(void *graph)
{
    recording *dropped = graph;

    if (--dropped->holders)
        return;
    for (node *each = dropped->nodes, *next; each; each = next) {
        next = each->next;
        finish_call(&each->own_call);
        free(each->own_call.regions);
        free(each);
    }
    free_allocations_of_graph(dropped->context, dropped);
    free(dropped);
}

static bool copy_call(call *copy, const call *original)
{
    *copy = *original;
    copy->has_started = false;
    copy->regions = calloc(original->region_count + 1, sizeof(region));
    for (size_t i = 0; copy->regions && i < original->region_count; i++) {
        copy->regions[i] = original->regions[i];
        copy->regions[i].written = NULL;
    }
    return copy->regions;
}

CUresult record_launch(recording *graph, const kernel_request *request, const call *within)
{
    node *added = calloc(1, sizeof *added + request->parameter_bytes);
    bool opens_call =
        within && (!graph->latest_call || graph->latest_call->serial != within->serial);

    if (!added || (opens_call && !copy_call(&added->own_call, within))) {
        free(added);
        return out_of_memory();
    }
    if (opens_call)
        graph->latest_call = &added->own_call;
    added->within = within ? graph->latest_call : NULL;
    added->request = *request;
    added->request.parameters =
        memcpy(added->parameters, request->parameters, request->parameter_bytes);
    DL_APPEND(graph->nodes, added);
    return CUDA_SUCCESS;
}

CUresult record_copy(recording *graph, CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    node *added = malloc(sizeof *added);

    if (!added)
        return out_of_memory();
    *added = (node){.to = to, .from = from, .bytes = bytes};
    DL_APPEND(graph->nodes, added);
    return CUDA_SUCCESS;
}

static CUresult replay(const session *now, recording *graph)
{
    for (node *each = graph->nodes; each; each = each->next) {
        finish_call(&each->own_call);
        if (each->request.function)
            RETURN_IF_FAILED(execute(now, &each->request, each->within));
        else
            RETURN_IF_FAILED(copy_bytes(now, each->to, each->from, each->bytes));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph handle, unsigned long long flags)
{
    recording *graph;

    (void)flags;
    ENTER(NEEDS_CONTEXT);
    REQUIRE(ready);
    RETURN_IF_FAILED(find_object(handle, GRAPH, now.context, &graph));
    graph->holders++;
    return add_object((object){0, GRAPH_EXEC, now.context, graph, drop_recording}, ready);
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream)
{
    recording *graph;
    recording *capturing;

    ENTER(NEEDS_CONTEXT);
    RETURN_IF_FAILED(find_object(ready, GRAPH_EXEC, now.context, &graph));
    RETURN_IF_FAILED(use_stream(&now, stream, "a graph launch", &capturing));
    if (capturing)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph launch cannot be captured");
    graph->holders++;
    unlock_driver();
    pthread_mutex_lock(&graph->replaying);
    lock_driver();

    CUresult result = replay(&now, graph);
    pthread_mutex_unlock(&graph->replaying);
    drop_recording(graph);
    return result;
}

CUresult cuGraphExecDestroy(CUgraphExec ready)
{
    ENTER(NEEDS_INIT);
    return destroy_object(ready, GRAPH_EXEC, NULL);
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER(NEEDS_INIT);
    return destroy_object(graph, GRAPH, NULL);
}
