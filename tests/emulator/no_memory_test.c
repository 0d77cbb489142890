/* Each host allocation fails in turn. The driver is linked in, so that the linker can wrap them. */
#include "../../emulator/driver/driver.h"
#include "harness.h"

#include <errno.h>
#include <locale.h>
#include <string.h>

extern const emulator_api ptxrt_emulator_api;

static int allocations_left = -1;

#define WRAP(type, name, parameters, arguments, failure)                                           \
    type real_##name parameters __asm__("__real_" #name);                                          \
    type failing_##name parameters __asm__("__wrap_" #name);                                       \
    type failing_##name parameters                                                                 \
    {                                                                                              \
        return allocations_left >= 0 && !allocations_left-- ? (failure) : real_##name arguments;   \
    }

// clang-format off
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
WRAP(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size), ENOMEM)
WRAP(void *, tsearch, (void *key, void **root, int (*order)(const void *, const void *)), (key, root, order), NULL)
WRAP(locale_t, newlocale, (int mask, const char *name, locale_t base), (mask, name, base), NULL)
// clang-format on

static CUresult compile(CUfunction *compiled)
{
    const char *text =
        kernel_text(90, "st.f32 [%y], 1.5; cp.async.ca.shared.global [%s], [%y], 4;");
    CUlinkState link;
    void *image;

    RETURN_IF_FAILED(cuLinkCreate_v2(0, NULL, NULL, &link));
    RETURN_IF_FAILED(
        cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, (void *)text, strlen(text), "k", 0, NULL, NULL));
    RETURN_IF_FAILED(cuLinkComplete(link, &image, NULL));
    return load_entry(image, "k", compiled);
}

/* What this leaves behind goes with the context. */
static CUresult capture_and_replay(float *result)
{
    emulator_region scratch = output_region("scratch", result, sizeof *result);
    emulator_call regions = {&scratch, .region_count = 1};
    CUfunction compiled;
    CUdeviceptr address;
    CUstream stream;
    CUgraph graph;
    CUgraphExec ready;

    scratch.starts_unwritten = true;
    RETURN_IF_FAILED(compile(&compiled));
    RETURN_IF_FAILED(cuMemAlloc_v2(&address, sizeof *result));
    RETURN_IF_FAILED(launch_on(compiled, (geometry){0}, NULL, (void *)(uintptr_t)address));
    RETURN_IF_FAILED(cuStreamCreate(&stream, 0));
    RETURN_IF_FAILED(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    RETURN_IF_FAILED(cuMemcpyAsync(address, address, sizeof *result, stream));
    RETURN_IF_FAILED(emulator->begin_call(&regions));

    CUresult launched = launch_on(compiled, (geometry){.stream = stream}, NULL, result);
    emulator->end_call();
    RETURN_IF_FAILED(launched);
    RETURN_IF_FAILED(cuStreamEndCapture(stream, &graph));
    RETURN_IF_FAILED(cuGraphInstantiateWithFlags(&ready, graph, 0));
    return cuGraphLaunch(ready, stream);
}

static CUresult whole_life(float *result)
{
    CUcontext retained;

    RETURN_IF_FAILED(cuInit(0));
    RETURN_IF_FAILED(cuDevicePrimaryCtxRetain(&retained, 0));
    RETURN_IF_FAILED(cuCtxSetCurrent(retained));

    CUresult outcome = capture_and_replay(result);
    RETURN_IF_FAILED(cuDevicePrimaryCtxRelease_v2(0));
    return outcome;
}

START_TEST(each_failure_is_reported_and_survived)
{
    float result = 0;
    int failures = 0;

#define LINK_DIRECTLY(name, parameters) driver.name = (name);
    CUDA_FUNCTIONS(LINK_DIRECTLY)
    emulator = &ptxrt_emulator_api;
    for (;; failures++) {
        allocations_left = failures;
        CUresult outcome = whole_life(&result);
        bool has_failed = allocations_left < 0;
        allocations_left = -1;

        ck_assert_int_eq(outcome, has_failed ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
        if (!has_failed)
            break;
        assert_fault_says("out of memory");
    }
    ck_assert_int_gt(failures, 30);
    ck_assert(result == 1.5F);
}

int main(void)
{
    Suite *suite = suite_create("no memory");

    tcase_add_test(add_case(suite, "allocations"), each_failure_is_reported_and_survived);
    return run_suite(suite);
}
