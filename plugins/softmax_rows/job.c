/* From a call to the row job that the SDK plans. */
#include "softmax_rows.h"

#include <string.h>

void softmax_prepare(const ptxrt_call *call, ptx_row_job *job, softmax_arguments *arguments)
{
    const ptxrt_attribute *softcap = ptxrt_call_attribute(call, SOFTMAX_SOFTCAP);
    const ptxrt_operand *mask = ptxrt_call_operand(call, SOFTMAX_MASK);
    double scale = ptxrt_call_attribute(call, SOFTMAX_SCALE)->real;

    for (uint32_t i = 0; i <= SOFTMAX_LSE; i++)
        job->operands[i] = ptxrt_call_operand(call, i);
    job->per_row =
        1U << SOFTMAX_SINK | 1U << SOFTMAX_LENGTHS | 1U << SOFTMAX_LSE | 1U << SOFTMAX_ROW_SCALE;
    /* Scores and a mask that are both still packed take no more room than the logits. */
    job->is_heavy = mask->state != PTXRT_ABSENT && ptxrt_dtype_bytes(mask->dtype) > 2;
    job->may_cramp = true;
    job->limits_rows = job->operands[SOFTMAX_LENGTHS]->state != PTXRT_ABSENT;
    job->strategy = (ptx_strategy)ptxrt_call_attribute(call, SOFTMAX_STRATEGY)->integer;
    job->tiling = ptxrt_call_attribute(call, SOFTMAX_TILING);
    job->options[SOFTMAX_IS_CAPPED] = (uint8_t)softcap->present;
    job->options[SOFTMAX_HAS_ODD_SCALE] =
        !(scale >= SOFTMAX_LEAST_PLAIN_SCALE && scale <= 1 / SOFTMAX_LEAST_PLAIN_SCALE);

    *arguments = (softmax_arguments){
        .scale = ptx_real_of(scale),
        .rate = ptx_real_of(scale * PTX_LOG2_E),
        .dead_rows = (uint32_t)ptxrt_call_attribute(call, SOFTMAX_DEAD_ROWS)->integer,
    };
    if (softcap->present) {
        arguments->softcap = ptx_real_of(softcap->real);
        arguments->inverse_softcap = ptx_real_of(1 / softcap->real);
    }
    job->arguments = arguments;
    job->argument_bytes = sizeof *arguments;
}

void softmax_label(const ptx_row_job *job, char label[PTXRT_MAX_LABEL_BYTES])
{
    static const char *const words[PTX_ROW_OPERANDS] = {
        [SOFTMAX_MASK] = " mask",           [SOFTMAX_SINK] = " sink",
        [SOFTMAX_LENGTHS] = " lengths",     [SOFTMAX_LSE] = " lse",
        [SOFTMAX_ROW_SCALE] = " row_scale",
    };
    size_t length = strlen(label);

    for (int i = 0; i < PTX_ROW_OPERANDS; i++)
        if (words[i] && job->operands[i] && job->operands[i]->state != PTXRT_ABSENT)
            length += snprintf(label + length, PTXRT_MAX_LABEL_BYTES - length, "%s", words[i]);
    snprintf(label + length, PTXRT_MAX_LABEL_BYTES - length, "%s%s%s",
             job->operands[SOFTMAX_Y]->state == PTXRT_ABSENT ? " only" : "",
             job->options[SOFTMAX_IS_CAPPED] ? " softcap" : "",
             job->options[SOFTMAX_HAS_ODD_SCALE] ? " odd_scale" : "");
}
