/* On a GPU, batches of calls alternate with batches of plain copies that move as many bytes. Both
 * rotate through several times the L2's size, so that they measure the memory bus.
 *
 * Calls in a row may overlap, which copies and an application's other kernels do not. So both are
 * timed again with an empty kernel after each. */
#include "bench.h"
#include "calls/buffers.h"
#include "gpu/driver.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

enum { BATCHES = 11, L2_MULTIPLE = 4, MAX_SETS = 4096, MAX_BATCH_CALLS = 1 << 16 };

/* Long enough that the wait at a batch's end, some microseconds, does not show. */
static const double batch_seconds = 0.02;

typedef struct rig {
    buffers held;
    gpu_driver *gpu;
    size_t sets;
    void *copies; /* for each set, a source and then a destination */
    size_t copy_bytes;
} rig;

typedef struct workload {
    ptxrt_status (*queue)(const rig *bench, size_t set);
    bool is_separated;
    size_t next_set, batch_calls;
    double seconds[BATCHES]; /* for one call */
} workload;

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
    double start = now();

    for (size_t i = 0; i < work->batch_calls; i++)
        if (!succeeded(work->queue(bench, work->next_set++ % bench->sets)) ||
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

static double median(workload *work)
{
    qsort(work->seconds, BATCHES, sizeof work->seconds[0], compare_times);
    return work->seconds[BATCHES / 2];
}

static bool measure(const rig *bench, uint64_t least_bytes, json_t *answer)
{
    workload calls = {.queue = queue_call}, copies = {.queue = queue_copy};
    workload separated_calls = {.queue = queue_call, .is_separated = true};
    workload separated_copies = {.queue = queue_copy, .is_separated = true};
    workload *turns[] = {&calls, &copies, &separated_calls, &separated_copies};

    for (size_t turn = 0; turn < LENGTH_OF(turns); turn++)
        if (!size_batch(bench, turns[turn]))
            return false;
    for (int i = 0; i < BATCHES; i++)
        for (size_t turn = 0; turn < LENGTH_OF(turns); turn++)
            if (!run_batch(bench, turns[turn], &turns[turn]->seconds[i]))
                return false;

    double speed = (double)least_bytes / median(&calls) / 1e9;
    double copy_speed = 2 * (double)bench->copy_bytes / median(&copies) / 1e9;
    json_put(answer, "us", json_number(median(&calls) * 1e6));
    json_put(answer, "fastest_us", json_number(calls.seconds[0] * 1e6));
    json_put(answer, "slowest_us", json_number(calls.seconds[BATCHES - 1] * 1e6));
    json_put(answer, "gbps", json_number(speed));
    json_put(answer, "copy_gbps", json_number(copy_speed));
    json_put(answer, "copy_share", json_number(speed / copy_speed));
    json_put(answer, "separated_us", json_number(median(&separated_calls) * 1e6));
    json_put(answer, "separated_copy_share",
             json_number(median(&separated_copies) / median(&separated_calls)));
    json_put(answer, "batches", json_integer(BATCHES));
    json_put(answer, "batch_calls", json_integer((json_int_t)calls.batch_calls));
    json_put(answer, "buffer_sets", json_integer((json_int_t)bench->sets));
    return true;
}

/* The least bytes are what a call brings into the L2, but its whole operands take up memory. */
static size_t count_sets(const invocation *self, uint64_t least_bytes)
{
    const ptxrt_device_info *info = ptxrt_device_describe(self->device);
    double set_bytes = (double)least_bytes;

    for (size_t i = 0; i < self->request->operand_count; i++)
        set_bytes += (double)buffer_pitch(self->request->operands[i].span.bytes);
    size_t wanted = howmany(L2_MULTIPLE * info->limits->l2_bytes, least_bytes);
    size_t affordable = (size_t)((double)info->memory_bytes / 4 / set_bytes);
    return MAX(MIN(MIN(wanted, affordable), MAX_SETS), 1);
}

bool bench_time(const invocation *self, const ptxrt_report *plan, json_t *answer)
{
    if (!options_allow(&self->typed, ~OPTION_BIT(OPTION_BLOCKS), "a GPU, which runs every block"))
        return false;
    if (plan->launch_count == 0 || plan->least_bytes == 0)
        return fail("the call moves no data, so there is nothing to time");

    rig bench = {
        .sets = count_sets(self, plan->least_bytes),
        .copy_bytes = howmany(plan->least_bytes, 2),
    };
    bool ok = call_load(self->request) && (bench.gpu = gpu_driver_open(self->device)) &&
              buffers_create(&bench.held, self->device, self->request, bench.sets) &&
              succeeded(ptxrt_alloc(self->device, 2 * bench.sets * buffer_pitch(bench.copy_bytes),
                                    &bench.copies)) &&
              measure(&bench, plan->least_bytes, answer);
    ptxrt_free(self->device, bench.copies);
    buffers_free(&bench.held);
    gpu_driver_close(bench.gpu);
    return ok;
}

void bench_print_times(const json_t *answer)
{
    printf("launches      %lld\n", json_integer_at(answer, "launches"));
    printf("least bytes   %lld\n", json_integer_at(answer, "least_bytes"));
    printf("time          %.2f us (%.2f to %.2f), the median of %lld batches of %lld call%s\n",
           json_number_at(answer, "us"), json_number_at(answer, "fastest_us"),
           json_number_at(answer, "slowest_us"), json_integer_at(answer, "batches"),
           json_integer_at(answer, "batch_calls"), plural(json_integer_at(answer, "batch_calls")));
    printf("speed         %.4g GB/s, %.1f%% of a device copy's %.4g GB/s\n",
           json_number_at(answer, "gbps"), 100 * json_number_at(answer, "copy_share"),
           json_number_at(answer, "copy_gbps"));
    printf(
        "separated     %.2f us with an empty kernel between calls, %.1f%% of such copies' speed\n",
        json_number_at(answer, "separated_us"),
        100 * json_number_at(answer, "separated_copy_share"));
}
