/* The driver's rules for devices, contexts, handles and launches. */
#include "harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INVALID = CUDA_ERROR_INVALID_VALUE, BAD_CLUSTER = CUDA_ERROR_INVALID_CLUSTER_SIZE };

static const struct {
    unsigned sm;
    int shared_kib, threads, has_clusters;
} devices[] = {{70, 96, 2048, 0},  {75, 64, 1024, 0},  {80, 163, 2048, 0}, {86, 99, 1536, 0},
               {90, 227, 2048, 1}, {120, 99, 1536, 1}, {250, 99, 1536, 1}};

static int attribute_of(CUdevice device, int attribute)
{
    int value;

    ASSERT_OK(driver.cuDeviceGetAttribute(&value, attribute, device));
    return value;
}

START_TEST(a_posed_device_has_its_sms_limits)
{
    CUdevice device = use_sm(devices[_i].sm);
    CUfunction function;

    ck_assert_int_eq(use_sm(devices[_i].sm), device);
    ck_assert_int_eq(attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                     devices[_i].sm);
    ck_assert_int_eq(attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 4);
    ck_assert_int_eq(attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
                     devices[_i].threads);
    ck_assert_int_eq(attribute_of(device, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH),
                     devices[_i].has_clusters);
    ASSERT_OK(load_entry(kernel_text(70, ""), "k", &function));
    ck_assert_int_eq(!launch_on(function, (geometry){2, .cluster = 2}, NULL, NULL),
                     devices[_i].has_clusters);

    int most = devices[_i].shared_kib * 1024 - 256;
    int dynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    ASSERT_REFUSED(driver.cuFuncSetAttribute(function, dynamic, most + 1), INVALID, "over the");
    ASSERT_OK(driver.cuFuncSetAttribute(function, dynamic, most));
    ASSERT_OK(launch_on(function, (geometry){.shared_bytes = most}, NULL, NULL));
}

static const struct {
    const char *directive;
    geometry shape;
    CUresult result;
    const char *words;
} bad_launches[] = {
    {"", {.blocks = 1U << 31}, INVALID, "the grid"},
    {"", {.threads = 1025}, INVALID, "over 1024 threads"},
    {"", {.shared_bytes = 49153}, INVALID, "opt-in"},
    {".maxntid 32, 2", {.threads = 65}, INVALID, ".maxntid"},
    {".reqntid 64", {.threads = 32}, INVALID, ".reqntid"},
    {"", {6, .cluster = 4}, BAD_CLUSTER, "does not divide"},
    {"", {16, .cluster = 16}, BAD_CLUSTER, "over 8 blocks"},
    {".explicitcluster", {.blocks = 2}, BAD_CLUSTER, "no cluster"},
    {".reqnctapercluster 2", {4, .cluster = 4}, BAD_CLUSTER, ".reqnctapercluster"},
};

START_TEST(a_launch_over_a_limit_is_refused)
{
    char text[256];
    CUfunction function;

    snprintf(text, sizeof text, ".version 8.0 .target sm_90 .address_size 64 .entry k() %s {}",
             bad_launches[_i].directive);
    ASSERT_OK(load_entry(text, "k", &function));
    ASSERT_REFUSED(launch_with(function, bad_launches[_i].shape, NULL, 0), bad_launches[_i].result,
                   bad_launches[_i].words);
}

START_TEST(arguments_and_tall_grids_are_checked)
{
    CUfunction function = load_kernel("");
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = NULL};
    char bytes[24] = {0};

    ASSERT_REFUSED(launch_with(function, (geometry){0}, bytes, sizeof bytes), INVALID, "take 16");
    ASSERT_REFUSED(driver.cuLaunchKernelEx(&config, function, NULL, NULL), INVALID, "no argument");
    config.gridDimY = 65536;
    ASSERT_REFUSED(driver.cuLaunchKernelEx(&config, function, (void *[]){bytes, bytes}, NULL),
                   INVALID, "the grid (1,65536,1)");
}

START_TEST(an_image_loads_on_its_own_sm_only)
{
    const char *text = kernel_text(80, "");
    CUlinkState link;
    CUfunction function;
    char image[1024];
    void *linked;
    size_t size;

    ASSERT_OK(driver.cuLinkCreate_v2(0, NULL, NULL, &link));
    ASSERT_OK(driver.cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, (void *)text, strlen(text), "k", 0,
                                      NULL, NULL));
    ASSERT_OK(driver.cuLinkComplete(link, &linked, &size));
    memcpy(memset(image, '!', sizeof image), linked, size);
    ASSERT_OK(driver.cuLinkDestroy(link));
    ASSERT_OK(load_entry(image, "k", &function));
    use_sm(80);
    ASSERT_REFUSED(load_entry(image, "k", &function), CUDA_ERROR_NO_BINARY_FOR_GPU, "sm_80");
}

START_TEST(a_stored_image_of_version_1_loads)
{
    CUfunction function;

    ASSERT_OK(load_entry("\177ptxrt emulator image 1 for sm_90\n"
                         ".version 8.0 .target sm_90 .address_size 64 .entry k() {}",
                         "k", &function));
    ASSERT_OK(launch_with(function, (geometry){0}, NULL, 0));
}

START_TEST(each_listed_gpu_has_its_own_objects)
{
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUcontext contexts[2];
    CUmemoryPool pool;
    CUdeviceptr address;
    int count;

    load_emulator();
    ASSERT_REFUSED(driver.cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED, "cuInit");
    ASSERT_OK(driver.cuInit(0));
    ASSERT_OK(driver.cuDeviceGetCount(&count));
    ck_assert_int_eq(count, 2);
    for (int i = 0; i < 2; i++)
        ASSERT_OK(driver.cuDevicePrimaryCtxRetain(&contexts[i], i));
    ASSERT_REFUSED(driver.cuMemAlloc_v2(&address, 4), CUDA_ERROR_INVALID_CONTEXT, "no current");

    ASSERT_OK(driver.cuCtxPushCurrent_v2(contexts[0]));
    CUfunction function = load_kernel("");
    ASSERT_OK(driver.cuMemPoolCreate(&pool, &properties));
    ASSERT_OK(driver.cuMemAlloc_v2(&address, 4));
    ASSERT_OK(driver.cuCtxPushCurrent_v2(contexts[1]));
    ASSERT_REFUSED(launch_on(function, (geometry){0}, NULL, NULL), CUDA_ERROR_INVALID_HANDLE,
                   "function belongs to another context");
    ASSERT_REFUSED(driver.cuMemAllocFromPoolAsync(&address, 4, pool, NULL),
                   CUDA_ERROR_INVALID_HANDLE, "pool belongs to another device");
    ASSERT_REFUSED(driver.cuMemFree_v2(address), INVALID, "not a live allocation");
    ASSERT_OK(driver.cuCtxPopCurrent_v2(NULL));
    ASSERT_OK(launch_on(function, (geometry){0}, NULL, NULL));
    ASSERT_REFUSED(driver.cuMemcpyAsync(address + 1, (uintptr_t)&count, 4, NULL), INVALID,
                   "overruns");
}

START_TEST(handles_die_with_their_context)
{
    CUdevice device = use_sm(90);
    CUfunction function = load_kernel("");
    CUcontext before;
    CUcontext after;
    unsigned long long ids[2];

    ASSERT_OK(driver.cuCtxGetCurrent(&before));
    ASSERT_OK(driver.cuCtxGetId(before, &ids[0]));
    ASSERT_OK(
        (_i ? driver.cuDevicePrimaryCtxReset_v2 : driver.cuDevicePrimaryCtxRelease_v2)(device));
    ASSERT_REFUSED(driver.cuCtxGetId(before, &ids[1]), CUDA_ERROR_CONTEXT_IS_DESTROYED, "reset");
    ASSERT_OK(driver.cuDevicePrimaryCtxRetain(&after, device));
    ASSERT_OK(driver.cuCtxGetId(after, &ids[1]));
    ck_assert(after == before && ids[0] != ids[1]);
    ASSERT_OK(launch_on(load_kernel(""), (geometry){0}, NULL, NULL));
    ASSERT_REFUSED(launch_on(function, (geometry){0}, NULL, NULL), CUDA_ERROR_INVALID_HANDLE,
                   "dead handle");
}

START_TEST(results_have_names)
{
    const char *text;

    ASSERT_OK(driver.cuGetErrorName(CUDA_ERROR_INVALID_VALUE, &text));
    ck_assert_str_eq(text, "CUDA_ERROR_INVALID_VALUE");
    ASSERT_OK(driver.cuGetErrorString(CUDA_SUCCESS, &text));
    ck_assert_str_eq(text, "no error");
    ck_assert_int_eq(driver.cuGetErrorName(CU_JIT_ERROR_LOG_BUFFER, &text), INVALID);
}

static CUresult init_in_a_child(void)
{
    pid_t child = fork();
    int status;

    if (!child)
        _exit(driver.cuInit(0));
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFEXITED(status));
    return WEXITSTATUS(status);
}

START_TEST(a_child_may_start_the_driver_only_if_its_parent_has_not)
{
    load_emulator();
    ck_assert_int_eq(init_in_a_child(), CUDA_SUCCESS);
    ASSERT_OK(driver.cuInit(0));
    ck_assert_int_eq(init_in_a_child(), CUDA_ERROR_NOT_INITIALIZED);
}

enum { WORKERS = 16 };

static struct {
    CUcontext context;
    CUfunction function;
    long launches;
    unsigned total;
} work;

static void *launch_repeatedly(void *failed)
{
    CUresult result = driver.cuCtxSetCurrent(work.context);

    for (long i = 0; i < work.launches && !result; i++)
        result = run_on(work.function, (geometry){0}, NULL, 0, &work.total, sizeof work.total);
    *(CUresult *)failed = result;
    return NULL;
}

/* The address sanitizer, where it is on, sees whatever the unloaded module has left behind. */
START_TEST(threads_launch_at_once_and_the_module_unloads)
{
    const char *asked = getenv("EMULATOR_TEST_LAUNCHES");
    CUdevice device = use_sm(90);
    pthread_t workers[WORKERS];
    CUresult results[WORKERS];

    work.launches = asked ? strtol(asked, NULL, 10) : 2000;
    work.function = load_kernel("st.shared.u32 [%s], 1; bar.sync 0; red.global.add.u32 [%y], 1;");
    ASSERT_OK(driver.cuCtxGetCurrent(&work.context));
    for (int i = 0; i < WORKERS; i++)
        ck_assert_int_eq(pthread_create(&workers[i], NULL, launch_repeatedly, &results[i]), 0);
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i], NULL);
        ck_assert_int_eq(results[i], CUDA_SUCCESS);
    }
    ck_assert_uint_eq(work.total, WORKERS * work.launches);
    ASSERT_OK(driver.cuDevicePrimaryCtxRelease_v2(device));
    unload_emulator();
    ck_assert_ptr_null(dlopen(EMULATOR_PATH, RTLD_NOW | RTLD_NOLOAD));
}

int main(void)
{
    Suite *suite = suite_create("driver");
    TCase *fresh = add_case(suite, "from the start");
    TCase *launches = add_emulated_case(suite, "launches");

    tcase_add_loop_test(fresh, a_posed_device_has_its_sms_limits, 0, COUNT_OF(devices));
    tcase_add_test(fresh, each_listed_gpu_has_its_own_objects);
    tcase_add_loop_test(fresh, handles_die_with_their_context, 0, 2);
    tcase_add_test(fresh, a_child_may_start_the_driver_only_if_its_parent_has_not);
    tcase_add_test(fresh, threads_launch_at_once_and_the_module_unloads);
    tcase_add_loop_test(launches, a_launch_over_a_limit_is_refused, 0, COUNT_OF(bad_launches));
    tcase_add_test(launches, arguments_and_tall_grids_are_checked);
    tcase_add_test(launches, an_image_loads_on_its_own_sm_only);
    tcase_add_test(launches, a_stored_image_of_version_1_loads);
    tcase_add_test(launches, results_have_names);
    return run_suite(suite);
}
