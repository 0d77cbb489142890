#include "devices.h"
#include "run.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_DEVICES = 4, MOST_SM = 200 };

const char *const float_dtypes[4] = {"f16", "bf16", "f32", "f64"};

ptxrt_runtime *test_runtime;
static ptxrt_device *devices[MOST_DEVICES];
static int opened;

int device_count(void)
{
    return opened;
}

ptxrt_device *device_at(int index)
{
    return devices[index % opened];
}

bool is_emulator(ptxrt_device *device)
{
    return ptxrt_device_describe(device)->kind == PTXRT_DEVICE_EMULATOR;
}

bool has_clusters(ptxrt_device *device)
{
    return ptxrt_device_describe(device)->target->features & PTXRT_FEATURE_CLUSTERS;
}

ptxrt_device *target_device(int sm)
{
    static ptxrt_device *targets[MOST_SM];
    char name[32];

    snprintf(name, sizeof name, "target:sm_%d", sm);
    if (!targets[sm] && ptxrt_device_open(test_runtime, name, &targets[sm]) != PTXRT_OK)
        ck_abort_msg("%s", ptxrt_last_error());
    return targets[sm];
}

int run_kernel_suite(int argc, char **argv, Suite *(*make_suite)(void))
{
    static const char *const poses[MOST_DEVICES] = {"emulator:sm_90", "emulator:sm_80",
                                                    "emulator:sm_75", "emulator:sm_70"};
    ptxrt_open_options options = {.size = sizeof options, .flags = PTXRT_OPEN_NO_DISK_CACHE};
    ptxrt_status status = ptxrt_open(&options, &test_runtime);
    int result = EXIT_FAILURE;

    for (; status == PTXRT_OK && opened < (argc > 1 ? 1 : MOST_DEVICES); opened++)
        status =
            ptxrt_device_open(test_runtime, argc > 1 ? argv[1] : poses[opened], &devices[opened]);
    /* A child cannot use its parent's driver, and one process compiles each variant once. */
    setenv("CK_FORK", "no", 1);
    if (status == PTXRT_OK)
        result = run_suite(make_suite());
    else if (argc > 1 && (status == PTXRT_NO_DRIVER || status == PTXRT_NOT_FOUND))
        result = skip_suite(ptxrt_last_error());
    else
        fprintf(stderr, "%s\n", ptxrt_last_error());
    ptxrt_close(test_runtime);
    return result;
}
