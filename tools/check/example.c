/* The example calls, on which every stage draws. */
#include "check.h"

call *example_call(const checker *self, const ptxrt_kernel_info *kernel, const char *text)
{
    call *request = call_parse_example(self->runtime, kernel, text);
    bool ok = request && call_is_single(request);

    for (size_t i = 0; ok && i < request->operand_count; i++)
        if (request->operands[i].source == FROM_FILE)
            ok = fail("%s names a file, which users will not have", request->operands[i].name);
    if (ok && call_shape(request))
        return request;
    call_destroy(request);
    return NULL;
}

void check_each_example(checker *self, bool (*visit)(checker *self, const example *sample))
{
    const ptxrt_kernel_info *kernel;

    for (size_t i = 0; (kernel = ptxrt_kernel_at(self->runtime, i)); i++) {
        bool go_on = true;
        for (const char *const *text = kernel->spec->examples; go_on && text && *text; text++) {
            check_doing(self, "%s %s", kernel->spec->name, *text);
            example sample = {kernel, *text, example_call(self, kernel, *text)};
            if (sample.request)
                go_on = visit(self, &sample);
            else if (!self->earlier_findings)
                go_on = check_finding(self, "Keep no state, and initialise every variable.",
                                      "the example was accepted at first, and is refused now: %s",
                                      failure_message());
            call_destroy(sample.request);
        }
    }
    if (self->log->steps == 0 && !*self->log->skipped)
        check_skip(self, "no example gave it anything to try");
}

static bool is_supported(checker *self, const call *request, ptxrt_device_kind kind, uint32_t sm)
{
    ptxrt_device *device = check_device(self, kind, sm);
    uint64_t bytes;

    return device && ptxrt_scratch_bytes(device, request->kernel, request->args, request->arg_count,
                                         &bytes) != PTXRT_UNSUPPORTED;
}

uint32_t example_target(checker *self, const example *sample, ptxrt_device_kind kind,
                        uint32_t preferred)
{
    if (is_supported(self, sample->request, kind, preferred))
        return preferred;
    for (size_t i = 0; ptxrt_target_at(i); i++)
        if (is_supported(self, sample->request, kind, ptxrt_target_at(i)))
            return ptxrt_target_at(i);
    return 0;
}
