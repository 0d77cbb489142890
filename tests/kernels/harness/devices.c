#include "devices.h"
#include "run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 4, MOST_SM = 200 };

const char *const float_dtypes[4] = {"f16", "bf16", "f32", "f64"};

/* The emulator as it comes, a full H100, and a MIG slice; with the worst approximations each way.
 */
static const char *const poses[] = {"", "sms=132,approx=high", "sms=132", "cluster=4,approx=low"};

ptxrt_runtime *test_runtime;
static bool takes_poses;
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

/* FNV-1a, so that a call has the same pose whichever other tests run. */
static int pose_for(const char *line)
{
    uint32_t hash = 2166136261U;

    for (; *line; line++)
        hash = (hash ^ (unsigned char)*line) * 16777619U;
    return (int)(hash >> 16) % COUNT_OF(poses);
}

/* A target with no clusters takes the other options. */
static ptxrt_device *open_posed(ptxrt_device *plain, const char *options)
{
    char name[256], list[128], *rest = list;
    char *end = stpcpy(name, ptxrt_device_describe(plain)->name);
    ptxrt_device *posed = NULL;

    snprintf(list, sizeof list, "%s", options);
    for (const char *option; (option = strsep(&rest, ","));)
        if (has_clusters(plain) || !strstr(option, "cluster="))
            end = stpcpy(stpcpy(end, ","), option);
    if (ptxrt_device_open(test_runtime, name, &posed) != PTXRT_OK)
        ck_abort_msg("%s", ptxrt_last_error());
    return posed;
}

ptxrt_device *posed_device(ptxrt_device *device, const char *line)
{
    static ptxrt_device *posed[MOST_DEVICES][COUNT_OF(poses)];
    const char *chosen = getenv("POSE");
    int pose = chosen ? 0 : pose_for(line), index = 0;
    const char *options = chosen ? chosen : poses[pose];

    if (!takes_poses || !*options)
        return device;
    while (devices[index] != device)
        if (++index == opened)
            return device;
    if (!posed[index][pose])
        posed[index][pose] = open_posed(device, options);
    return posed[index][pose];
}

ptxrt_device *device_of_size(bool is_large)
{
    static const char *const names[] = {"emulator:sm_90,sms=4", "emulator:sm_90,sms=132"};
    static ptxrt_device *posed[2];

    if (!is_emulator(device_at(0)))
        return device_at(0);
    if (!posed[is_large])
        ck_assert(ptxrt_device_open(test_runtime, names[is_large], &posed[is_large]) == PTXRT_OK);
    return posed[is_large];
}

int run_kernel_suite(int argc, char **argv, Suite *(*make_suite)(void))
{
    static const char *const names[MOST_DEVICES] = {"emulator:sm_90", "emulator:sm_80",
                                                    "emulator:sm_75", "emulator:sm_70"};
    ptxrt_open_options options = {.size = sizeof options, .flags = PTXRT_OPEN_NO_DISK_CACHE};
    ptxrt_status status = ptxrt_open(&options, &test_runtime);
    int result = EXIT_FAILURE;

    for (; status == PTXRT_OK && opened < (argc > 1 ? 1 : MOST_DEVICES); opened++)
        status =
            ptxrt_device_open(test_runtime, argc > 1 ? argv[1] : names[opened], &devices[opened]);
    takes_poses = argc < 2;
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
