/* A call's outputs and its scratch. */
#include "call.h"

ptxrt_status ptxrt_infer(const ptxrt_runtime *runtime, const char *kernel, const ptxrt_arg *args,
                         size_t arg_count, ptxrt_output outputs[PTXRT_MAX_OPERANDS],
                         size_t *output_count)
{
    request asked = {.runtime = runtime, .kernel = kernel, .args = args, .arg_count = arg_count};
    call plan;

    if (!runtime || !outputs || !output_count)
        return fail_null("runtime, outputs and output_count");
    *output_count = 0;
    TRY(call_plan(&plan, &asked));
    FOR_EACH_BIT (i, plan.present & plan.kernel->outputs) {
        const ptxrt_operand *operand = &plan.operands[i];
        ptxrt_output *output = &outputs[(*output_count)++];
        *output = (ptxrt_output){.name = plan.kernel->info.spec->operands[i].name,
                                 .dtype = operand->dtype,
                                 .rank = operand->rank};
        memcpy(output->shape, operand->shape, operand->rank * sizeof *output->shape);
    }
    return PTXRT_OK;
}

ptxrt_status ptxrt_scratch_bytes(ptxrt_device *device, const char *kernel, const ptxrt_arg *args,
                                 size_t arg_count, uint64_t *bytes)
{
    call plan;

    if (!device || !bytes)
        return fail_null("device and bytes");
    const request asked = request_to_plan(device, kernel, args, arg_count);
    *bytes = 0;
    TRY(call_plan(&plan, &asked));
    *bytes = plan.launch_count ? plan.scratch_bytes : 0;
    return PTXRT_OK;
}
