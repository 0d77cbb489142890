/* Describes each call as a row job. The tilings are the SDK's, in sdk/rows/tuning.h. */
#include "causal.h"

/* The sum of clamp(k, 0, columns) over every k up to `last`. */
static __int128_t ramp_sum(__int128_t last, __int128_t columns)
{
    __int128_t rising = last < 0 ? 0 : last < columns ? last : columns;

    return rising * (rising + 1) / 2 + (last > columns ? (last - columns) * columns : 0);
}

/* The live columns in a matrix's first rows. `lengths` is on the device, so it is left out. */
static uint64_t count_live(const causal_arguments *arguments, int64_t shift, int64_t rows,
                           int64_t columns)
{
    __int128_t before = shift, last = before + rows;
    __int128_t live = ramp_sum(last, columns) - ramp_sum(before, columns);

    if (arguments->window)
        live -= ramp_sum(last - arguments->window, columns) -
                ramp_sum(before - arguments->window, columns);
    return (uint64_t)live;
}

static uint64_t least_bytes(const ptx_row_job *job, const causal_arguments *arguments)
{
    const ptxrt_operand *x = job->operands[SOFTMAX_X];
    int64_t columns = causal_columns(x), rows = x->count / columns;
    int64_t seq_len = (int64_t)arguments->seq_len.value;
    int64_t shift = job->options[OPTION_BOTTOM_RIGHT] ? columns - seq_len : 0;
    uint64_t live = rows / seq_len * count_live(arguments, shift, seq_len, columns) +
                    count_live(arguments, shift, rows % seq_len, columns);
    uint64_t bytes = 0;

    for (int i = 0; i <= SOFTMAX_LSE; i++) {
        const ptxrt_operand *operand = job->operands[i];
        if (operand->state == PTXRT_ABSENT)
            continue;
        bool is_hidden_in_part =
            i == SOFTMAX_X || (i == SOFTMAX_MASK && operand->count == x->count);
        bytes += (is_hidden_in_part ? live : (uint64_t)operand->count) *
                 ptxrt_dtype_bytes(operand->dtype);
    }
    return bytes;
}

ptxrt_status causal_launch_config(const ptxrt_call *call, const ptxrt_target *target,
                                  const ptxrt_limits *limits, ptxrt_host *host)
{
    const ptxrt_operand *x = ptxrt_call_operand(call, SOFTMAX_X);
    int64_t seq_len = causal_seq_len(call);
    ptx_row_job job = {.name = CAUSAL_NAME, .axis = x->rank - 1, .numbers_rows = true};
    causal_arguments arguments;
    char label[PTXRT_MAX_LABEL_BYTES];

    softmax_prepare(call, &job, &arguments.softmax);
    arguments.seq_len = ptx_divisor_of(seq_len ? seq_len : 1);
    arguments.window = ptxrt_call_attribute(call, CAUSAL_WINDOW)->integer;
    job.argument_bytes = sizeof arguments;
    job.limits_rows = true;
    job.options[OPTION_BOTTOM_RIGHT] =
        ptxrt_call_attribute(call, CAUSAL_ALIGN)->integer == ALIGN_BOTTOM_RIGHT;
    job.options[OPTION_WINDOW] = arguments.window > 0;

    if (host->wants_details) {
        snprintf(label, sizeof label, "%s%s",
                 job.options[OPTION_BOTTOM_RIGHT] ? " bottom_right" : "",
                 job.options[OPTION_WINDOW] ? " window" : "");
        softmax_label(&job, label);
        job.options_label = label;
        if (x->count)
            host->set_least_bytes(host, least_bytes(&job, &arguments));
    }
    return ptx_rows_launch(&job, target, limits, host);
}
