#include "timing.h"

#include "failure.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

enum { L2_MULTIPLE = 4, MAX_SETS = 4096, MAX_BATCH_CALLS = 1 << 16 };

/* Long enough that the wait at a batch's end, some microseconds, does not show. */
static const double batch_seconds = 0.02;

static ptxrt_status queue_call(const rig *bench, size_t set)
{
    const call *request = bench->held.request;

    buffers_select(&bench->held, set);
    return ptxrt_run(bench->held.device, request->kernel, request->args, request->arg_count, NULL);
}

static ptxrt_status queue_copy(const rig *bench, size_t set)
{
    size_t pitch = buffer_pitch(bench->copy_bytes);
    char *source = (char *)bench->copies + 2 * set * pitch;

    return ptxrt_copy(bench->held.device, source + pitch, source, bench->copy_bytes, NULL);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool run_batch(const rig *bench, workload *work, double *seconds_each)
{
    ptxrt_status (*queue)(const rig *, size_t) = work->is_copy ? queue_copy : queue_call;
    double start = now();

    if (bench->candidate)
        *bench->candidate = work->candidate;
    for (size_t i = 0; i < work->batch_calls; i++)
        if (!succeeded(queue(bench, work->next_set++ % bench->sets)) ||
            (work->is_separated && !gpu_queue_separator(bench->gpu)))
            return false;
    if (!succeeded(ptxrt_synchronize(bench->held.device, NULL)))
        return false;
    *seconds_each = (now() - start) / (double)work->batch_calls;
    return true;
}

/* The first call compiles, and the growing batches wake the GPU's clocks. */
static bool size_batch(const rig *bench, workload *work)
{
    double each;

    work->batch_calls = 1;
    if (!run_batch(bench, work, &each))
        return false;
    while (run_batch(bench, work, &each)) {
        if (each * (double)work->batch_calls >= batch_seconds ||
            work->batch_calls == MAX_BATCH_CALLS)
            return true;
        work->batch_calls *= 2;
    }
    return false;
}

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;

    return (first > second) - (first < second);
}

bool rig_measure(const rig *bench, workload *turns, size_t count)
{
    for (size_t turn = 0; turn < count; turn++)
        if (!turns[turn].batch_calls && !size_batch(bench, &turns[turn]))
            return false;
    for (int i = 0; i < BATCHES; i++)
        for (size_t turn = 0; turn < count; turn++)
            if (!run_batch(bench, &turns[turn], &turns[turn].seconds[i]))
                return false;
    for (size_t turn = 0; turn < count; turn++)
        qsort(turns[turn].seconds, BATCHES, sizeof(double), compare_times);
    return true;
}

/* The least bytes are what a call brings into the L2, but its whole operands take up memory. */
static size_t count_sets(const ptxrt_device *device, const call *request, uint64_t least_bytes)
{
    const ptxrt_device_info *info = ptxrt_device_describe(device);
    double set_bytes = (double)least_bytes;

    for (size_t i = 0; i < request->operand_count; i++)
        set_bytes += (double)buffer_pitch(request->operands[i].span.bytes);
    size_t wanted = howmany(L2_MULTIPLE * info->limits->l2_bytes, least_bytes);
    size_t affordable = (size_t)((double)info->memory_bytes / 4 / set_bytes);
    return MAX(MIN(MIN(wanted, affordable), MAX_SETS), 1);
}

bool rig_create(rig *bench, ptxrt_device *device, call *request, uint64_t least_bytes,
                size_t spare_sets)
{
    *bench = (rig){.held.device = device,
                   .sets = count_sets(device, request, least_bytes),
                   .copy_bytes = howmany(least_bytes, 2)};
    return call_load_for_timing(request) && (bench->gpu = gpu_driver_open(device)) &&
           buffers_create(&bench->held, device, request, bench->sets + spare_sets) &&
           succeeded(ptxrt_alloc(device, 2 * bench->sets * buffer_pitch(bench->copy_bytes),
                                 &bench->copies));
}

void rig_free(rig *bench)
{
    ptxrt_free(bench->held.device, bench->copies);
    buffers_free(&bench->held);
    gpu_driver_close(bench->gpu);
}
