/* The examples and gpu stages: each example gives one result on every device and in every layout.
 */
#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The first of each SM that changes what a generator may write, and the newest. */
static const struct {
    uint32_t sm;
    layout shape;
} settings[] = {
    {70, LAYOUT_ALIGNED}, {70, LAYOUT_SHIFTED}, {80, LAYOUT_ALIGNED},  {90, LAYOUT_SHIFTED},
    {90, LAYOUT_PADDED},  {90, LAYOUT_SPACED},  {90, LAYOUT_IN_PLACE}, {120, LAYOUT_ALIGNED},
};

enum { REFERENCE_SM = 90 };

typedef struct reference {
    results got;
    const char *device; /* NULL if the emulator could not run the example */
} reference;

/* Paths may round differently, so this is loose: it looks for a wrong element, not a wrong bit. */
static long double tolerance(const tensor *expected)
{
    long double largest = 0;
    int64_t count = dtype_is_float(expected->dtype) ? tensor_count(expected) : 0;

    for (int64_t i = 0; i < count; i++) {
        long double size = fabsl(element_get(expected->dtype, expected->data, i));
        if (isfinite(size) && size > largest)
            largest = size;
    }
    return largest / (ptxrt_dtype_bytes(expected->dtype) == 2 ? 32 : 1024) + 1e-30L;
}

static bool agree(checker *self, const char *name, const tensor *got, const tensor *expected,
                  const char *device)
{
    long double allowed = tolerance(expected);
    int64_t count = tensor_count(expected);

    for (int64_t i = 0; i < count; i++) {
        long double a = element_get(got->dtype, got->data, i);
        long double b = element_get(got->dtype, expected->data, i);
        if (a != b && !(fabsl(a - b) <= allowed) && !(isnan(a) && isnan(b)))
            return check_finding(self,
                                 "Give one result for every target and layout: follow the strides, "
                                 "read an element before overwriting it, or refuse the call as "
                                 "PTXRT_UNSUPPORTED.",
                                 "element %" PRId64 " of %s is %.9Lg, but %.9Lg when aligned on %s",
                                 i, name, a, b, device);
    }
    return true;
}

static verdict try_on(checker *self, const example *sample, ptxrt_device *device, layout shape,
                      results *got)
{
    check_doing(self, "%s %s, on %s, %s", sample->kernel->spec->name, sample->text,
                ptxrt_device_describe(device)->name, layout_names[shape]);
    return trial_run(self, sample, device, shape, got);
}

static bool matches(checker *self, const example *sample, ptxrt_device *device, layout shape,
                    const reference *expected)
{
    results got;
    verdict outcome = try_on(self, sample, device, shape, &got);
    bool ok = outcome != TRIAL_FAILED;

    self->log->steps += outcome == TRIAL_PASSED;
    for (size_t i = 0; ok && outcome == TRIAL_PASSED && i < sample->request->operand_count; i++)
        if (got.at[i].data && expected->device)
            ok = agree(self, sample->request->operands[i].name, &got.at[i], &expected->got.at[i],
                       expected->device);
    results_free(&got);
    return ok;
}

static bool make_reference(checker *self, const example *sample, reference *made)
{
    if (!call_load(sample->request))
        return check_finding(self, "Make the example small enough for any machine.", "%s",
                             failure_message());
    if (!check_device(self, PTXRT_DEVICE_EMULATOR, REFERENCE_SM))
        return true;

    uint32_t sm = example_target(self, sample, PTXRT_DEVICE_EMULATOR, REFERENCE_SM);
    ptxrt_device *device = check_device(self, PTXRT_DEVICE_EMULATOR, sm ? sm : REFERENCE_SM);
    verdict outcome = try_on(self, sample, device, LAYOUT_ALIGNED, &made->got);
    if (outcome == TRIAL_REFUSED)
        return check_finding(self, "Give an example that the plugin takes on some target.",
                             "it runs nowhere: %s", failure_message());
    if (outcome == TRIAL_PASSED)
        made->device = ptxrt_device_describe(device)->name;
    return outcome != TRIAL_FAILED;
}

static bool run_on_emulator(checker *self, const example *sample)
{
    reference expected = {0};
    bool ok = make_reference(self, sample, &expected);

    self->log->steps += expected.device != NULL;
    for (size_t i = 0; ok && expected.device && i < LENGTH_OF(settings); i++) {
        /* A plugin for newer GPUs still has to show each layout on one of them. */
        uint32_t sm = settings[i].sm == REFERENCE_SM
                          ? example_target(self, sample, PTXRT_DEVICE_EMULATOR, REFERENCE_SM)
                          : settings[i].sm;
        ptxrt_device *device = check_device(self, PTXRT_DEVICE_EMULATOR, sm);
        ok = device && matches(self, sample, device, settings[i].shape, &expected);
    }
    results_free(&expected.got);
    return ok;
}

void check_examples(checker *self)
{
    check_each_example(self, run_on_emulator);
}

static bool run_on_gpus(checker *self, const example *sample)
{
    ptxrt_device *const *gpus = self->devices[PTXRT_DEVICE_CUDA];
    reference expected = {0};
    bool ok = make_reference(self, sample, &expected);

    /* A GPU can do without the emulator. */
    *self->log->skipped = '\0';
    for (size_t i = 0; i < MAX_TARGETS && gpus[i]; i++)
        for (layout shape = 0; ok && shape < LAYOUT_COUNT; shape++)
            ok = matches(self, sample, gpus[i], shape, &expected);
    results_free(&expected.got);
    return ok;
}

/* Keeps the first GPU of each SM. */
static bool open_gpu(checker *self, int ordinal)
{
    ptxrt_device **slot = self->devices[PTXRT_DEVICE_CUDA], **last = slot + MAX_TARGETS - 1, *gpu;
    char *name = text_of("cuda:%d", ordinal);
    bool opened = ptxrt_device_open(self->runtime, name, &gpu) == PTXRT_OK;

    free(name);
    if (!opened)
        return false;
    uint32_t sm = ptxrt_device_describe(gpu)->target->device_sm;
    while (slot < last && *slot && ptxrt_device_describe(*slot)->target->device_sm != sm)
        slot++;
    if (*slot)
        ptxrt_device_close(gpu);
    else
        *slot = gpu;
    return true;
}

void check_gpu(checker *self)
{
    int count = 0;
    bool any = false;

    check_doing(self, "opening the GPUs");
    ptxrt_status status = ptxrt_device_count(self->runtime, &count);
    for (int i = 0; status == PTXRT_OK && i < count; i++)
        any |= open_gpu(self, i);
    if (any)
        check_each_example(self, run_on_gpus);
    else if (status == PTXRT_NO_DRIVER)
        check_skip(self, "no NVIDIA driver is installed");
    else
        check_skip(self, "%s",
                   status == PTXRT_OK && !count ? "there is no GPU" : ptxrt_last_error());
}
