/* Describes each call as a row job. The tilings are the SDK's, in sdk/rows/tuning.h. */
#include "softmax.h"

static ptxrt_status plan_backward(const ptxrt_call *call, ptx_row_job *job,
                                  const ptxrt_target *target, const ptxrt_limits *limits,
                                  ptxrt_host *host)
{
    ptx_real scale = ptx_real_of(ptxrt_call_attribute(call, BACKWARD_SCALE)->real);

    for (uint32_t i = 0; i <= BACKWARD_DY; i++)
        job->operands[i] = ptxrt_call_operand(call, i);
    job->is_heavy = true;
    job->strategy = (ptx_strategy)ptxrt_call_attribute(call, BACKWARD_STRATEGY)->integer;
    job->tiling = ptxrt_call_attribute(call, BACKWARD_TILING);
    job->arguments = &scale;
    job->argument_bytes = sizeof scale;
    return ptx_rows_launch(job, target, limits, host);
}

static ptxrt_status plan_forward(const ptxrt_call *call, ptx_row_job *job,
                                 const ptxrt_target *target, const ptxrt_limits *limits,
                                 ptxrt_host *host)
{
    softmax_arguments arguments;
    char label[PTXRT_MAX_LABEL_BYTES];

    softmax_prepare(call, job, &arguments);
    job->operands[SOFTMAX_ROW_SCALE] = ptxrt_call_operand(call, SOFTMAX_ROW_SCALE);
    if (host->wants_details) {
        label[0] = '\0';
        softmax_label(job, label);
        job->options_label = label;
    }
    return ptx_rows_launch(job, target, limits, host);
}

ptxrt_status softmax_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                   const ptxrt_limits *limits, ptxrt_host *host)
{
    ptx_row_job job = {.name = softmax_kernels[call->kernel].name};
    ptxrt_status status = softmax_axis(call, host, &job.axis);

    if (status != PTXRT_OK)
        return status;
    job.options[OPTION_KERNEL] = (uint8_t)call->kernel;
    job.options[SOFTMAX_IS_LOG] =
        call->kernel == LOG_SOFTMAX || call->kernel == LOG_SOFTMAX_BACKWARD;
    return (is_backward(call->kernel) ? plan_backward : plan_forward)(call, &job, target, limits,
                                                                      host);
}
