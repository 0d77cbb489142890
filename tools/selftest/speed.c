/* Times one large call of each plugin against a copy of as many bytes. No figure is a failure. */
#include "gpu/timing.h"
#include "selftest.h"

#include <sys/param.h>

/* A call then lasts tens of microseconds on any GPU, which hides the cost of its launch. */
enum { ELEMENTS_PER_MULTIPROCESSOR = 1 << 17, ROW = 4096 };

/* Grows the first axis, with rows of a model's width if the plugin takes those. */
static bool enlarge(selftest *self, const example *model, bool with_wide_rows, example *made)
{
    const ptxrt_limits *limits = ptxrt_device_describe(self->device)->limits;
    int64_t wanted = (int64_t)limits->multiprocessors * ELEMENTS_PER_MULTIPROCESSOR;
    tensor large = example_lead(model)->host;

    if (with_wide_rows && large.rank > 1)
        large.shape[large.rank - 1] = ROW;
    large.shape[0] = 1;
    large.shape[0] = MAX(wanted / MAX(tensor_count(&large), 1), 1);
    /* Equal sizes change together. */
    for (uint32_t axis = 1; axis < large.rank; axis++)
        if (example_lead(model)->host.shape[axis] == example_lead(model)->host.shape[0])
            large.shape[0] = MIN(large.shape[0], ROW);
    return example_resize(&self->check, model, large.shape, made);
}

static json_t *time_call(selftest *self, const example *large, uint64_t least_bytes)
{
    workload turns[] = {{.is_separated = true}, {.is_separated = true, .is_copy = true}};
    json_t *row = NULL;
    rig bench;

    check_doing(&self->check, "timing %s %s", large->kernel->spec->name, large->text);
    if (rig_create(&bench, self->device, large->request, least_bytes, 0) &&
        rig_measure(&bench, turns, LENGTH_OF(turns))) {
        double seconds = median_seconds(&turns[0]);
        row = json_pack("{s:s, s:s, s:o, s:o, s:o, s:o}", "plugin", large->kernel->plugin->name,
                        "kernel", large->kernel->spec->name, "call", json_text(large->text), "us",
                        json_number(seconds * 1e6), "gbps",
                        json_number((double)least_bytes / seconds / 1e9), "copy_share",
                        json_number(median_seconds(&turns[1]) / seconds));
    } else {
        check_finding(&self->check, "Report it, with this whole report.", "%s", failure_message());
    }
    rig_free(&bench);
    return row;
}

static json_t *time_kernel(selftest *self, const ptxrt_kernel_info *kernel)
{
    ptxrt_report *plan = NULL;
    example model, large = {0};
    json_t *row = NULL;

    if (first_example(self, kernel, &model) && example_lead(&model))
        for (int attempt = 0; !plan && attempt < 2; attempt++) {
            example_free(&large);
            plan =
                enlarge(self, &model, attempt == 0, &large) ? plan_on(self->device, &large) : NULL;
        }
    if (plan && plan->launch_count && plan->least_bytes)
        row = time_call(self, &large, plan->least_bytes);
    else
        check_note(&self->check, "%s takes no large call like its example", kernel->spec->name);
    ptxrt_report_free(plan);
    example_free(&large);
    example_free(&model);
    return row;
}

void test_speed(selftest *self)
{
    journal *log = self->check.log;

    if (!is_gpu(self->device)) {
        check_skip(&self->check, "it needs a GPU");
        return;
    }
    json_t *timings = json_array();
    for (size_t i = 0; !log->finding_count && i < self->kernel_count; i++) {
        json_t *row = is_first_of_its_plugin(self, i) ? time_kernel(self, self->kernels[i]) : NULL;
        if (row)
            json_add(timings, row);
    }
    log->steps = (long long)json_array_size(timings);
    journal_put(log, "timings", timings);
}
