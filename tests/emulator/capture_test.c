/* Stream capture: what it forbids, what it records, and how that replays. */
#include "harness.h"

#include <pthread.h>

enum {
    GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL,
    LOCAL = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
    RELAXED = CU_STREAM_CAPTURE_MODE_RELAXED,
    UNSUPPORTED = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
};

static CUcontext context;
static CUstream stream, other_stream;
static CUmemoryPool pool;

static void begin_capture(int mode, unsigned stream_flags)
{
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, use_sm(90)}};

    ASSERT_OK(driver.cuCtxGetCurrent(&context));
    ASSERT_OK(driver.cuMemPoolCreate(&pool, &properties));
    ASSERT_OK(driver.cuStreamCreate(&stream, stream_flags));
    ASSERT_OK(driver.cuStreamCreate(&other_stream, 0));
    ASSERT_OK(driver.cuStreamBeginCapture_v2(stream, mode));
}

static CUgraphExec end_capture(void)
{
    CUgraph graph;
    CUgraphExec ready;

    ASSERT_OK(driver.cuStreamEndCapture(stream, &graph));
    ASSERT_OK(driver.cuGraphInstantiateWithFlags(&ready, graph, 0));
    ASSERT_OK(driver.cuGraphDestroy(graph));
    return ready;
}

static CUresult allocate(void)
{
    return driver.cuMemAlloc_v2(&(CUdeviceptr){0}, 4);
}

static CUresult allocate_elsewhere(void)
{
    return driver.cuMemAllocFromPoolAsync(&(CUdeviceptr){0}, 4, pool, other_stream);
}

static CUresult load_module(void)
{
    return load_entry(kernel_text(90, ""), "k", &(CUfunction){0});
}

static CUresult synchronise(void)
{
    return driver.cuStreamSynchronize(stream);
}

static CUresult use_legacy_stream(void)
{
    return driver.cuMemcpyAsync(0, 0, 0, NULL);
}

typedef struct rule {
    CUresult (*action)(void);
    int capture_mode, thread_mode;
    bool in_another_thread;
    unsigned stream_flags;
    CUresult result;
} rule;

static const rule rules[] = {
    {allocate, GLOBAL, GLOBAL, false, 0, UNSUPPORTED},
    {allocate, GLOBAL, GLOBAL, true, 0, UNSUPPORTED},
    {allocate, GLOBAL, LOCAL, false, 0, UNSUPPORTED},
    {allocate, GLOBAL, LOCAL, true, 0, CUDA_SUCCESS},
    {allocate, GLOBAL, RELAXED, false, 0, CUDA_SUCCESS},
    {allocate, LOCAL, GLOBAL, false, 0, UNSUPPORTED},
    {allocate, LOCAL, GLOBAL, true, 0, CUDA_SUCCESS},
    {allocate, RELAXED, GLOBAL, false, 0, CUDA_SUCCESS},
    {allocate_elsewhere, GLOBAL, GLOBAL, true, 0, UNSUPPORTED},
    {load_module, GLOBAL, GLOBAL, false, 0, UNSUPPORTED},
    {load_module, GLOBAL, RELAXED, false, 0, CUDA_SUCCESS},
    {synchronise, RELAXED, RELAXED, false, 0, UNSUPPORTED},
    {use_legacy_stream, RELAXED, RELAXED, true, 0, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
    {use_legacy_stream, GLOBAL, GLOBAL, false, CU_STREAM_NON_BLOCKING, CUDA_SUCCESS},
};

/* Replaces the rule's result with the one that came. */
static void *try_action(void *argument)
{
    rule *tried = argument;

    driver.cuCtxSetCurrent(context);
    driver.cuThreadExchangeStreamCaptureMode(&tried->thread_mode);
    tried->result = tried->action();
    return NULL;
}

START_TEST(a_forbidden_call_fails_and_spoils_the_capture)
{
    rule tried = rules[_i];
    pthread_t thread;
    CUgraph graph;
    int status;

    begin_capture(tried.capture_mode, tried.stream_flags);
    if (tried.in_another_thread) {
        ck_assert_int_eq(pthread_create(&thread, NULL, try_action, &tried), 0);
        pthread_join(thread, NULL);
    } else {
        try_action(&tried);
    }
    ck_assert_int_eq(tried.result, rules[_i].result);
    ASSERT_OK(driver.cuStreamIsCapturing(stream, &status));
    ck_assert_int_eq(status, tried.result ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                          : CU_STREAM_CAPTURE_STATUS_ACTIVE);
    ck_assert_int_eq(driver.cuStreamEndCapture(stream, &graph),
                     tried.result ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
    ASSERT_OK(allocate());
}

START_TEST(a_call_with_scratch_replays_on_new_input)
{
    CUdeviceptr address;
    int x = 0;
    int y = 0;
    int copy = 0;

    begin_capture(RELAXED, 0);
    CUfunction doubler = load_kernel("ld.u32 %r0, [%x]; add.u32 %r0, %r0, %r0; st.u32 [%y], %r0;");
    ASSERT_OK(driver.cuMemAllocFromPoolAsync(&address, sizeof x, pool, stream));

    void *scratch = (void *)(uintptr_t)address;
    emulator_region regions[] = {input_region("x", &x, sizeof x), output_region("y", &y, sizeof y),
                                 output_region("scratch", scratch, sizeof x)};
    regions[2].starts_unwritten = true;
    emulator_call call = {regions, .region_count = 3};
    ASSERT_OK(emulator->begin_call(&call));
    ASSERT_OK(launch_on(doubler, (geometry){.stream = stream}, &x, scratch));
    ASSERT_OK(launch_on(doubler, (geometry){.stream = stream}, scratch, &y));
    emulator->end_call();
    ASSERT_OK(driver.cuMemFreeAsync(address, stream));
    ASSERT_OK(driver.cuMemcpyAsync((uintptr_t)&copy, (uintptr_t)&y, sizeof y, stream));

    CUgraphExec ready = end_capture();
    for (x = 1; x < 4; x++) {
        ck_assert_int_eq(copy, 4 * (x - 1));
        ASSERT_OK(driver.cuGraphLaunch(ready, other_stream));
    }
    ck_assert_int_eq(copy, 12);
    ASSERT_OK(driver.cuGraphExecDestroy(ready));
    ASSERT_REFUSED(driver.cuMemFree_v2(address), CUDA_ERROR_INVALID_VALUE, "not a live allocation");
}

START_TEST(a_graph_dies_with_its_module)
{
    CUmodule module;
    CUfunction function;

    begin_capture(RELAXED, 0);
    ASSERT_OK(driver.cuModuleLoadData(&module, kernel_text(90, "")));
    ASSERT_OK(driver.cuModuleGetFunction(&function, module, "k"));
    ASSERT_OK(launch_on(function, (geometry){.stream = stream}, NULL, NULL));

    CUgraphExec ready = end_capture();
    ASSERT_OK(driver.cuGraphLaunch(ready, stream));
    ASSERT_OK(driver.cuModuleUnload(module));
    ASSERT_REFUSED(driver.cuGraphLaunch(ready, stream), CUDA_ERROR_INVALID_HANDLE, "dead handle");
}

START_TEST(unloading_spoils_even_a_relaxed_capture)
{
    CUmodule module;

    begin_capture(RELAXED, CU_STREAM_NON_BLOCKING);
    ASSERT_OK(driver.cuModuleLoadData(&module, kernel_text(90, "")));
    ASSERT_OK(driver.cuModuleUnload(module));
    ASSERT_REFUSED(driver.cuStreamEndCapture(stream, &(CUgraph){0}),
                   CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "invalidated");
}

static void *query_own_stream(void *status)
{
    driver.cuCtxSetCurrent(context);
    driver.cuStreamIsCapturing(CU_STREAM_PER_THREAD, status);
    return NULL;
}

START_TEST(the_per_thread_stream_is_each_threads_own)
{
    pthread_t thread;
    int status = -1;

    begin_capture(RELAXED, 0);
    ASSERT_OK(driver.cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, LOCAL));
    query_own_stream(&status);
    ck_assert_int_eq(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    ck_assert_int_eq(pthread_create(&thread, NULL, query_own_stream, &status), 0);
    pthread_join(thread, NULL);
    ck_assert_int_eq(status, CU_STREAM_CAPTURE_STATUS_NONE);
}

int main(void)
{
    Suite *suite = suite_create("capture");
    TCase *all = add_case(suite, "capture");

    tcase_add_loop_test(all, a_forbidden_call_fails_and_spoils_the_capture, 0, COUNT_OF(rules));
    tcase_add_test(all, a_call_with_scratch_replays_on_new_input);
    tcase_add_test(all, a_graph_dies_with_its_module);
    tcase_add_test(all, unloading_spoils_even_a_relaxed_capture);
    tcase_add_test(all, the_per_thread_stream_is_each_threads_own);
    return run_suite(suite);
}
