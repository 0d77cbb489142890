/* Preloaded into the command, this makes the shim a GPU whose times are scripted. The monotonic
 * clock then moves only by what launches and copies take.
 *
 *   MOCK_TIMES="32:10 64:8"   milliseconds for a launch, by the threads of its blocks
 *   MOCK_NOISE=0.05           each is off by up to that share, as drawn from MOCK_SEED
 *   MOCK_NO_GPU=1             the driver sees none */
#include "shim.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern shim_controls shim;

static const double copy_milliseconds = 4;
static double milliseconds;
static unsigned short noise_state[3] = {1, 2, 3};

static double number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtod(text, NULL) : 0;
}

static void pass_time(double scripted)
{
    milliseconds += scripted * (1 + number_in("MOCK_NOISE") * (2 * erand48(noise_state) - 1));
}

static void time_launch(const CUlaunchConfig *launch)
{
    for (char *at = getenv("MOCK_TIMES"); at && *at;) {
        unsigned long threads = strtoul(at, &at, 10);
        double scripted = strtod(at + 1, &at);
        if (threads == launch->blockDimX)
            pass_time(scripted);
    }
}

static CUresult time_copy(shim_function function, const char *name)
{
    (void)name;
    if (function == SHIM_cuMemcpyAsync)
        pass_time(copy_milliseconds);
    return CUDA_SUCCESS;
}

__attribute__((constructor)) static void start_stopwatch(void)
{
    shim.meddle = time_copy;
    shim.watch_launch = time_launch;
    noise_state[2] = (unsigned short)number_in("MOCK_SEED");
    if (getenv("MOCK_NO_GPU"))
        shim.init_result = CUDA_ERROR_NO_DEVICE;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
    long long nanoseconds = (long long)(milliseconds * 1e6);

    if (clock != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
    return 0;
}
